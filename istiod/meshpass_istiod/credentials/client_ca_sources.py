"""Remembers where each client CA was found, so that its deletion leads to no other CA.

`NAME-cacert` comes before `NAME`, and the field `cacert` before `ca.crt`. Once the first has gone,
nothing shows that it was ever there. So the replicas share a record, which outlasts a restart.
"""

import asyncio
from typing import NoReturn

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass_istiod.credentials.sources import NotYetError
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument
from meshpass_istiod.storage.state_directory import Record, decode_record

# Only a replica with such a gateway follows it.
PLACE = DocumentLocation(
    kinds.CONFIG_MAPS, "meshpass-client-ca-sources", "client-ca-sources.json", drains=False
)
_VERSION = 1
_RETRY_SECONDS = 2


class _Sources(Record):
    used: set[str]


class ClientCaSources:
    """Records, for all replicas, which Secret each gateway's client CA came from."""

    def __init__(self, document: SharedDocument) -> None:
        self._document = document
        self._stored: set[str] | MeshpassError | None = None
        self._used: set[str] = set()  # as this replica has seen for itself
        self._wake = asyncio.Event()
        self._outage = Outage(
            get_logger("credentials"),
            "cannot record where gateways' client CAs come from",
            "recorded where gateways' client CAs come from",
            "write",
            drains=False,
        )

    def add(self, source: str) -> None:
        if source not in self._used:
            self._used.add(source)
            self._wake.set()

    def was_used(self, source: str) -> bool:
        """Raises NotYetError or MeshpassError while that is not known."""
        if source in self._used:
            return True
        if self._stored is None:
            self._wake.set()
            raise NotYetError
        if isinstance(self._stored, MeshpassError):
            raise MeshpassError(f"cannot tell whether {source} was deleted: {self._stored}")
        return source in self._stored

    async def run(self) -> NoReturn:
        await self._wake.wait()  # most meshes have no client CA, and need no watch
        await first_of(self._document.follow(self._take), self._keep_stored())

    def _take(self, content: Content | MeshpassError) -> None:
        try:
            self._stored = content if isinstance(content, MeshpassError) else self._decode(content)
        except MeshpassError as error:
            self._stored = error
        self._wake.set()

    async def _keep_stored(self) -> NoReturn:
        while True:
            self._wake.clear()
            try:
                if self._used - (self._stored if isinstance(self._stored, set) else set()):
                    await self._document.update(self._with_used)
                self._outage.clear()
            except MeshpassError as error:
                self._outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await self._wake.wait()

    def _with_used(self, content: Content) -> Content:
        if self._used <= (stored := self._decode(content)):
            return None
        record = _Sources(stored | self._used, version=_VERSION)
        return msgspec.json.encode(record, order="deterministic")

    def _decode(self, content: Content) -> set[str]:
        if content is None:
            return set()
        return decode_record(content, _Sources, [_VERSION], self._document.origin).used
