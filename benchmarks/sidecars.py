"""Simulated sidecars on delta ADS, each with a TLS connection of its own."""

import asyncio
import random
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from meshpass._internal import rpc
from meshpass._internal.xds.type_urls import (
    CLUSTER,
    ENDPOINTS,
    FILTERS,
    LISTENER,
    ROUTES,
    VIRTUAL_HOST,
)
from meshpass._internal.xds.variants import ADS_SERVICE, DELTA
from meshpass_istiod.xds.generators.authz.slots import SLOTS
from tests.support import xds

ROUTE = "80"
_SLOTS = [slot.name_for(traffic) for traffic, slots in SLOTS.items() for slot in slots]
# What a starting Envoy asks for once it has each type.
_FOLLOWING: dict[str, list[tuple[str, list[str]]]] = {
    ENDPOINTS: [(LISTENER, [])],
    LISTENER: [*((FILTERS, [name]) for name in _SLOTS), (ROUTES, [ROUTE])],
    ROUTES: [(VIRTUAL_HOST, [])],
}
_OPTIONS = [*xds.UNLIMITED, *rpc.FIXED_WINDOW]  # as the agent dials
_RETRY_SECONDS = (0.25, 0.75)  # about as Envoy's
# A real agent and Envoy's time to ACK, from the `acks` suite: seconds, and more for each megabyte.
# Listeners and filters are small there, so they are given the rate of clusters, and virtual hosts
# that of routes.
_ENVOY_SECONDS = {
    CLUSTER: (0.01, 0.59),
    ENDPOINTS: (0.008, 0.24),
    LISTENER: (0.008, 0.59),
    ROUTES: (0.006, 0.11),
    VIRTUAL_HOST: (0.006, 0.11),
    FILTERS: (0.008, 0.59),
}

AckDelay = Callable[[str, int], float]  # the seconds for a response's type URL and size


def envoy_seconds(type_url: str, size: int) -> float:
    fixed, per_megabyte = _ENVOY_SECONDS[type_url]
    return fixed + per_megabyte * size / 1e6


class Sidecar:
    """It asks in Envoy's order, takes as long to ACK, and on a reconnect says what it holds."""

    def __init__(
        self, node: dict[str, object], token: str, on_done: Callable[[], None], *, has_slots: bool
    ) -> None:
        """Only our listeners have filters that come by ECDS."""
        self._types = (CLUSTER, ENDPOINTS, LISTENER, ROUTES, *[FILTERS] * has_slots)
        self.ack_delay: AckDelay = envoy_seconds
        self.bytes_received = self.responses = self.streams = 0
        self.done_at = 0.0
        self._node = node
        self._headers = (("authorization", f"Bearer {token}"),)
        self._on_done = on_done
        self._held: dict[str, dict[str, str]] = {}
        self._awaited: dict[str, bytes] = {}
        self._forgets = False
        self._writing = asyncio.Lock()

    def await_responses(self, awaited: dict[str, bytes] | None = None) -> None:
        """`on_done` is called once each type has brought its text. By default, any of each type."""
        self._awaited = dict(awaited or dict.fromkeys(self._types, b""))
        self.bytes_received = 0

    def forget(self) -> None:
        """Its next stream is as a new Envoy's."""
        self._forgets = True

    def holds(self, type_url: str) -> int:
        return len(self._held.get(type_url, ()))

    async def run(
        self,
        address: str,
        credentials: grpc.ChannelCredentials,
        before_dialling: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        while True:
            if before_dialling:
                await before_dialling()
            async with grpc.aio.secure_channel(address, credentials, _OPTIONS) as channel:
                with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    await self._converse(channel)
            await asyncio.sleep(random.uniform(*_RETRY_SECONDS))

    async def _converse(self, channel: grpc.aio.Channel) -> None:
        method = f"/{ADS_SERVICE}/{DELTA.ads_method}"
        self._call = channel.stream_stream(method, DeltaDiscoveryRequest.SerializeToString)(
            metadata=self._headers
        )
        self.streams += 1
        if self._forgets:
            self._held, self._forgets = {}, False
        self._held.setdefault(CLUSTER, {})
        await self._send(
            DeltaDiscoveryRequest(
                node=self._first_node() if type_url == CLUSTER else None,
                type_url=type_url,
                resource_names_subscribe=self._subscribed(type_url),
                initial_resource_versions=held,
            )
            for type_url, held in self._held.items()
        )
        async for payload in self._call:
            self.bytes_received += len(payload)
            await self._receive(payload)

    def _first_node(self) -> dict[str, object]:
        return self._node

    def _subscribed(self, type_url: str) -> Iterable[str]:
        names = {ENDPOINTS: self._held[type_url], ROUTES: [ROUTE], FILTERS: _SLOTS}
        return names.get(type_url, ())

    async def _send(self, requests: Iterable[DeltaDiscoveryRequest]) -> None:
        async with self._writing:
            for request in requests:
                await self._call.write(request)

    async def _receive(self, payload: bytes) -> None:
        type_url, requests = self._take(payload)
        # As in Envoy, whose main thread applies one response at a time.
        await asyncio.sleep(self.ack_delay(type_url, len(payload)))
        await self._send(requests)

    def _take(self, payload: bytes) -> tuple[str, list[DeltaDiscoveryRequest]]:
        response = DeltaDiscoveryResponse.FromString(payload)
        type_url, held = response.type_url, self._held[response.type_url]
        received = {sys.intern(item.name): sys.intern(item.version) for item in response.resources}
        held |= received
        for name in response.removed_resources:
            held.pop(name, None)
        self.responses += 1
        if type_url in self._awaited and self._awaited[type_url] in payload:
            del self._awaited[type_url]
            if not self._awaited:
                self.done_at = time.monotonic()
                self._on_done()
        ack = DeltaDiscoveryRequest(type_url=type_url, response_nonce=response.nonce)
        return type_url, self._answer(ack, response, received)

    def _answer(
        self, ack: DeltaDiscoveryRequest, response: DeltaDiscoveryResponse, names: Iterable[str]
    ) -> list[DeltaDiscoveryRequest]:
        if ack.type_url == CLUSTER:
            return [ack, *self._assignments_for(names)]
        return [ack, *self._first_requests_after(ack.type_url)]

    def _assignments_for(self, clusters: Iterable[str]) -> list[DeltaDiscoveryRequest]:
        held = self._held.get(ENDPOINTS, {})
        if not (new := [it for it in clusters if it.startswith("outbound|") and it not in held]):
            return []
        self._held[ENDPOINTS] = held | dict.fromkeys(new, "")
        return [DeltaDiscoveryRequest(type_url=ENDPOINTS, resource_names_subscribe=new)]

    def _first_requests_after(self, type_url: str) -> list[DeltaDiscoveryRequest]:
        wanted = [
            (url, names)
            for url, names in _FOLLOWING.get(type_url, ())
            if url in self._types and url not in self._held
        ]
        self._held |= {url: {} for url, _ in wanted}
        return [
            DeltaDiscoveryRequest(type_url=url, resource_names_subscribe=names)
            for url, names in wanted
        ]
