"""What all replicas remember of federation: fetched bundles, and our own bundle's sequence."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument
from meshpass_istiod.storage.state_directory import Record, decode_record

# A replica that cannot follow it still fetches each bundle itself.
PLACE = DocumentLocation(
    kinds.CONFIG_MAPS, "meshpass-federation", "federation.json", is_large=True, drains=False
)
_VERSION = 1


class FetchedBundle(msgspec.Struct, frozen=True):
    url: str
    fetched_at: float  # when this content first came
    bundle: str  # in the SPIFFE bundle format


class FederationRecord(Record):
    bundles: dict[str, FetchedBundle]  # by a digest of the entry of `caCertificates`
    own_digest: str = ""
    own_sequence: int = 0


class FederationStore:
    """A mesh that does not federate neither watches nor writes the document."""

    def __init__(self, document: SharedDocument) -> None:
        self.latest: Watched[FederationRecord | None] = Watched(None)  # the last good one
        self.has_failed = Watched(False)  # to be read
        log = get_logger("federation")
        self.outages = (
            Outage(log, "cannot read the stored bundles", "read the stored bundles"),
            Outage(log, "cannot store the bundles", "stored the bundles", "write", drains=False),
        )
        self._document = document
        self._is_wanted = asyncio.Event()

    def open(self) -> None:
        self._is_wanted.set()

    async def run(self) -> NoReturn:
        await self._is_wanted.wait()
        await self._document.follow(self._take)

    async def update(self, change: Callable[[FederationRecord], FederationRecord]) -> bool:
        """Says whether it is stored. A damaged document is reported, and left as it is."""

        def changed(content: Content) -> Content:
            after = change(before := self._decode(content))
            return None if after == before else msgspec.json.encode(after, order="deterministic")

        try:
            await self._document.update(changed)
        except MeshpassError as error:
            self.outages[1].report(error)
            return False
        self.outages[1].clear()
        return True

    def _take(self, content: Content | MeshpassError) -> None:
        try:
            if isinstance(content, MeshpassError):
                raise content
            self.latest.set(self._decode(content))
            self.outages[0].clear()
        except MeshpassError as error:
            self.outages[0].report(error)
            self.has_failed.set(True)

    def _decode(self, content: Content) -> FederationRecord:
        if content is None:
            return FederationRecord({}, version=_VERSION)
        return decode_record(content, FederationRecord, [_VERSION], self._document.origin)
