"""Keeps a caller of a federated trust domain from being taken for a workload of another."""

import re
from functools import lru_cache
from typing import Any

from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz import patterns
from meshpass_istiod.xds.generators.authz.slots import domain_slot_filter, rbac_filter
from meshpass_istiod.xds.generators.fragments import Fields, extension

# Envoy copies names into X-Forwarded-Client-Cert unquoted, where this would begin another id.
_URI_FIELD = r"\C*(?i:uri)\s*=\C*"


@lru_cache(maxsize=2)
def refusing_borrowed_names(federated_domains: tuple[str, ...]) -> tuple[Fields, ...]:
    """Returns the network filters that refuse a foreign caller with an id of a second domain.

    RBAC matches a principal against a caller's DNS names too, and a CA can put any text in those.
    """
    policies = {}
    for domain in federated_domains:
        both = [_caller_in(domain), _caller(patterns.regex(f"{_outside(domain)}|{_URI_FIELD}"))]
        policies[domain] = {
            "permissions": [{"any": True}],
            "principals": [{"and_ids": {"ids": both}}],
        }
    refusal = rbac_filter(Traffic.TCP, rules={"action": "DENY", "policies": policies})
    return (extension("refuse-borrowed-names", refusal),) if policies else ()


def domain_checks(
    traffic: Traffic, trust_domains: tuple[str, ...], federated_domains: tuple[str, ...]
) -> list[Fields]:
    """Returns the slot that refuses a domain's open connections once federation with it ends.

    They drain under the next policies, and without federation `namespaces` matches in any domain.
    """
    if not federated_domains:
        return []
    return [domain_slot_filter(traffic, admitting_domains(traffic, trust_domains))]


@lru_cache(maxsize=8)
def admitting_domains(traffic: Traffic, domains: tuple[str, ...]) -> Any:
    policy = {"permissions": [{"any": True}], "principals": [*map(_caller_in, domains)]}
    policies = {"trust-domains": policy} if domains else {}
    return rbac_filter(traffic, rules={"action": "ALLOW", "policies": policies})


def _caller_in(domain: str) -> Fields:
    return _caller({"prefix": f"spiffe://{domain}/"})


def _caller(name: Fields) -> Fields:
    return {"authenticated": {"principal_name": name}}


def _outside(domain: str) -> str:
    """RE2 cannot negate, so this matches an id at the first letter where it leaves the domain."""
    leaving = "[^/]"
    for letter in map(re.escape, reversed(domain)):
        leaving = f"(?:[^{letter}]|{letter}{leaving})"
    return rf"spiffe://{leaving}\C*"
