"""The keys that sign JWT-SVIDs, and their schedule, with no I/O.

Each key has the time from which it signs. It is published before then, and stays published until
its last token has expired. So replicas change keys together, with no message between them.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from msgspec.structs import replace

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey
from meshpass._internal.jwt_svid import SKEW_SECONDS
from meshpass_istiod.storage.documents import Content
from meshpass_istiod.storage.state_directory import Record, decode_record

_VERSION = 1
_MOST_KEYS = 16  # cloud IAM limits the size of a key set


class KeyPolicy(NamedTuple):
    """What the operator's settings ask of the keys. Times are in seconds."""

    algorithm: str
    token_lifetime: float
    key_lifetime: float
    notice: float


class Epochs(NamedTuple):
    """The ids of the root's last rotation, and of the last for compromised keys."""

    rotation: int = 0
    compromise: int = 0


class JwtKey(msgspec.Struct, frozen=True):
    """One private key, as it is stored."""

    key: str
    signs_from: float
    token_lifetime: Annotated[float, msgspec.Meta(ge=1)]  # no replica signs for longer with it
    epoch: int  # the root's last rotation when it was made

    def __repr__(self) -> str:
        return f"<a JWT key that signs from {self.signs_from}>"

    @property
    def loaded(self) -> "LoadedKey":
        return _load(self.key)


class LoadedKey(NamedTuple):
    private: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
    public: PublicKey
    algorithm: Literal["ES256", "RS256"]


@lru_cache(maxsize=2 * _MOST_KEYS)
def _load(text: str) -> LoadedKey:
    key = pem.parse_key(text.encode(), "a key")
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return LoadedKey(key, PublicKey.of(key.public_key()), "RS256")
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
        return LoadedKey(key, PublicKey.of(key.public_key()), "ES256")
    raise MeshpassError("a key is neither P-256 nor RSA")


def new_key(algorithm: str) -> str:
    if algorithm == "RS256":
        return pem.encode_key(rsa.generate_private_key(65537, 2048)).decode()
    return pem.encode_key(ec.generate_private_key(ec.SECP256R1())).decode()


class JwtKeyring(Record):
    """The keys, from the oldest to the newest."""

    keys: Annotated[tuple[JwtKey, ...], msgspec.Meta(max_length=_MOST_KEYS)]

    @classmethod
    def of(cls, keys: Sequence[JwtKey] = ()) -> Self:
        return cls(tuple(keys), version=_VERSION)

    @classmethod
    def parse(cls, content: Content, source: object) -> Self:
        if content is None:
            return cls.of()
        ring = decode_record(content, cls, [_VERSION], source)
        try:
            for key in ring.keys:
                _load(key.key)
        except MeshpassError as error:
            raise MeshpassError(
                f"{source} is damaged: {error.cause}", "Delete it, and istiod makes a new key."
            ) from None
        return ring

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))

    def in_force(self, now: float, epochs: Epochs) -> Self:
        """Leaves out the compromised keys, and those whose last token has expired."""
        keys = [key for key in self.keys if key.epoch >= epochs.compromise]
        ends = (
            successor.signs_from + key.token_lifetime + SKEW_SECONDS
            for key, successor in pairwise(keys)
        )
        earlier = [key for key, end in zip(keys, ends, strict=False) if now < end]
        return self.of(earlier + keys[-1:])

    def signer(self, now: float) -> JwtKey | None:
        """The oldest key also signs before its time, as after the clock was set back."""
        begun = [key for key in self.keys if key.signs_from <= now]
        return begun[-1] if begun else next(iter(self.keys), None)

    def needs_key(self, now: float, epochs: Epochs, policy: KeyPolicy) -> bool:
        if not (keys := self.in_force(now, epochs).keys):
            return True
        newest = keys[-1]
        is_old = now + policy.notice >= newest.signs_from + policy.key_lifetime
        is_outdated = is_old or newest.loaded.algorithm != policy.algorithm
        is_due = newest.epoch < epochs.rotation or (newest.signs_from <= now and is_outdated)
        return is_due and len(keys) < _MOST_KEYS

    def maintained(self, now: float, epochs: Epochs, policy: KeyPolicy, spare: str = "") -> Self:
        """Returns what should be stored now. It adds the key `spare` if one is needed."""
        ring = self.in_force(now, epochs)
        signer, keys = ring.signer(now), []
        for key in ring.keys:
            if key is signer or key.signs_from > now:
                key = replace(key, token_lifetime=max(key.token_lifetime, policy.token_lifetime))
            # A clock that was ahead must not put off every later rotation.
            start = now if key is signer else now + policy.notice
            keys.append(
                replace(key, signs_from=start) if key.signs_from > start + SKEW_SECONDS else key
            )
        if spare and ring.needs_key(now, epochs, policy):
            start = now + policy.notice if keys else now
            keys.append(JwtKey(spare, start, policy.token_lifetime, epochs.rotation))
        return self.of(keys)
