"""What the operator asks of a rotation. An order waits in a document until it is carried out."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import parse_issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.keyring_format import StoredIssuer
from meshpass_istiod.ca.keys.root_secret_format import ORDER_SECRET
from meshpass_istiod.ca.rotation.key_changes import token_for
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument
from meshpass_istiod.storage.state_directory import Record, decode_record

# Only the leader follows it, so another replica would look current without having tried.
PLACE = DocumentLocation(kinds.SECRETS, ORDER_SECRET, "order.json", drains=False)
MOST_REMEMBERED = 8

# A release that reads only the first must refuse `compromised`, and not take it for a plain order.
# The same holds for the third, which says where the key is to be.
_VERSION, _COMPROMISED_VERSION, _HSM_VERSION = 1, 2, 3
_TRIES, _RETRY_SECONDS = 15, 0.2


class HsmIssuer(msgspec.Struct):
    """The files of an issuer whose key is in an HSM. Only istiod can sign with it to check it."""

    files: dict[str, bytes]
    origin: str
    trust_domain: str


class Order(Record):
    """One request of the operator, such as to begin, force or abort a rotation."""

    id: str = ""  # empty once it has been carried out
    generation: int = 0  # that the operator saw
    abort: bool = False
    force: bool = False
    issuer: StoredIssuer | None = None
    self_signed: bool = False
    compromised: bool = False
    hsm_issuer: HsmIssuer | None = None
    key: str = ""  # where a new root's key is made: a token's URI, or `software`

    @classmethod
    def new(
        cls, generation: int, issuer: Issuer | HsmIssuer | None, key: str = "", **wishes: bool
    ) -> Self:
        in_hsm = issuer if isinstance(issuer, HsmIssuer) else None
        version = _COMPROMISED_VERSION if wishes.get("compromised") else _VERSION
        return cls(
            id=secrets.token_hex(8),
            generation=generation,
            issuer=StoredIssuer.of(issuer) if isinstance(issuer, Issuer) else None,
            hsm_issuer=in_hsm,
            key=key,
            **wishes,
            version=_HSM_VERSION if in_hsm or key else version,
        )

    @classmethod
    def parse(cls, content: Content, source: object) -> Self:
        if content is None:
            return cls(version=_VERSION)
        return decode_record(content, cls, [_VERSION, _COMPROMISED_VERSION, _HSM_VERSION], source)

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
            if supplied := self._supplied(now):
                verify_issuer(supplied)
            keyring, refusal = self._applied(keyring, supplied, new_root, now, shared_with), ""
        except MeshpassError as error:
            refusal = str(error)
        return replace(keyring, orders=(*keyring.orders, (self.id, refusal))[-MOST_REMEMBERED:])

    def _supplied(self, now: float) -> Issuer | None:
        if given := self.hsm_issuer:
            issuer = parse_issuer(given.files, given.origin, given.trust_domain, now)
        elif self.issuer:
            issuer = self.issuer.issuer("the order")
        else:
            return None
        return replace(issuer, is_supplied=True)

    def _applied(
        self,
        keyring: Keyring,
        supplied: Issuer | None,
        new_root: Callable[[], Issuer],
        now: float,
        shared_with: Sequence[str],
    ) -> Keyring:
        if self.abort:
            keyring = keyring.abort(now)
        elif new := self._new_issuer(keyring, supplied, new_root):
            if shared_with and not self.force:
                raise MeshpassError(
                    f"another control plane shares the root: {'; '.join(shared_with)}",
                    "A rotation may cut off its workloads. Remove it first, or use --force.",
                )
            if self.compromised:
                keyring = keyring.begin_compromised(new, now)
            else:
                keyring = keyring.begin(new, now, must_bridge=not self.force, is_forced=self.force)
        if not (self.abort or keyring.rotation.is_aborted):
            keyring = keyring.voiding_tokens()  # also where it joins an automatic rotation
        return keyring.forced() if self.force else keyring

    def _new_issuer(
        self, keyring: Keyring, supplied: Issuer | None, new_root: Callable[[], Issuer]
    ) -> Issuer | None:
        """None if the order is about a rotation that has begun, or has ended since it was given."""
        target = keyring.target
        if supplied:
            is_taken = (supplied.certificate, supplied.key_uri) == (
                target.certificate,
                target.key_uri,
            )
            return None if is_taken and not self.compromised else supplied
        if self.self_signed and target.is_supplied:
            return new_root()
        has_begun = self.generation < keyring.generation or keyring.step is not Step.DONE
        token = target.hsm_key.uri.token if target.hsm_key else None
        is_elsewhere = self.key and token_for(keyring, self.key) != token
        if has_begun and not (self.compromised or is_elsewhere):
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
