"""Which entries of a JSON Web Key Set may check a signature."""

from typing import Any

import jwt

MOST_KEYS = 100
LEAST_RSA_BITS = 2048

_FIELDS = ("kty", "alg", "crv", "n", "e", "x", "y", "k")  # never a key pair's private half
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
    "oct": ("HS256", "HS384", "HS512"),
}


def signature_key(entry: Any, *, takes_secrets: bool) -> jwt.PyJWK | None:
    """None for one that is unreadable, weak, or for another use."""
    if not isinstance(entry, dict) or entry.get("use", "sig") != "sig":
        return None
    try:
        key = jwt.PyJWK({name: entry[name] for name in _FIELDS if name in entry})
    except (jwt.PyJWTError, ValueError, TypeError, LookupError, NotImplementedError):
        return None
    kind = entry["kty"]
    if key.algorithm_name not in _ALGORITHMS.get(kind, ()):
        return None
    if kind == "oct" and not takes_secrets:
        return None
    return None if kind == "RSA" and key.key.key_size < LEAST_RSA_BITS else key
