"""Serves the agent's own Envoy from discovery and, when that cannot be reached, from the store."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import grpc

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.xds import scope_copy, type_urls
from meshpass_agent.control_plane.ads_stream import StreamError, open_ads
from meshpass_agent.runtime import metrics
from meshpass_agent.xds_proxy.conversation import parse_request
from meshpass_agent.xds_proxy.offline.archive import Archive
from meshpass_agent.xds_proxy.on_demand.client import LateError, OnDemandClient
from meshpass_agent.xds_proxy.relay import ANSWER_SECONDS, ClientStream, Relay

if TYPE_CHECKING:
    from meshpass_agent.xds_proxy.on_demand.answering import CopyAnswerer

log = get_logger("xds")

_CONNECT_SECONDS = 0.7
# A server that has shaken hands is there. It may be about to refuse, or to send a stricter policy.
_ANSWER_SECONDS = 3
_ESSENTIAL = {type_urls.CLUSTER, type_urls.LISTENER}
_NOT_ENVOYS = {type_urls.NAME_TABLE, scope_copy.TYPE_URL}


class Fallback:
    """Relays Envoy's stream, or answers it from the archive while discovery is unreachable."""

    def __init__(
        self,
        relay: Relay,
        archive: Archive,
        on_demand: OnDemandClient,
        learn_names: Callable[[bytes], None] | None,
        clock: Clock,
    ) -> None:
        self._relay = relay
        self._archive = archive
        self._on_demand = on_demand
        self._fresh_at_start = set(archive.fresh())  # a running Envoy's configuration never expires
        self._was_late = False
        self._learn_names = learn_names
        self._clock = clock
        self._replayed: dict[str, float] = {}  # when each was last confirmed
        self._is_back = False
        self._is_down = False  # discovery has failed Envoy's current stream
        metrics.OFFLINE.read_from(lambda: int(self._age() is not None))
        metrics.STORE_AGE.read_from(self._age)

    def note(self) -> str | None:
        if (age := self._age()) is None:
            return None
        served = f"serving the stored configuration, last confirmed {format_duration(age)} ago"
        return ": ".join(filter(None, [served, self._relay.outage.reason]))

    async def serve(self, client: ClientStream) -> None:
        if client.variant is not self._archive.variant:  # a bootstrap override can do that
            return await self._relay.carry(client)
        on_demand = self._on_demand
        on_demand.follow(client)
        was_late, self._was_late = self._was_late, False
        if was_late and on_demand.can_answer:
            return await self._serve_offline(client)
        try:
            await first_of(
                self._carry(client),
                self._lose_patience(client),
                self._refill_if_lost(client),
                self._read_ahead(client),
                on_demand.watch(client, lambda: self._is_down and not client.connected.is_set()),
                on_demand.drop_idle(client),
            )
        except LateError as error:
            if not (self._is_down and self._relay.outage.reason):
                self._relay.outage.report(error)
            if not client.requests.can_restart:
                # Envoy reconnects at once, and says again all that it holds and waits for.
                self._was_late = True
                await client.context.abort(error.code, error.details)
            await self._serve_offline(client)
        except StreamError as error:
            if error.code is grpc.StatusCode.PERMISSION_DENIED:
                await self._archive.erase()
            if not (error.is_outage and client.requests.can_restart and self._can_help()):
                raise
            self._relay.outage.report(error)
            await self._serve_offline(client)

    async def _carry(self, client: ClientStream) -> None:
        """Keeps an on-demand Envoy's stream open through an outage, or it could ask for nothing."""
        backoff, self._is_down = Backoff(0.02, 2), False
        while True:
            try:
                return await self._relay.carry(client, self._on_demand.recording)
            except StreamError as error:
                is_denied = error.code is grpc.StatusCode.PERMISSION_DENIED
                can_wait = self._on_demand.can_answer and client.requests.can_restart
                if is_denied or not can_wait or (error.is_outage and self._can_help()):
                    raise
                self._relay.outage.report(error)
            self._is_down = True
            client.connected.clear()
            self._on_demand.look_again()
            await asyncio.sleep(backoff.next_delay())

    async def _read_ahead(self, client: ClientStream) -> NoReturn:
        if self._on_demand.can_answer:
            await client.requests.read_ahead()
        await forever()

    def _can_help(self) -> bool:
        fresh, live = self._archive.fresh().keys(), self._archive.ledger.live
        # Without its copy, an on-demand configuration would hold every first call for ever.
        if self._is_on_demand() and not self._on_demand.copy.held.is_complete:
            return False
        return fresh | live >= _ESSENTIAL and bool(fresh - live - _NOT_ENVOYS)

    def _is_on_demand(self) -> bool:
        is_from_store = not self._archive.ledger.live >= _ESSENTIAL
        return self._on_demand.is_on or (self._on_demand.was_on and is_from_store)

    def _age(self) -> float | None:
        stale = [
            when
            for url, when in self._replayed.items()
            if url in _ESSENTIAL - self._archive.ledger.live
        ]
        return max(self._clock.now() - min(stale), 0) if stale else None

    async def _lose_patience(self, client: ClientStream) -> NoReturn:
        is_back, self._is_back = self._is_back, False
        for event, seconds, fault in (
            (client.connected, _CONNECT_SECONDS, "connected"),
            (client.answered, _ANSWER_SECONDS, "answered"),
        ):
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await event.wait()
            if not (event.is_set() or is_back or client.was_refused) and self._can_help():
                address = self._relay.dialer.upstream.address
                raise StreamError(
                    grpc.StatusCode.UNAVAILABLE,
                    f"discovery at {address} has not {fault} in {seconds} s",
                )
        await forever()

    async def _refill_if_lost(self, client: ClientStream) -> None:
        """Ends Envoy's stream when the store needs refilling.

        Only a new stream brings everything again, and this one may last for weeks.
        """
        await client.answered.wait()
        await self._archive.until_worth_refilling()
        log.info("ending Envoy's stream, so that its configuration is stored again")

    async def _serve_offline(self, client: ClientStream) -> None:
        node: asyncio.Future[Any] = asyncio.Future()
        try:
            await first_of(self._replay(client, node), self._until_discovery_is_back(node))
        except StreamError:
            raise
        except MeshpassError as error:
            log.warning("ignoring the stored configuration: %s", error)
            await self._archive.erase()
        # Envoy reconnects at once, says what it holds, and is sent the difference.
        await client.context.abort(grpc.StatusCode.UNAVAILABLE, "leaving the stored configuration")

    async def _replay(self, client: ClientStream, node: asyncio.Future[Any]) -> None:
        from meshpass_agent.xds_proxy.offline.replay import Replay  # most agents never need it

        fresh, replay = self._archive.fresh(), Replay(self._archive)
        if self._learn_names and type_urls.NAME_TABLE not in self._archive.ledger.live:
            for table in (await self._archive.load(type_urls.NAME_TABLE)).values():
                self._learn_names(table)
        answerer, writing = self._copy_answerer(), asyncio.Lock()

        async def write(type_url: str, response: bytes) -> None:
            async with writing:
                await client.context.write(response)
            if type_url == type_urls.LISTENER and not self._replayed:
                self._replayed = fresh
                if note := self.note():
                    log.warning("%s", note)

        async def read() -> None:
            async for payload in client.requests:
                request = parse_request(client.variant, payload)
                if not node.done():
                    node.set_result(request.node)
                if not (answerer and answerer.receive(request)) and (
                    response := await replay.response_to(request)
                ):
                    await write(request.type_url, response)
                    del response

        await first_of(read(), answerer.run(write) if answerer else forever())

    def _copy_answerer(self) -> "CopyAnswerer | None":
        if not self._is_on_demand():
            return None
        from meshpass_agent.xds_proxy.on_demand.answering import CopyAnswerer

        self._on_demand.is_on = True
        metrics.ANSWERS_FROM_COPY.add()
        usable = self._fresh_at_start | self._archive.ledger.live
        return CopyAnswerer(self._on_demand, self._archive, usable)

    async def _until_discovery_is_back(self, node: asyncio.Future[Any]) -> None:
        variant, backoff = self._archive.variant, Backoff(0.25, 2)
        first = variant.request(node=await node, type_url=type_urls.CLUSTER)
        self._on_demand.mark(first.node)  # or discovery would build and send every cluster
        request = first.SerializeToString()
        while True:
            await asyncio.sleep(backoff.next_delay())
            try:
                async with open_ads(self._relay.dialer, variant, ANSWER_SECONDS) as probe:
                    await probe.send(request)
                    await probe.receive()
            except StreamError as error:
                self._relay.outage.report(error)
                if error.is_outage:
                    continue
            self._is_back = True
            return
