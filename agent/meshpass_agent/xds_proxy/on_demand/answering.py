"""Serves Envoy's stream from the copy of its scope, with every read in the store's own thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.xds.subscription import Request
from meshpass._proto.xds_headers_pb2 import ResponseHeader
from meshpass_agent.xds_proxy.offline.archive import Archive
from meshpass_agent.xds_proxy.offline.database import Database
from meshpass_agent.xds_proxy.on_demand.client import OnDemandClient
from meshpass_agent.xds_proxy.on_demand.loaded import note_called
from meshpass_agent.xds_proxy.on_demand.offline_session import TYPES, OfflineSession
from meshpass_agent.xds_proxy.on_demand.stored_source import StoredSource


class CopyAnswerer:
    """Takes requests as they come, and answers all that have gathered in one step."""

    def __init__(self, client: OnDemandClient, archive: Archive, usable: Set[str]) -> None:
        self._client, self._archive, self._usable = client, archive, usable
        self._session: OfflineSession | None = None
        self._requests: list[Request] = []
        self._asked: set[str] = set()
        self._noted: set[tuple[str, str]] = set()
        self._wake = asyncio.Event()

    def receive(self, request: Request) -> bool:
        """Returns false for a type that the copy does not have."""
        if request.type_url not in TYPES:
            return False
        if request.type_url not in self._asked:
            self._asked.add(request.type_url)
            self._client.preload(request)
        self._requests.append(request)
        self._wake.set()
        return True

    async def run(self, write: Callable[[str, bytes], Awaitable[None]]) -> NoReturn:
        await self._archive.flush()
        try:
            while True:
                deadline = self._session.deadline if self._session else None
                await wait_at_most(deadline and deadline - time.time(), self._wake.wait())
                self._wake.clear()
                requests, self._requests = self._requests, []
                for type_url, payload in await self._archive.read(self._step, requests):
                    # The next stream from discovery must then bring these, for the store's sake.
                    self._archive.ledger.out_of_step.add(type_url)
                    nonce = ResponseHeader.FromString(payload).nonce
                    self._client.waiting.response(type_url, nonce, payload)
                    await write(type_url, payload)
                with suppress(MeshpassError):  # on a full disk, the calls must go on
                    await self._archive.read(self._note_called)
        finally:
            self._client.waiting.forget_old(time.monotonic())

    def _note_called(self, database: Database) -> None:
        """The store gets only what discovery has sent, and a restart must load these as well."""
        if self._session and (new := set(self._session.called()) - self._noted):
            self._noted |= new
            note_called(database, new)

    def _step(self, database: Database, requests: list[Request]) -> list[tuple[str, bytes]]:
        if self._session is None:
            source = StoredSource(database, self._usable)
            self._session = OfflineSession(self._client.socket, source)
        for request in requests:
            self._session.receive(request, time.time())
        return self._session.responses(time.time())
