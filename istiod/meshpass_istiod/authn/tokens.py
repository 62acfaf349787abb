"""The mesh's own join tokens: JWTs under a key that is apart from the root's."""

import math
from typing import Self

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal import pem
from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.state_directory import Record, StateDirectory

ISSUER = "meshpass"
AUDIENCE = "istio-ca"
_ALGORITHM = "ES256"
_SUBJECT_PREFIX = "system:serviceaccount:"
_RECORD = "token-key.json"
_VERSION = 1

# The library's own messages may quote the token.
_FAILED_CHECKS = (
    (jwt.InvalidSignatureError, "was not signed by this mesh"),
    (jwt.InvalidAlgorithmError, "was not signed by this mesh"),
    (jwt.InvalidAudienceError, f"is not for the audience {AUDIENCE}"),
    (jwt.InvalidIssuerError, f"is not from the issuer {ISSUER}"),
    (jwt.MissingRequiredClaimError, "lacks its issuer, audience, subject or expiry"),
    (jwt.ImmatureSignatureError, "is not valid yet"),
)


class _StoredKey(Record):
    key: str


class TokenKey:
    def __init__(self, key: ec.EllipticCurvePrivateKey) -> None:
        self._key = key
        self._public_key = key.public_key()

    @classmethod
    def load(cls, state: StateDirectory) -> Self:
        source = state.path / _RECORD
        if not state.holds(_RECORD):
            raise MeshpassError(
                f"{state.path} is not a mesh's state directory: {source} is missing",
                "Check --state-dir, or start 'meshpass-istiod discovery' with it first.",
            )
        key = pem.parse_key(state.read(_RECORD, _StoredKey, _VERSION).key.encode(), source)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise MeshpassError(f"the key in {source} is not ECDSA", "Restore it from a backup.")
        return cls(key)

    @classmethod
    def load_or_create(cls, state: StateDirectory) -> Self:
        with state.writing():
            if state.is_yet_to_make(_RECORD, "get a new key, which voids every token"):
                key = pem.encode_key(ec.generate_private_key(ec.SECP256R1()))
                state.write(_RECORD, _StoredKey(key.decode(), version=_VERSION))
        return cls.load(state)

    def create(self, namespace: str, service_account: str, now: float, lifetime: float) -> str:
        claims = {
            "iss": ISSUER,
            "aud": [AUDIENCE],
            "sub": f"{_SUBJECT_PREFIX}{namespace}:{service_account}",
            "iat": int(now),
            "exp": int(now) + math.ceil(lifetime),
        }
        return jwt.encode(claims, self._key, _ALGORITHM)

    def verify(self, token: str, trust_domain: str, now: float) -> SpiffeId:
        try:
            claims = jwt.decode(
                token,
                self._public_key,
                algorithms=[_ALGORITHM],
                issuer=ISSUER,
                audience=AUDIENCE,
                # Expiry is checked below, by the injected clock.
                options={"require": ["exp", "sub"], "verify_exp": False, "verify_iat": False},
            )
        except jwt.InvalidTokenError as error:
            reasons = (reason for kind, reason in _FAILED_CHECKS if isinstance(error, kind))
            raise MeshpassError(f"the token {next(reasons, 'is not a JWT')}") from None
        if not isinstance(claims["exp"], int):
            raise MeshpassError("the token's expiry is not a whole number of seconds")
        if now >= claims["exp"]:
            raise MeshpassError(f"the token expired at {format_time(claims['exp'])}")
        return identity_of_subject(claims["sub"], trust_domain)


def identity_of_subject(subject: str, trust_domain: str) -> SpiffeId:
    namespace, _, service_account = subject.removeprefix(_SUBJECT_PREFIX).partition(":")
    try:
        if subject.startswith(_SUBJECT_PREFIX):
            return SpiffeId.of(trust_domain, namespace, service_account)
    except ValueError:
        pass
    raise MeshpassError(f"the token's subject is not {_SUBJECT_PREFIX}<namespace>:<account>")
