"""Keeps a federated trust domain's CA from issuing what a policy takes for another's name.

RBAC matches a principal against a caller's DNS names too, and a CA can put any text in those.
The agent's trust anchors already refuse such a URI.
"""

import re
from functools import lru_cache

from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz import patterns
from meshpass_istiod.xds.generators.authz.slots import rbac_filter
from meshpass_istiod.xds.generators.fragments import Fields, extension


@lru_cache(maxsize=2)
def refusing_borrowed_names(federated_domains: tuple[str, ...]) -> tuple[Fields, ...]:
    """Returns the network filters that refuse a foreign caller with an id of a second domain."""
    policies = {}
    for domain in federated_domains:
        names = {"prefix": f"spiffe://{domain}/"}, patterns.regex(_outside(domain))
        both = [{"authenticated": {"principal_name": name}} for name in names]
        policies[domain] = {
            "permissions": [{"any": True}],
            "principals": [{"and_ids": {"ids": both}}],
        }
    refusal = rbac_filter(Traffic.TCP, rules={"action": "DENY", "policies": policies})
    return (extension("refuse-borrowed-names", refusal),) if policies else ()


def _outside(domain: str) -> str:
    """RE2 cannot negate, so this matches an id at the first letter where it leaves the domain."""
    leaving = "[^/]"
    for letter in map(re.escape, reversed(domain)):
        leaving = f"(?:[^{letter}]|{letter}{leaving})"
    return rf"spiffe://{leaving}\C*"
