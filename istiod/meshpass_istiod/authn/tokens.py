"""The mesh's own join tokens: JWTs under a key that is apart from the root's."""

import math
from contextlib import suppress
from typing import Self

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.authn.signed_token import SUBJECT_PREFIX, SignedToken, VerifyingKey
from meshpass_istiod.storage.state_directory import Record, StateDirectory

ISSUER = "meshpass"
AUDIENCE = "istio-ca"
_ALGORITHM = "ES256"
_RECORD = "token-key.json"
_VERSION = 1


class _StoredKey(Record, omit_defaults=True):
    """A release that knows only `key` still refuses every voided token, so the version is 1."""

    key: str
    epoch: int = 0  # the id of the rotation that brought it
    earlier_key: str = ""  # the public half of the one before
    earlier_epoch: int = 0


class TokenKey:
    """The key in the state directory that signs and verifies mesh tokens."""

    def __init__(self, stored: _StoredKey, source: object) -> None:
        key = pem.parse_key(stored.key.encode(), source)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise MeshpassError(f"the key in {source} is not ECDSA", "Restore it from a backup.")
        self.epoch = stored.epoch
        self._key = key
        self._by_epoch = {stored.epoch: VerifyingKey("", _ALGORITHM, key.public_key())}
        if stored.earlier_key and stored.earlier_epoch < stored.epoch:
            earlier = _public_key_in(stored.earlier_key, source)
            self._by_epoch[stored.earlier_epoch] = VerifyingKey("", _ALGORITHM, earlier)

    @classmethod
    def load(cls, state: StateDirectory) -> Self:
        source = state.path / _RECORD
        if not state.holds(_RECORD):
            raise MeshpassError(
                f"{state.path} is not a mesh's state directory: {source} is missing",
                "Check --state-dir, or start 'meshpass-istiod discovery' with it first.",
            )
        return cls(state.read(_RECORD, _StoredKey, _VERSION), source)

    @classmethod
    def load_or_create(cls, state: StateDirectory) -> Self:
        with state.writing():
            if state.is_yet_to_make(_RECORD, "get a new key, which voids every token"):
                state.write(_RECORD, _StoredKey(_new_key(), version=_VERSION))
        return cls.load(state)

    def replaced(self, state: StateDirectory, epoch: int) -> Self:
        """Returns the token key of an epoch.

        Of the servers that share the directory, the first makes it.
        """
        with state.writing():
            if self.load(state).epoch < epoch:
                public = self._key.public_key().public_bytes(
                    Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
                )
                stored = _StoredKey(
                    _new_key(), epoch, public.decode(), self.epoch, version=_VERSION
                )
                state.write(_RECORD, stored)
            return self.load(state)

    def create(self, namespace: str, service_account: str, now: float, lifetime: float) -> str:
        claims = {
            "iss": ISSUER,
            "aud": [AUDIENCE],
            "sub": f"{SUBJECT_PREFIX}{namespace}:{service_account}",
            "iat": int(now),
            "exp": int(now) + math.ceil(lifetime),
        }
        return jwt.encode(claims, self._key, _ALGORITHM)

    def epoch_of(self, token: SignedToken) -> int | None:
        """Returns the epoch of the key that signed the token: this one, the last, or None."""
        signers = (epoch for epoch, key in self._by_epoch.items() if token.is_signed_by(key))
        return next(signers, None)


def _new_key() -> str:
    return pem.encode_key(ec.generate_private_key(ec.SECP256R1())).decode()


def _public_key_in(text: str, source: object) -> ec.EllipticCurvePublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_public_key(text.encode()), ec.EllipticCurvePublicKey):
            return key
    raise MeshpassError(f"earlier_key in {source} is damaged", "Restore it from a backup.")
