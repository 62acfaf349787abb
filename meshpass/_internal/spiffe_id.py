"""SPIFFE ids, in the form that Istio gives to workloads."""

import re
from typing import NamedTuple, Self

_TRUST_DOMAIN = re.compile(r"[a-z0-9._-]{1,255}")
_SEGMENT = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,253}")
_WORKLOAD_ID = re.compile(r"spiffe://([^/]*)/ns/([^/]*)/sa/([^/]*)")


def parse_trust_domain(text: str) -> str:
    domain = text.replace("@", ".")  # as Istio does
    if not _TRUST_DOMAIN.fullmatch(domain):
        raise ValueError(
            "expected a trust domain: up to 255 lower-case letters, digits, '.', '-' and '_'"
        )
    return domain


def parse_segment(text: str) -> str:
    """Check a namespace or an account, so that neither can smuggle in another path."""
    if not _SEGMENT.fullmatch(text):
        raise ValueError("expected a name of up to 253 letters, digits, '.', '-' and '_'")
    return text


class SpiffeId(NamedTuple):
    trust_domain: str
    namespace: str
    service_account: str

    @classmethod
    def of(cls, trust_domain: str, namespace: str, service_account: str) -> Self:
        return cls(
            parse_trust_domain(trust_domain),
            parse_segment(namespace),
            parse_segment(service_account),
        )

    @classmethod
    def parse(cls, uri: str) -> Self:
        match = _WORKLOAD_ID.fullmatch(uri)
        if not match or "@" in uri:
            raise ValueError("expected spiffe://<trust domain>/ns/<namespace>/sa/<account>")
        return cls.of(*match.groups())

    def __str__(self) -> str:
        return f"spiffe://{self.trust_domain}/ns/{self.namespace}/sa/{self.service_account}"
