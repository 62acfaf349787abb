"""JSON Web Key Sets, rewritten so that Envoy is sure to take them.

Envoy rejects a whole update over one key that it cannot read, and keeps the policy before it.
"""

import json
from typing import Any

import jwt

_CURVES = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512", "Ed25519": "EdDSA"}

MOST_KEYS = 100
LEAST_RSA_BITS = 2048

_FIELDS = ("kty", "alg", "crv", "n", "e", "x", "y", "k")  # never a key pair's private half
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
    "oct": ("HS256", "HS384", "HS512"),
}


def usable_jwks(document: Any, *, takes_secrets: bool) -> str:
    """Drops the keys that are weak or not for signatures. The text is empty if none is left."""
    entries = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(entries, list) or len(entries) > MOST_KEYS:
        raise ValueError(f'expected {{"keys": [...]}}, with up to {MOST_KEYS} keys')
    keys = (_rewritten(entry, takes_secrets) for entry in entries)
    # Sorted, so that an issuer that shuffles its keys causes no push.
    texts = sorted({json.dumps(key, sort_keys=True) for key in keys if key})
    return f'{{"keys": [{", ".join(texts)}]}}' if texts else ""


def _rewritten(entry: Any, takes_secrets: bool) -> dict[str, Any] | None:
    if (parsed := signature_key(entry, takes_secrets=takes_secrets)) is None:
        return None
    key: dict[str, Any] = parsed.Algorithm.to_jwk(parsed.key, as_dict=True)
    if key["kty"] == "RSA":
        is_odd = parsed.key.public_numbers().n % 2 == 1
        is_usable = is_odd and parsed.key.key_size <= 8192 and key["e"] == "AQAB"
    elif key["kty"] == "oct":
        is_usable = bool(key["k"])
    else:
        is_usable = _CURVES.get(key["crv"]) == parsed.algorithm_name
    key.pop("key_ops", None)
    named = {name: entry[name] for name in ("kid", "alg") if isinstance(entry.get(name), str)}
    return key | named if is_usable and named.get("kid", "").isprintable() else None


def signature_key(entry: Any, *, takes_secrets: bool) -> jwt.PyJWK | None:
    """Returns None for a key that is unreadable, weak, or for another use."""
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
