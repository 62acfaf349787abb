"""The identities that are shut out of the mesh."""

from typing import NoReturn

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.watched import Watched
from meshpass_istiod.documents import Content, Document, Place
from meshpass_istiod.kube import kinds
from meshpass_istiod.state_directory import Record, decode_record

log = get_logger("ca")

PLACE = Place(kinds.CONFIG_MAPS, "meshpass-revocations", "revocations.json")
MOST = 1000  # every proxy is sent each of them

_VERSION = 1

Account = tuple[str, str]  # with its namespace; it is revoked under every alias of the trust domain


class _Stored(Record):
    revoked: dict[str, str]  # when, by SPIFFE id


class Revocations:
    def __init__(self, document: Document) -> None:
        self.accounts: Watched[frozenset[Account] | None] = Watched(None)  # None until read
        self.listed: dict[str, str] = {}
        self.document = document
        self.outage = Outage(log, "cannot read the revocations", "the revocations are read")

    def includes(self, account: Account) -> bool:
        return account in (self.accounts.value or ())

    def why_unready(self) -> str | None:
        if self.accounts.value is not None:
            return None
        return ": ".join(filter(None, [f"{self.document.origin} is not read", self.outage.reason]))

    async def run(self) -> NoReturn:
        await self.document.follow(self.take)

    def take(self, content: Content | MeshpassError) -> None:
        try:
            if isinstance(content, MeshpassError):
                raise content
            if content is None and self.listed:
                raise MeshpassError(
                    f"{self.document.origin} is gone, and its list holds only until a restart",
                    "Revoke any of them again to store it.",
                )
            listed = parse(content, self.document.origin)
        except MeshpassError as error:
            self.outage.report(error)
            return
        self.outage.clear()
        for identity in listed.keys() ^ self.listed.keys():
            log.warning(
                "%s is %s", identity, "revoked" if identity in listed else "revoked no more"
            )
        self.listed = listed
        self.accounts.set(frozenset(map(_account_of, listed)))


def parse(content: Content, origin: str) -> dict[str, str]:
    listed = {} if content is None else decode_record(content, _Stored, [_VERSION], origin).revoked
    for identity in listed:
        try:
            SpiffeId.parse(identity)
        except ValueError as error:
            raise MeshpassError(f"{origin}: {identity!r}: {error}") from None
    return listed


def is_listed(identity: SpiffeId, listed: dict[str, str]) -> bool:
    return identity[1:] in map(_account_of, listed)


async def set_revoked(
    document: Document, identity: SpiffeId, revoked: bool, in_force: dict[str, str], now: float
) -> None:
    def changed(content: Content) -> Content:
        listed = in_force if content is None else parse(content, document.origin)
        if content is not None and is_listed(identity, listed) == revoked:
            return None
        if revoked and len(listed) >= MOST:
            raise MeshpassError(
                f"{MOST:,} identities are revoked, which is the limit",
                "Undo those whose certificates have all expired and whose accounts are gone.",
            )
        others = {name: when for name, when in listed.items() if _account_of(name) != identity[1:]}
        listed = others | ({str(identity): format_time(now)} if revoked else {})
        return msgspec.json.format(msgspec.json.encode(_Stored(listed, version=_VERSION)))

    await document.update(changed)


def _account_of(identity: str) -> Account:
    return SpiffeId.parse(identity)[1:]
