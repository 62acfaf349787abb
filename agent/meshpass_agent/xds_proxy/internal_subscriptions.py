"""The agent's own use of a proxy's stream: it asks for the name table, and sends its reports."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, NoReturn, Protocol

import grpc

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import forever
from meshpass._internal.watched import Watched
from meshpass._internal.xds import open_connections, peer_lookup, type_urls
from meshpass._internal.xds.peer_lookup import PeerAnswer, PeerQuery
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import SOTW, Variant
from meshpass_agent.control_plane.ads_stream import AdsStream
from meshpass_agent.xds_proxy.responses import contents_of

log = get_logger("xds")


class PeerLearner(Protocol):
    """Wants to know which workloads Envoy's peers are."""

    async def next_queries(self) -> list[PeerQuery]: ...

    def learn(self, answers: Mapping[PeerQuery, PeerAnswer]) -> None: ...


class SubscriptionHandlers(NamedTuple):
    learn_names: Callable[[bytes], None] | None
    health: Watched[str | None]  # None until there is a report, and then the fault or nothing
    expiring: Watched[str]  # a gateway's certificate files that are near their end
    list_callers: Callable[[], Awaitable[list[str]]] | None = None
    peers: PeerLearner | None = None


class InternalSubscriptions:
    """Sends from a task of its own, so that taking responses never waits for a write."""

    def __init__(
        self, handlers: SubscriptionHandlers, variant: Variant, held: dict[str, str]
    ) -> None:
        """`held` outlasts the stream. It has the version of the last good table, under delta."""
        self._handlers = handlers
        self._variant = variant
        self._boarded = asyncio.Event()
        self._wake = asyncio.Event()
        self._due: Request | None = None
        self._version = ""  # of the last good table
        self._held = held
        self._queries: asyncio.Queue[str] = asyncio.Queue(1)  # istiod has one open at a time
        self._peers_answered = asyncio.Event()
        if handlers.learn_names:
            claims = {} if variant is SOTW else {"initial_resource_versions": held}
            self._due = variant.request(type_url=type_urls.NAME_TABLE, **claims)

    def after(self, request: Request) -> None:
        """istiod knows enough of a proxy once it has asked for listeners."""
        if request.type_url == type_urls.LISTENER:
            self._boarded.set()

    async def run(self, upstream: AdsStream, sent: Callable[[Request], object]) -> NoReturn:
        await self._boarded.wait()
        health, reported = self._handlers.health, None
        expiring, announced = self._handlers.expiring, ""
        with health.waking(self._wake), expiring.waking(self._wake):
            while True:
                self._wake.clear()
                request, self._due = self._due, None
                if request is not None:
                    sent(request)
                    await upstream.send(request.SerializeToString())
                if health.value != reported:
                    reported = health.value
                    await upstream.send(
                        self._request(type_urls.HEALTH, reported).SerializeToString()
                    )
                if expiring.value != announced:
                    announced = expiring.value
                    report = self._request(type_urls.EXPIRY_REPORT, announced)
                    await upstream.send(report.SerializeToString())
                await self._wake.wait()

    def receive_query(self, nonce: str) -> None:
        if not self._queries.full():
            self._queries.put_nowait(nonce)

    async def answer_queries(self, upstream: AdsStream) -> NoReturn:
        """Tells istiod who is connected. After an error it takes everyone to be."""
        while True:
            nonce = await self._queries.get()
            try:
                if not self._handlers.list_callers:
                    raise MeshpassError("this is not the agent's own Envoy")
                answer = self._request(open_connections.TYPE_URL, None)
                open_connections.put_callers(answer, await self._handlers.list_callers())
            except MeshpassError as error:
                log.warning("cannot tell discovery who is connected: %s", error)
                answer = self._request(open_connections.TYPE_URL, str(error))
            answer.response_nonce = nonce
            await upstream.send(answer.SerializeToString())

    async def ask_about_peers(self, upstream: AdsStream) -> NoReturn:
        """Asks again only after an answer, so a server that gives none is asked once."""
        await self._boarded.wait()
        while peers := self._handlers.peers:
            queries = await peers.next_queries()
            self._peers_answered.clear()
            await upstream.send(peer_lookup.request_for(self._variant, queries))
            await self._peers_answered.wait()
        await forever()

    def receive_peers(self, payload: bytes) -> None:
        if self._handlers.peers and (answers := peer_lookup.answers_in(self._variant, payload)):
            self._handlers.peers.learn(answers)
            self._peers_answered.set()

    def receive_names(self, payload: bytes) -> None:
        if not self._handlers.learn_names:
            return
        response, rejection = self._variant.parse_response(payload), None
        try:
            tables = list(contents_of(response).bodies.values())
            for table in tables[:1]:
                self._handlers.learn_names(table)
                self._held.clear()
                if self._variant is not SOTW and (entry := response.resources[0]).version:
                    self._held[entry.name] = entry.version
        except MeshpassError as error:
            log.warning("rejected discovery's name table, and kept the last good one: %s", error)
            rejection = str(error)
        self._due = self._request(type_urls.NAME_TABLE, rejection)
        self._due.response_nonce = response.nonce
        if self._variant is SOTW:
            self._version = self._due.version_info = (
                self._version if rejection else response.version_info
            )
        self._wake.set()

    def _request(self, type_url: str, fault: str | None) -> Request:
        detail = {"code": grpc.StatusCode.INTERNAL.value[0], "message": fault} if fault else None
        return self._variant.request(type_url=type_url, error_detail=detail)
