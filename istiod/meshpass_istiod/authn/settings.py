"""The variables that say who may call."""

import ipaddress
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from meshpass._internal.settings import Setting, Settings, duration, optional
from meshpass_istiod.authn.urls import ALLOWING_SETTING, Network

if TYPE_CHECKING:
    from meshpass_istiod.authn.oidc import OidcRule

_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")

# Istio's variables: the values that ask for what is not done here, and what happens instead.
_UNSUPPORTED = (
    ("TRUSTED_GATEWAY_CIDR", None, "no x-forwarded-client-cert header gives an identity"),
    ("CA_TRUSTED_NODE_ACCOUNTS", None, "the CA signs only for the caller"),
    ("TOKEN_ISSUER", None, "name an outside issuer in JWT_RULE"),
    ("AUDIENCE", None, "name audiences in JWT_RULE or TOKEN_AUDIENCES"),
    ("XDS_AUTH", _FALSE, "every call on the TLS port needs a credential"),
    ("XDS_AUTH_PLAINTEXT", _TRUE, "the plain-text port takes no credential and signs nothing"),
    ("PILOT_ENABLE_XDS_IDENTITY_CHECK", _FALSE, "a proxy's identity is its credential's"),
    ("PILOT_JWT_ENABLE_REMOTE_JWKS", (*_TRUE, "hybrid", "envoy"), "istiod fetches each jwksUri"),
    ("PILOT_SKIP_VALIDATE_TRUST_DOMAIN", _TRUE, "trust domains are always checked"),
)


def unsupported_in(variables: Mapping[str, str]) -> Iterator[str]:
    for name, asking, instead in _UNSUPPORTED:
        value = variables.get(name, "").strip().lower()
        if value and (asking is None or value in asking):
            yield f"{name} is ignored: {instead}"


def _items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (item.strip() for item in text.split(","))))


def _audiences(text: str) -> tuple[str, ...]:
    if not (audiences := _items(text)):
        raise ValueError("expected at least one audience")
    return audiences


def _jwt_rule(text: str) -> "OidcRule":
    from meshpass_istiod.authn.oidc import OidcRule  # --help works without the istiod extra

    return OidcRule.parse(text)


def _networks(text: str) -> tuple[Network, ...]:
    try:
        return tuple(ipaddress.ip_network(item, strict=False) for item in _items(text))
    except ValueError:
        raise ValueError("expected IP addresses or CIDR ranges, separated by commas") from None


class AuthnSettings(Settings):
    audiences = Setting(
        "TOKEN_AUDIENCES",
        _audiences,
        "istio-ca",
        "The audiences that istiod accepts in a Kubernetes token, separated by commas.",
    )
    jwt_rule = Setting(
        "JWT_RULE",
        optional(_jwt_rule),
        "",
        "An OpenID Connect issuer to trust, as JSON with issuer, audiences and optionally "
        "jwks_uri.",
    )
    allowed_networks = Setting(
        ALLOWING_SETTING,
        _networks,
        "",
        "Loopback and link-local ranges that token keys may be fetched from, separated by commas.",
    )
    key_refresh = Setting(
        "PILOT_JWT_PUB_KEY_REFRESH_INTERVAL",
        duration(at_least=1),
        "5m",
        "How often istiod refreshes the JWKS of a RequestAuthentication's issuer.",
    )
