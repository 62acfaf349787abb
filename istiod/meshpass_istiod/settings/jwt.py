"""The environment variables for JWT-SVIDs."""

import re
from urllib.parse import urlsplit

from meshpass._internal.addresses import is_loopback
from meshpass._internal.settings import Setting, Settings, duration, one_of

_DAY = 86400
_URL = re.compile(
    r"https?://[A-Za-z0-9.:\[\]-]{1,260}(/(?!\.\.?(/|$))[A-Za-z0-9._~-]{1,64}){0,8}/?"
)


def _issuer_url(text: str) -> str:
    if not text:
        return ""
    if not _URL.fullmatch(text) or not (url := urlsplit(text)).hostname or url.port == 0:
        raise ValueError("expected a URL such as https://oidc.example/mesh, with no query")
    if url.scheme != "https" and not is_loopback(url.hostname):
        raise ValueError("expected https, as verifiers fetch the keys from this URL")
    return text


def _lifetime(text: str) -> float:
    if (seconds := duration(at_least=1)(text)) > _DAY:
        raise ValueError("expected at most 24h")
    return seconds


class JwtSettings(Settings):
    issuer_url = Setting(
        "MESHPASS_JWT_ISSUER",
        _issuer_url,
        "",
        "The iss claim of JWT-SVIDs, and the URL under which istiod serves OIDC discovery. "
        "Without it, the claim is the trust domain's SPIFFE id.",
    )
    lifetime = Setting("MESHPASS_JWT_TTL", _lifetime, "5m", "The lifetime of a JWT-SVID.")
    algorithm = Setting(
        "MESHPASS_JWT_ALGORITHM",
        one_of("ES256", "RS256"),
        "ES256",
        "The algorithm that signs JWT-SVIDs: ES256 or RS256.",
    )
    key_lifetime = Setting(
        "MESHPASS_JWT_KEY_TTL",
        duration(at_least=1),
        "24h",
        "How long one key signs JWT-SVIDs.",
    )
    key_notice = Setting(
        "MESHPASS_JWT_KEY_NOTICE",
        duration(at_least=1),
        "1h",
        "How long a new JWT key is published before it signs.",
    )
