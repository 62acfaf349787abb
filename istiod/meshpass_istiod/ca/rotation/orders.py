"""What the operator asks of a rotation. An order waits in a document until it is carried out."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.keyring_format import StoredIssuer
from meshpass_istiod.ca.keys.root_secret_format import ORDER_SECRET
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument
from meshpass_istiod.storage.state_directory import Record, decode_record

PLACE = DocumentLocation(kinds.SECRETS, ORDER_SECRET, "order.json", is_for_leader=True)
MOST_REMEMBERED = 8

# A release that reads only the first must refuse `compromised`, and not take it for a plain order.
_VERSION, _COMPROMISED_VERSION = 1, 2
_TRIES, _RETRY_SECONDS = 15, 0.2


class Order(Record):
    """One request of the operator, such as to begin, force or abort a rotation."""

    id: str = ""  # empty once it has been carried out
    generation: int = 0  # that the operator saw
    abort: bool = False
    force: bool = False
    issuer: StoredIssuer | None = None
    self_signed: bool = False
    compromised: bool = False

    @classmethod
    def new(cls, generation: int, issuer: Issuer | None, **wishes: bool) -> Self:
        stored = StoredIssuer.of(issuer) if issuer else None
        named = secrets.token_hex(8)
        version = _COMPROMISED_VERSION if wishes.get("compromised") else _VERSION
        return cls(id=named, generation=generation, issuer=stored, **wishes, version=version)

    @classmethod
    def parse(cls, content: Content, source: object) -> Self:
        if content is None:
            return cls(version=_VERSION)
        return decode_record(content, cls, [_VERSION, _COMPROMISED_VERSION], source)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def carried_out(
        self,
        keyring: Keyring,
        new_root: Callable[[], Issuer],
        now: float,
        shared_with: Sequence[str] = (),
        verify_issuer: Callable[[Issuer], object] = bool,
    ) -> Keyring:
        """Applies the order to the keyring only once, though a crash may leave it stored."""
        if self.id in dict(keyring.orders):
            return keyring
        try:
            if self.issuer:
                verify_issuer(self.issuer.issuer("the order"))
            keyring, refusal = self._applied(keyring, new_root, now, shared_with), ""
        except MeshpassError as error:
            refusal = str(error)
        return replace(keyring, orders=(*keyring.orders, (self.id, refusal))[-MOST_REMEMBERED:])

    def _applied(
        self,
        keyring: Keyring,
        new_root: Callable[[], Issuer],
        now: float,
        shared_with: Sequence[str],
    ) -> Keyring:
        if self.abort:
            keyring = keyring.abort(now)
        elif new := self._new_issuer(keyring, new_root):
            if shared_with and not self.force:
                raise MeshpassError(
                    f"another control plane shares the root: {'; '.join(shared_with)}",
                    "A rotation may cut off its workloads. Remove it first, or use --force.",
                )
            if self.compromised:
                keyring = keyring.begin_compromised(new, now)
            else:
                keyring = keyring.begin(new, now, must_bridge=not self.force)
        if not (self.abort or keyring.rotation.is_aborted):
            keyring = keyring.voiding_tokens()  # also where it joins an automatic rotation
        return keyring.forced() if self.force else keyring

    def _new_issuer(self, keyring: Keyring, new_root: Callable[[], Issuer]) -> Issuer | None:
        """None if the order is about a rotation that has begun, or has ended since it was given."""
        if self.issuer:
            supplied = replace(self.issuer.issuer("the order"), is_supplied=True)
            is_taken = supplied.certificate == keyring.target.certificate
            return None if is_taken and not self.compromised else supplied
        if self.self_signed and keyring.target.is_supplied:
            return new_root()
        has_begun = self.generation < keyring.generation or keyring.step is not Step.DONE
        if has_begun and not self.compromised:
            return None
        if keyring.signer.is_supplied and not self.self_signed:
            raise MeshpassError(
                "istiod signs with an issuer that you supplied",
                "Give the next with --issuer, or get a root of istiod's own with --self-signed.",
            )
        return new_root()


NO_ORDER = Order(version=_VERSION)


async def submit(document: SharedDocument, order: Order) -> None:
    """Stores the order once the previous one is done, as the document holds only one."""
    is_taken = False

    def placed(content: Content) -> Content:
        nonlocal is_taken
        is_taken = bool(Order.parse(content, document.origin).id)
        return None if is_taken else order.encode()

    for _ in range(_TRIES):
        await document.update(placed)
        if not is_taken:
            return
        await asyncio.sleep(_RETRY_SECONDS)
    raise MeshpassError(
        f"{document.origin} has an order that no istiod has taken yet", "See 'meshpass ca status'."
    )
