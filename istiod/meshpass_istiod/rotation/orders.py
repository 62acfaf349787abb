"""What the operator asks of a rotation. An order waits in a document until it is carried out."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.documents import Content, Place
from meshpass_istiod.kube import kinds
from meshpass_istiod.rotation.keyring import Keyring, Step
from meshpass_istiod.rotation.keyring_format import StoredIssuer
from meshpass_istiod.state_directory import Record, decode_record

PLACE = Place(kinds.SECRETS, "meshpass-ca-order", "order.json")  # it may hold an issuer's key

_VERSION = 1


class Order(Record):
    id: str = ""  # empty once it has been carried out
    generation: int = 0  # that the operator saw
    abort: bool = False
    force: bool = False
    issuer: StoredIssuer | None = None

    @classmethod
    def new(cls, generation: int, *, abort: bool, force: bool, issuer: Issuer | None) -> Self:
        stored = StoredIssuer.of(issuer) if issuer else None
        return cls(secrets.token_hex(8), generation, abort, force, stored, version=_VERSION)

    @classmethod
    def parse(cls, content: Content, source: object) -> Self:
        if content is None:
            return cls(version=_VERSION)
        return decode_record(content, cls, [_VERSION], source)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def carried_out(self, keyring: Keyring, new_root: Callable[[], Issuer], now: float) -> Keyring:
        """Once only, though a crash may leave it in its document."""
        if self.id == keyring.order:
            return keyring
        try:
            return replace(self._applied(keyring, new_root, now), order=self.id, refusal="")
        except MeshpassError as error:
            return replace(keyring, order=self.id, refusal=str(error))

    def _applied(self, keyring: Keyring, new_root: Callable[[], Issuer], now: float) -> Keyring:
        # One that was given during a rotation is about that one, though it may have ended since.
        is_for_the_last = self.generation < keyring.generation or keyring.step is not Step.DONE
        if self.abort:
            keyring = keyring.abort(now)
        elif self.issuer:
            keyring = keyring.begin(self.issuer.issuer("the order"), now)
        elif not is_for_the_last:
            keyring = keyring.begin(new_root(), now)
        return keyring.forced() if self.force else keyring


NO_ORDER = Order(version=_VERSION)
