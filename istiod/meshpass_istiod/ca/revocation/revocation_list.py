"""The stored list of the identities that are shut out of the mesh, and changes to it.

It also lists the identities that hold a restricted certificate: one that has a lifetime cap or must
not renew itself. An istiod from before such limits would renew it with none. So those identities
are stored among the revoked, under a reserved trust domain: that istiod refuses them, and this one
does not.
"""

from datetime import datetime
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
_RESTRICTED = "restricted-certificate.invalid"
_MAX_RESTRICTED_BYTES = 400_000  # which leaves a ConfigMap room for the revocations

Account = tuple[str, str]  # with its namespace; it is revoked under every alias of the trust domain


class RevocationList(Record):
    """The revoked identities, with a serial that orders the list's versions."""

    revoked: dict[str, str]  # when, by SPIFFE id
    # It grows at each change, so that agents can tell a replica that is behind.
    serial: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    restricted: dict[str, int] = msgspec.field(default_factory=dict)  # until when, by reserved id

    @classmethod
    def empty(cls) -> Self:
        return cls({}, version=_VERSION)

    @classmethod
    def parse(cls, content: bytes, origin: str) -> Self:
        stored = decode_record(content, cls, [_VERSION], origin)
        revoked, restricted = {}, {}
        for identity, when in stored.revoked.items():
            try:
                if SpiffeId.parse(identity).trust_domain == _RESTRICTED:
                    restricted[identity] = int(datetime.fromisoformat(when).timestamp())
                else:
                    revoked[identity] = when
            except ValueError as error:
                raise MeshpassError(f"{origin}: {identity!r}: {error}") from None
        return msgspec.structs.replace(stored, revoked=revoked, restricted=restricted)

    @property
    def accounts(self) -> frozenset[Account]:
        return frozenset(map(_account_of, self.revoked))

    def followed_by(self, revoked: dict[str, str], now: float) -> Self:
        """The serial is the time, so that it also grows past those of a list that was lost."""
        serial = max(self.serial + 1, int(now * 1000))
        return type(self)(revoked, serial, self.restricted, version=_VERSION)

    def restricted_until(self, identity: SpiffeId) -> int:
        return self.restricted.get(_reserved_id(identity), 0)

    def restricting(self, identity: SpiffeId, until: int) -> Self:
        restricted = self.restricted | {_reserved_id(identity): until}
        if len(msgspec.json.encode(restricted)) > _MAX_RESTRICTED_BYTES:
            raise MeshpassError(
                f"{len(self.restricted):,} identities have some, which is the limit"
            )
        return msgspec.structs.replace(self, restricted=restricted)

    def without_lapsed(self, now: float) -> Self:
        restricted = {name: until for name, until in self.restricted.items() if until > now}
        return msgspec.structs.replace(self, restricted=restricted)

    def encode(self) -> bytes:
        restricted = {name: format_time(until) for name, until in self.restricted.items()}
        stored = {"version": _VERSION, "revoked": self.revoked | restricted, "serial": self.serial}
        return msgspec.json.format(msgspec.json.encode(stored))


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


def _reserved_id(identity: SpiffeId) -> str:
    return str(identity._replace(trust_domain=_RESTRICTED))


def _account_of(identity: str) -> Account:
    return SpiffeId.parse(identity)[1:]
