"""The stored list of the identities that are shut out of the mesh, and changes to it."""

from typing import Annotated, Self

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument
from meshpass_istiod.storage.state_directory import Record, decode_record

PLACE = DocumentLocation(kinds.CONFIG_MAPS, "meshpass-revocations", "revocations.json")
# A Secret, as the root is, so that what deletes the namespace's ConfigMaps leaves it.
BACKUP_PLACE = DocumentLocation(
    kinds.SECRETS, "meshpass-revocations-backup", "backup-of-revocations.json"
)
MOST = 1000  # every proxy is sent each of them

_VERSION = 1

Account = tuple[str, str]  # with its namespace; it is revoked under every alias of the trust domain


class RevocationList(Record):
    """The revoked identities, with a serial that orders the list's versions."""

    revoked: dict[str, str]  # when, by SPIFFE id
    # It grows at each change, so that agents can tell a replica that is behind.
    serial: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0

    @classmethod
    def empty(cls) -> Self:
        return cls({}, version=_VERSION)

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Self:
        stored = decode_record(content, cls, [_VERSION], origin)
        for identity in stored.revoked:
            try:
                SpiffeId.parse(identity)
            except ValueError as error:
                raise MeshpassError(f"{origin}: {identity!r}: {error}") from None
        return stored

    @property
    def accounts(self) -> frozenset[Account]:
        return frozenset(map(_account_of, self.revoked))

    def followed_by(self, revoked: dict[str, str], now: float) -> Self:
        """The serial is the time, so that it also grows past those of a list that was lost."""
        return type(self)(revoked, max(self.serial + 1, int(now * 1000)), version=_VERSION)

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))


def is_listed(identity: SpiffeId, listed: dict[str, str]) -> bool:
    return identity[1:] in map(_account_of, listed)


async def set_revoked(
    document: SharedDocument,
    identity: SpiffeId,
    revoked: bool,
    in_force: dict[str, str] | None,
    now: float,
) -> None:
    """`in_force` stands in for a list that is missing. It is None if istiod does not know it."""

    def changed(content: Content) -> Content:
        if content is not None:
            last = RevocationList.parse(content, document.origin)
        elif in_force is not None:
            last = RevocationList(in_force, version=_VERSION)
        else:
            raise MeshpassError(
                f"{document.origin} is missing, and no istiod is ready to say what it held",
                "See 'meshpass ca status'.",
            )
        if revoked and is_listed(identity, last.revoked):
            return last.followed_by(last.revoked, now).encode() if content is None else None
        if revoked and len(last.revoked) >= MOST:
            raise MeshpassError(
                f"{MOST:,} identities are revoked, which is the limit",
                "Undo those whose certificates have all expired and whose accounts are gone.",
            )
        listed = {
            name: when for name, when in last.revoked.items() if _account_of(name) != identity[1:]
        }
        if revoked:
            listed[str(identity)] = format_time(now)
        return last.followed_by(listed, now).encode()

    await document.update(changed)


def _account_of(identity: str) -> Account:
    return SpiffeId.parse(identity)[1:]
