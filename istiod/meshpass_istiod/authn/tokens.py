"""The mesh's own join tokens: JWTs under a key that is apart from the root's."""

import math
from typing import Self

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError
from meshpass_istiod.authn.signed_token import SUBJECT_PREFIX, SignedToken, VerifyingKey
from meshpass_istiod.state_directory import Record, StateDirectory

ISSUER = "meshpass"
AUDIENCE = "istio-ca"
_ALGORITHM = "ES256"
_RECORD = "token-key.json"
_VERSION = 1


class _StoredKey(Record):
    key: str


class TokenKey:
    def __init__(self, key: ec.EllipticCurvePrivateKey) -> None:
        self._key = key
        self._verifying_key = VerifyingKey("", _ALGORITHM, key.public_key())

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
            "sub": f"{SUBJECT_PREFIX}{namespace}:{service_account}",
            "iat": int(now),
            "exp": int(now) + math.ceil(lifetime),
        }
        return jwt.encode(claims, self._key, _ALGORITHM)

    def verify(self, token: SignedToken, trust_domain: str, now: float) -> SpiffeId:
        if not token.is_signed_by(self._verifying_key):
            raise AuthenticationError("the token was not signed by this mesh")
        return token.verify_claims((AUDIENCE,), trust_domain, now)
