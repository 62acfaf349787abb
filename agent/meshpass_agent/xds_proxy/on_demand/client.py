"""Asks for discovery on demand on each of Envoy's streams, and follows what comes of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import grpc

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.xds import scope_copy, type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import DELTA
from meshpass_agent.control_plane.ads_stream import StreamError
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.xds_proxy.conversation import parse_request
from meshpass_agent.xds_proxy.offline.archive import Archive
from meshpass_agent.xds_proxy.offline.recording import Recording
from meshpass_agent.xds_proxy.on_demand import idle
from meshpass_agent.xds_proxy.on_demand.handover import Handover
from meshpass_agent.xds_proxy.on_demand.loaded import LoadedResources, names_to_preload
from meshpass_agent.xds_proxy.on_demand.stored_copy import StoredCopy
from meshpass_agent.xds_proxy.on_demand.waiting import WaitingNames
from meshpass_agent.xds_proxy.relay import ClientStream

log = get_logger("xds")

_CHECKS_WHILE_IDLE = 10
_IDLE_METADATA = "MESHPASS_ON_DEMAND_IDLE"  # `meshpass graph` gives it as its period

ReadStats = Callable[[str], Awaitable[dict[str, int]]]  # Envoy's, by a pattern of their names


class LateError(StreamError):
    """Envoy holds a call, and discovery has not answered its name in time."""


class OnDemandClient:
    """What the agent knows of discovery on demand, for as long as Envoy runs.

    A sidecar asks for it only while it can keep the copy. A gateway is sent all that it routes to,
    and needs none.
    """

    def __init__(
        self, config: Configuration, archive: Archive, read_stats: ReadStats | None
    ) -> None:
        self.socket = str(config.envoys_xds_socket.with_name("OUT"))
        self.copy = StoredCopy(archive)
        self.waiting = WaitingNames()
        self.is_on = False  # the sidecar's Envoy has its configuration on demand
        self.was_on = False  # the stored configuration is such
        self._is_wanted = config.proxy.on_demand and archive.variant is DELTA
        self.needs_copy = config.flags.type != "router"
        self._read_stats = None if idle.may_hide_counters(config) else read_stats
        self._idle_seconds = config.proxy.on_demand_idle
        self._idle = idle.IdleNames(self._idle_seconds)
        self._archive = archive
        self._can_store = False
        self._is_handing_over = False
        self._preload: dict[str, list[str]] = {}
        self._has_news = asyncio.Event()  # for the task that watches the stream
        archive.on_erase = self._lose_copy
        # Going over to everything would replace Envoy's listeners, and drain their connections.
        archive.is_in_use = lambda: self.is_on and self.copy.held.is_complete

    async def open(self) -> None:
        if not self.needs_copy:
            return
        if self._archive.fresh():
            with suppress(MeshpassError):  # the next write reports it
                self._preload = await self._archive.read(names_to_preload)
                self.was_on = bool(self._preload)
                await self.copy.open()
        self._can_store = self._is_wanted and await self._archive.is_writable()
        if self._is_wanted and not self._can_store:
            log.info("asking for the whole configuration, as the store cannot keep a copy of it")

    @property
    def can_answer(self) -> bool:
        return self.is_on and self.copy.held.is_complete

    def why_unready(self) -> str | None:
        """A ready sidecar must be able to call any service, whatever then happens to discovery."""
        is_exposed = self.is_on and not self.copy.has_been_whole
        return "the copy of the sidecar's scope is not stored yet" if is_exposed else None

    def mark(self, node: Any) -> bool:
        """Asks in the node for discovery on demand, and says whether this proxy may have it."""
        if may := self._is_wanted and (self._can_keep_copy or not self.needs_copy):
            node.metadata.update({names.METADATA: self.socket, _IDLE_METADATA: self._idle_seconds})
        return may

    def preload(self, request: Request) -> bool:
        """Adds what the last Envoy had loaded to a first request. Says if there was any."""
        if request.initial_resource_versions or not (found := self._preload.get(request.type_url)):
            return False
        request.resource_names_subscribe.extend(dict.fromkeys(["*", *found]))
        return True

    @contextmanager
    def recording(self) -> Iterator["_Observer"]:
        with self._archive.recording() as recording:
            yield _Observer(self, recording)

    def follow(self, client: ClientStream) -> None:
        self.waiting.begin_stream()
        client.requests.on_each = self._note_request
        if self.is_on or self._is_handing_over:
            client.new_mediator = partial(Handover, self.socket, self._note_handover)

    async def watch(self, client: ClientStream, is_down: Callable[[], bool]) -> NoReturn:
        """Raises when the stream must end, because discovery is late or the copy is lost."""
        had_room = self._can_keep_copy
        while True:
            self._has_news.clear()
            if self.is_on and had_room and not self._can_keep_copy:
                fault = "asking for the whole configuration, as the copy of it cannot be kept"
                log.warning("%s", fault)
                await client.context.abort(grpc.StatusCode.UNAVAILABLE, fault)
            deadline = self.waiting.deadline if self.can_answer else None
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and (left <= 0 or is_down()):
                fault = "discovery has not answered in time for a first call"
                raise LateError(grpc.StatusCode.UNAVAILABLE, fault)
            await wait_at_most(left, self._has_news.wait())

    async def drop_idle(self, client: ClientStream) -> NoReturn:
        await client.answered.wait()
        while True:
            await asyncio.sleep(self._idle_seconds / _CHECKS_WHILE_IDLE)
            if not (self.is_on and self._read_stats and client.upstream):
                continue
            try:
                loaded = await self._archive.read(LoadedResources.of)
                stats = await self._read_stats(idle.STATS)
            except MeshpassError as error:
                log.debug("cannot tell which services are in use: %s", error)
                continue
            for type_url, unused in self._idle.take(loaded, stats, time.monotonic()).items():
                request = DELTA.request(type_url=type_url, resource_names_unsubscribe=unused)
                await client.upstream.send(request.SerializeToString())

    def look_again(self) -> None:
        self._has_news.set()

    @property
    def _can_keep_copy(self) -> bool:
        return self._can_store and not self._archive.has_failed

    def _note_request(self, payload: bytes) -> None:
        if self.is_on or self._can_keep_copy:
            self.waiting.request(parse_request(DELTA, payload), time.monotonic())
            self._has_news.set()

    def _note_handover(self, is_unfinished: bool) -> None:
        self._is_handing_over = is_unfinished

    def _lose_copy(self) -> None:
        self.copy.forget()
        self._has_news.set()


class _Observer:
    """Shows one stream to discovery to the recording, and takes the copy out of it."""

    def __init__(self, client: OnDemandClient, recording: Recording) -> None:
        self._client = client
        self._recording = recording
        self._asked: set[str] = set()
        self._wants_copy = self._brings_copy = False

    def request(self, request: Request) -> bool:
        has_changed, client = self._recording.request(request), self._client
        if not self._asked and client.mark(request.node):
            has_changed = True
            if client.needs_copy:
                self._wants_copy = True
                request.node.metadata.update(client.copy.held.metadata())
        if request.type_url not in self._asked:
            self._asked.add(request.type_url)
            # Clusters are asked for before discovery has said whether it serves on demand.
            if self._brings_copy or (self._wants_copy and request.type_url == type_urls.CLUSTER):
                has_changed |= client.preload(request)
        return has_changed

    def response(self, type_url: str, nonce: str, payload: bytes) -> None:
        client = self._client
        if type_url == scope_copy.TYPE_URL:
            self._take_copy(payload)
            return
        self._recording.response(type_url, nonce, payload)
        client.waiting.response(type_url, nonce, payload)
        if type_url == type_urls.LISTENER and not self._brings_copy:
            client.is_on = False
            client.copy.delete()

    def _take_copy(self, payload: bytes) -> None:
        if not self._wants_copy:
            return
        self._brings_copy = self._client.is_on = True
        try:
            if self._client.copy.take(payload):
                self._recording.own_types.add(scope_copy.TYPE_URL)
        except MeshpassError as error:
            self._client.copy.delete()
            raise StreamError(grpc.StatusCode.INTERNAL, str(error)) from None
        self._client.look_again()
