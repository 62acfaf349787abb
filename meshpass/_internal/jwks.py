"""The public keys that verify JWT-SVIDs, and their form as JSON Web Keys.

The agent needs these too, and PyJWT is not part of its install.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric import ec, rsa

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import parse_trust_domain

JwtBundles = tuple[tuple[str, bytes], ...]  # each trust domain's name and its JWKS, sorted by name

MOST_KEYS = 256
_MAX_JWKS_BYTES = 1024 * 1024
_RSA_BITS = range(2048, 8193)
_CURVES = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1(), "P-521": ec.SECP521R1()}


def to_base64url(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def from_base64url(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)


class PublicKey(NamedTuple):
    """A key that verifies a trust domain's JWT-SVIDs."""

    id: str
    key: ec.EllipticCurvePublicKey | rsa.RSAPublicKey

    @classmethod
    def of(cls, key: ec.EllipticCurvePublicKey | rsa.RSAPublicKey) -> Self:
        """Its id is its thumbprint, as in RFC 7638."""
        members = json.dumps(_members(key), sort_keys=True, separators=(",", ":"))
        return cls(to_base64url(hashlib.sha256(members.encode()).digest()), key)

    @classmethod
    def of_jwk(cls, jwk: Any) -> Self:
        """Raises ValueError for a key that may not sign a JWT-SVID."""
        match jwk:
            case {"kid": str(name), "kty": "EC", "crv": str(curve), "x": str(x), "y": str(y)}:
                if name and curve in _CURVES:
                    point = ec.EllipticCurvePublicNumbers(_number(x), _number(y), _CURVES[curve])
                    return cls(name, point.public_key())
            case {"kid": str(name), "kty": "RSA", "n": str(n), "e": str(e)}:
                if name and _number(n).bit_length() in _RSA_BITS and _number(e) < 2**32:
                    return cls(name, rsa.RSAPublicNumbers(_number(e), _number(n)).public_key())
        raise ValueError(
            "expected a key with a kid: EC on P-256, P-384 or P-521, or RSA of 2048 to 8192 bits"
        )

    def jwk(self) -> dict[str, str]:
        return {"kid": self.id, **_members(self.key)}


def encode_jwks(keys: Iterable[PublicKey]) -> bytes:
    return json.dumps({"keys": [key.jwk() for key in keys]}).encode()


def parse_jwks(content: bytes) -> tuple[PublicKey, ...]:
    """Raises ValueError unless every key is good."""
    if len(content) > _MAX_JWKS_BYTES:
        raise ValueError(f"it is larger than {_MAX_JWKS_BYTES:,} bytes")
    try:
        document = json.loads(content.decode())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    match document:
        case {"keys": list(entries)} if len(entries) <= MOST_KEYS:
            return tuple(map(PublicKey.of_jwk, entries))
    raise ValueError(f'expected {{"keys": [...]}}, with up to {MOST_KEYS} keys')


def checked_bundles(given: Iterable[tuple[str, bytes]]) -> JwtBundles:
    """Raises MeshpassError unless each is a good JWKS under the name of a trust domain."""
    bundles = tuple(sorted(given))
    for name, jwks in bundles:
        try:
            parse_trust_domain(name)
            parse_jwks(jwks)
        except ValueError as error:
            raise MeshpassError(f"the JWT keys of {name[:255]!r}: {error}") from None
    return bundles


def _members(key: ec.EllipticCurvePublicKey | rsa.RSAPublicKey) -> dict[str, str]:
    if isinstance(key, rsa.RSAPublicKey):
        n, e = key.public_numbers().n, key.public_numbers().e
        return {"kty": "RSA", "n": _text(n, n.bit_length()), "e": _text(e, e.bit_length())}
    point, bits = key.public_numbers(), key.curve.key_size
    return {"kty": "EC", "crv": f"P-{bits}", "x": _text(point.x, bits), "y": _text(point.y, bits)}


def _text(number: int, bits: int) -> str:
    return to_base64url(number.to_bytes((bits + 7) // 8))


def _number(text: str) -> int:
    return int.from_bytes(from_base64url(text))
