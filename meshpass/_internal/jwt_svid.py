"""Reads and validates JWT-SVIDs, by the rules of SPIFFE's standard. No error quotes a token."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey, from_base64url

SIGNER_SERVICE, SIGN = "meshpass.v1.JwtSigner", "Sign"

Audiences = tuple[str, ...]

MOST_AUDIENCES = 16
MAX_AUDIENCE_BYTES = 4096  # for all of a token's, so that it stays under the next limit
MAX_TOKEN_BYTES = 16 * 1024
SKEW_SECONDS = 60  # by which a signer's clock may be ahead

_LAST_TIME = 253_402_300_799  # the end of the year 9999
_COMPACT = re.compile(r"[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)
_SUBJECT = re.compile(r"spiffe://[a-z0-9._-]{1,255}(/(?!\.\.?(/|$))[A-Za-z0-9._-]+)*")
_MAX_SUBJECT_BYTES = 2048
_HASHES = {"256": hashes.SHA256(), "384": hashes.SHA384(), "512": hashes.SHA512()}
_CURVE_BITS = {"ES256": 256, "ES384": 384, "ES512": 521}
_ALGORITHMS = tuple(family + bits for family in ("ES", "RS", "PS") for bits in _HASHES)


class InvalidJwtError(MeshpassError):
    """A token or an audience is refused for what it holds."""


def checked_audiences(given: Sequence[str]) -> Audiences:
    """Returns them sorted and without repeats, so that equal requests share one token."""
    if not (given and all(given)):
        raise InvalidJwtError("an audience is required, and none may be empty")
    if len(given) > MOST_AUDIENCES:
        raise InvalidJwtError(f"a JWT-SVID may have up to {MOST_AUDIENCES} audiences")
    if len((joined := "".join(given)).encode(errors="replace")) > MAX_AUDIENCE_BYTES:
        raise InvalidJwtError(f"the audiences may have up to {MAX_AUDIENCE_BYTES:,} bytes in all")
    if not joined.isprintable():
        raise InvalidJwtError("an audience has a character that is not printable")
    return tuple(sorted(set(given)))


class JwtSvid(NamedTuple):
    """A well-formed token. Its claims prove nothing until `verify` has passed."""

    text: str
    algorithm: str
    key_id: str
    spiffe_id: str
    audiences: Audiences
    expiry: float
    claims: dict[str, Any]

    def __repr__(self) -> str:
        return f"<a JWT-SVID for {self.spiffe_id}>"

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_TOKEN_BYTES:
            raise InvalidJwtError(f"the token is larger than {MAX_TOKEN_BYTES:,} bytes")
        if not _COMPACT.fullmatch(text):
            raise InvalidJwtError("the token is not a JWT")
        header, claims = map(_object_in, text.split(".")[:2])
        if header.get("alg") not in _ALGORITHMS:
            raise InvalidJwtError(f"the token's alg is not one of {', '.join(_ALGORITHMS)}")
        if header.get("typ", "JWT") not in ("JWT", "JOSE") or "crit" in header:
            raise InvalidJwtError("the token's header has crit, or a typ other than JWT or JOSE")
        if not isinstance(key_id := header.get("kid", ""), str):
            raise InvalidJwtError("the token's kid is not text")
        subject, audiences = _subject_in(claims), _audiences_in(claims)
        return cls(text, header["alg"], key_id, subject, audiences, _time_in(claims, "exp"), claims)

    @property
    def trust_domain(self) -> str:
        return self.spiffe_id.split("/")[2]

    def verify(self, bundles: Mapping[str, Sequence[PublicKey]], audience: str, now: float) -> None:
        """Only the keys of the subject's own trust domain count."""
        domain = self.trust_domain
        if domain not in bundles:
            raise InvalidJwtError(f"there is no JWT bundle for the trust domain {domain}")
        keys = (key for key in bundles[domain] if self.key_id in ("", key.id))
        if not any(map(self._is_signed_by, keys)):
            raise InvalidJwtError(f"the token was not signed by a current key of {domain}")
        if audience not in self.audiences:
            raise InvalidJwtError("the token is for another audience")
        if now >= self.expiry:
            raise InvalidJwtError(f"the token expired at {format_time(self.expiry)}")
        starts = (_time_in(self.claims, name) for name in ("nbf", "iat") if name in self.claims)
        if now + SKEW_SECONDS < max(starts, default=0):
            raise InvalidJwtError("the token is not valid yet")

    def _is_signed_by(self, public: PublicKey) -> bool:
        signed, _, encoded = self.text.rpartition(".")
        key, family, digest = public.key, self.algorithm[:2], _HASHES[self.algorithm[2:]]
        try:
            signature = from_base64url(encoded)
            if isinstance(key, rsa.RSAPublicKey):
                pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
                scheme = pss if family == "PS" else padding.PKCS1v15()
                key.verify(signature, signed.encode(), scheme, digest)
                return family != "ES"
            half = (key.curve.key_size + 7) // 8
            if _CURVE_BITS.get(self.algorithm) != key.curve.key_size or len(signature) != 2 * half:
                return False
            r, s = int.from_bytes(signature[:half]), int.from_bytes(signature[half:])
            key.verify(encode_dss_signature(r, s), signed.encode(), ec.ECDSA(digest))
        except (InvalidSignature, ValueError):
            return False
        return True


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("not a finite number")
    return number


def _object_in(part: str) -> dict[str, Any]:
    try:
        text = from_base64url(part).decode()
        if isinstance(found := json.loads(text, parse_float=_finite, parse_constant=_finite), dict):
            return found
    except (ValueError, RecursionError):
        pass
    raise InvalidJwtError("the token is not a JWT")


def _subject_in(claims: dict[str, Any]) -> str:
    match claims.get("sub"):
        case str(subject) if len(subject) <= _MAX_SUBJECT_BYTES and _SUBJECT.fullmatch(subject):
            return subject
    raise InvalidJwtError("the token's sub is not a SPIFFE id")


def _audiences_in(claims: dict[str, Any]) -> Audiences:
    match claims.get("aud"):
        case str(one):
            return (one,)
        case list(several) if several and all(isinstance(item, str) for item in several):
            return tuple(several)
    raise InvalidJwtError("the token's aud is missing, or is not text")


def _time_in(claims: dict[str, Any], name: str) -> float:
    value: Any = claims.get(name)
    if type(value) not in (int, float) or not 0 <= value <= _LAST_TIME:
        raise InvalidJwtError(f"the token's {name} is missing, or is not a time")
    return float(value)
