"""Addresses and ports that the API server accepts, and for which Envoy would reject a response."""

import re
from collections.abc import Iterable, Iterator

from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.workload_entry import canonical_address
from meshpass_istiod.kube.api import Json

_LEADING_ZEROS = re.compile(r"(?<![0-9A-Fa-f])0+(?=[0-9A-Fa-f])")
_NO_LEADING_ZEROS = "write it with no leading zeros"


def usable_address(text: str) -> str:
    """Its one spelling, or an empty string. Programs disagree on whether `010` is 8 or 10."""
    return canonical_address(text) if is_ip(text) else ""


def is_port(number: int | None) -> bool:
    return 0 < (number or 0) < 2**16


def cluster_addresses(
    key: Key, texts: Iterable[str]
) -> tuple[tuple[str, ...], tuple[Diagnostic, ...]]:
    """Reads a Service's own addresses in decimal, as Kubernetes did when it reserved them.

    If one were dropped, calls to it would pass through in plain text.
    """
    addresses, faults = [], []
    for index, text in enumerate(texts):
        address = usable_address(text)
        if not address and text != "None":
            address = usable_address(_LEADING_ZEROS.sub("", text))
            effect = f"it is read as {address}" if address else "it is left out"
            fault = _fault(key, ("spec", "clusterIPs", index), text, effect)
            faults.append(fault._replace(severity=Severity.WARNING) if address else fault)
        addresses.append(address)
    return tuple(filter(None, addresses)), tuple(faults)


def faults_of_pod(key: Key, addresses: Iterable[str]) -> tuple[Diagnostic, ...]:
    return tuple(
        _fault(key, ("status", "podIPs", index), text, "it is left out")
        for index, text in enumerate(addresses)
        if not is_ip(text)
    )


def faults_of_slice(item: Json) -> Iterator[Diagnostic]:
    """Names the first bad address and the first bad port, as a slice may have a thousand."""
    metadata = item["metadata"]
    key = Key("EndpointSlice", metadata["namespace"], metadata["name"], "discovery.k8s.io")
    texts = (entry["addresses"][0] for entry in item.get("endpoints") or ())
    if bad := [(index, text) for index, text in enumerate(texts) if not is_ip(text)]:
        index, text = bad[0]
        yield _fault(key, ("endpoints", index, "addresses", 0), text, _left_out(len(bad)))
    numbers = enumerate(port.get("port") for port in item.get("ports") or ())
    if wrong := [(index, n) for index, n in numbers if not (n is None or is_port(n))]:
        index, number = wrong[0]
        message = f"{number} is not a port from 1 to 65535"
        yield Code.INVALID_FIELD.at(
            key, ("ports", index, "port"), message, effect=_left_out(len(wrong))
        )


def _left_out(count: int) -> str:
    return "it is left out" if count == 1 else f"it and {count - 1} more are left out"


def _fault(key: Key, path: tuple[str | int, ...], text: str, effect: str) -> Diagnostic:
    message = f"{text!r} is not an IP address that a proxy accepts"
    return Code.INVALID_FIELD.at(key, path, message, _NO_LEADING_ZEROS, effect=effect)
