"""The variables that say who may call."""

import ipaddress
from typing import TYPE_CHECKING

from meshpass._internal.settings import Setting, Settings, duration, optional
from meshpass_istiod.authn.urls import ALLOWING_SETTING, Network

if TYPE_CHECKING:
    from meshpass_istiod.authn.oidc import OidcRule

WINDOW_SETTING = "MESHPASS_EXPIRED_RENEWAL_WINDOW"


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
    renewal_window = Setting(
        WINDOW_SETTING,
        duration(at_least=0),
        "0s",
        "How long after its expiry a workload's certificate can still request a new one.",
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
