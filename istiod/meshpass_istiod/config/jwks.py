"""JSON Web Key Sets, rewritten so that Envoy is sure to take them.

Envoy rejects a whole update over one key that it cannot read, and keeps the policy before it.
"""

import json
from typing import Any

import jwt

MOST_KEYS = 100
LEAST_RSA_BITS = 2048

_FIELDS = ("kty", "alg", "crv", "n", "e", "x", "y", "k")
_RSA_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_SECRET_ALGORITHMS = ("HS256", "HS384", "HS512")
_CURVES = {"P-256": "ES256", "P-384": "ES384", "P-521": "ES512", "Ed25519": "EdDSA"}


def usable_jwks(document: Any, *, takes_secrets: bool) -> str:
    """Less the keys that are weak or not for signatures. Empty if that leaves none."""
    entries = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(entries, list) or len(entries) > MOST_KEYS:
        raise ValueError(f'expected {{"keys": [...]}}, with up to {MOST_KEYS} keys')
    keys = (_rewritten(entry, takes_secrets) for entry in entries if isinstance(entry, dict))
    # Sorted, so that an issuer that shuffles its keys causes no push.
    texts = sorted({json.dumps(key, sort_keys=True) for key in keys if key})
    return f'{{"keys": [{", ".join(texts)}]}}' if texts else ""


def _rewritten(entry: dict[str, Any], takes_secrets: bool) -> dict[str, Any] | None:
    if entry.get("use", "sig") != "sig":
        return None
    try:
        parsed = jwt.PyJWK({name: entry[name] for name in _FIELDS if name in entry})
        key: dict[str, Any] = parsed.Algorithm.to_jwk(parsed.key, as_dict=True)
    except (jwt.PyJWTError, ValueError, TypeError, LookupError, NotImplementedError):
        return None
    if key["kty"] == "RSA":
        is_strong = LEAST_RSA_BITS <= parsed.key.key_size <= 8192 and key["e"] == "AQAB"
        is_usable = is_strong and parsed.algorithm_name in _RSA_ALGORITHMS
        is_usable &= parsed.key.public_numbers().n % 2 == 1
    elif key["kty"] == "oct":
        is_usable = takes_secrets and bool(key["k"]) and parsed.algorithm_name in _SECRET_ALGORITHMS
    else:
        is_usable = _CURVES.get(key["crv"]) == parsed.algorithm_name
    key.pop("key_ops", None)
    named = {name: entry[name] for name in ("kid", "alg") if isinstance(entry.get(name), str)}
    return key | named if is_usable and named.get("kid", "").isprintable() else None
