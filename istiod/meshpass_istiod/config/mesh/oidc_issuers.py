"""The mesh setting that gives identities to other systems' tokens, such as those of CI jobs."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from meshpass._internal.addresses import is_loopback
from meshpass._internal.dns_names import parse_dns_name
from meshpass._internal.durations import parse_duration
from meshpass._internal.spiffe_id import parse_segment
from meshpass_istiod.config.fields import Model, check_duration, checked, parse_url, require

_Pattern = str | int | bool
# A shared issuer gives each of its customers a token with whatever audience they ask for.
_SAME_FOR_ALL = ("iss", "aud", "exp", "nbf", "iat")


class ClaimRule(Model, frozen=True):
    """Gives one identity to the tokens that match all its claims."""

    claims: dict[str, _Pattern | tuple[_Pattern, ...]]
    namespace: str
    service_account: str
    max_cert_ttl: str = "15m"
    dns_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        checked(parse_segment, "namespace", self.namespace)
        checked(parse_segment, "serviceAccount", self.service_account)
        check_duration("maxCertTtl", self.max_cert_ttl, "2s")
        for name in self.dns_names:
            checked(parse_dns_name, "dnsNames", name)
        for name, wanted in self.claims.items():
            patterns = _texts(wanted)
            require(patterns and all(patterns), "claims", f"{name} has an empty value")
            is_sound = all(pattern != "*" and "*" not in pattern[:-1] for pattern in patterns)
            require(is_sound, "claims", f"{name} may have * only at its end, after a prefix")
        require(
            self.claims.keys() - _SAME_FOR_ALL,
            "claims",
            "needs a claim that tells your jobs from the issuer's other users, such as sub",
        )

    @property
    def max_lifetime(self) -> int:
        return int(parse_duration(self.max_cert_ttl))

    def matches(self, claims: Mapping[str, Any]) -> bool:
        return all(
            any(
                text.startswith(pattern[:-1]) if pattern.endswith("*") else text == pattern
                for pattern in _texts(wanted)
                for text in _texts(_claim(claims, name))
            )
            for name, wanted in self.claims.items()
        )


class OidcIssuer(Model, frozen=True):
    """An entry of oidcIssuers."""

    issuer: str
    audiences: tuple[str, ...]
    rules: tuple[ClaimRule, ...]
    jwks_uri: str = ""

    def __post_init__(self) -> None:
        checked(parse_url, "issuer", self.issuer)
        require(self.audiences and all(self.audiences), "audiences", "needs at least one")
        require(self.rules, "rules", "needs at least one")
        field, url = ("jwksUri", self.jwks_uri) if self.jwks_uri else ("issuer", self.issuer)
        checked(parse_url, field, url)
        parts = urlsplit(url)
        is_safe = parts.scheme == "https" or is_loopback(parts.hostname or "")
        require(is_safe, field, "must be https, or anyone on the path could supply the keys")


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """A name with dots is a claim of that very name, or else a path into nested objects."""
    if name in claims:
        return claims[name]
    found: object = claims
    for key in name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _texts(value: object) -> list[str]:
    """Issuers differ on whether a number or a boolean is a string, so all compare as text."""
    items = value if isinstance(value, list | tuple) else [value]
    scalars = (item for item in items if isinstance(item, _Pattern))
    return [item if isinstance(item, str) else json.dumps(item) for item in scalars]
