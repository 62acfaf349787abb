"""The only place where the agent reads the text of a failed gRPC call.

gRPC reports every failure to connect as UNAVAILABLE, and tells them apart only in words.
tests/agent/control_plane/test_error_text.py provokes the failures, so that a grpcio that words
them differently fails there. The oldest grpcio that we allow has other words for some.
"""

import re
from typing import NamedTuple

_TOO_LARGE = re.compile(r"message larger than max \(([0-9]+) vs\. ([0-9]+)\)")


class Oversize(NamedTuple):
    size: int
    limit: int
    is_response: bool


def is_untrusted(details: str) -> bool:
    """Says whether the server's certificate has bad dates, or chains to no trusted root."""
    return "CERTIFICATE_VERIFY_FAILED" in details


def is_for_another_name(details: str) -> bool:
    return bool(re.search("Hostname Verification Check failed|is not in peer certificate", details))


def is_unverified(details: str) -> bool:
    return is_untrusted(details) or is_for_another_name(details)


def is_before_authentication(details: str) -> bool:
    """Says whether it failed before the agent showed a certificate, so another would fare no
    better.
    """
    unreached = "Connection refused|No route to host|Network is unreachable"
    unresolved = "errors resolving|DNS resolution failed"
    return bool(re.search(f"{unreached}|{unresolved}", details)) or is_unverified(details)


def may_be_one_replicas_fault(details: str) -> bool:
    """Says whether a new connection through the same load balancer may succeed."""
    lost = "Connection refused|Connection reset|Socket closed|Broken pipe"
    return bool(re.search(lost, details)) or is_untrusted(details)


def is_unanswered_ping(details: str) -> bool:
    return bool(re.search("ping timeout|keepalive", details, re.IGNORECASE))


def oversize(details: str) -> Oversize | None:
    found = _TOO_LARGE.search(details)
    return Oversize(int(found[1]), int(found[2]), "CLIENT:" in details) if found else None


def is_about_lifetime(details: str) -> bool:
    """A CA refuses a bad CSR and too long a lifetime with one code, and names its limit here."""
    return "CERT_TTL" in details
