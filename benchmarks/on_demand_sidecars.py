"""Simulated sidecars that fetch each service at its first call, and keep a copy of the rest."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse
from google.protobuf.struct_pb2 import Struct

from benchmarks.sidecars import ROUTE, Sidecar
from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.on_demand.names import MARKER, METADATA
from meshpass._internal.xds.type_urls import (
    CLUSTER,
    ENDPOINTS,
    VIRTUAL_HOST,
)
from meshpass._proto.scope_copy_pb2 import ScopeCopy

_COPY_TYPE = scope_copy.TYPE_URL.encode()
_SOCKET = "/etc/istio/proxy/.envoy/OUT"


class OnDemandSidecar(Sidecar):
    """Once it is ready, its application calls the `hosts`, each after the one before has answered.

    It sends what the agent and Envoy send together. The copy is tracked by the agent's own code.
    """

    def __init__(
        self, node: dict[str, object], token: str, on_done: Callable[[], None], hosts: Sequence[str]
    ) -> None:
        super().__init__(node, token, on_done, has_slots=True)
        self._types = (*self._types, VIRTUAL_HOST)
        self._copy = scope_copy.HeldCopy()
        self.copy_bytes = 0
        self.ready_at = self.copied_at = 0.0
        self._uncalled = [f"{ROUTE}/{host}" for host in reversed(hosts)]
        self._has_started = False
        self._asked: list[str] = []
        self._unanswered: str | None = None
        self._cluster_acks: list[DeltaDiscoveryRequest] = []  # held until the clusters are warm
        self._awaited_in_copy, self._has_awaited_shard = b"", False

    async def call(self, host: str) -> None:
        self._uncalled.append(f"{ROUTE}/{host}")
        await self._send(self._next_call())

    def await_in_copy(self, text: bytes) -> None:
        """`copied_at` is set once a whole copy has that text."""
        self._awaited_in_copy, self._has_awaited_shard, self.copied_at = text, False, 0.0

    async def _converse(self, channel: grpc.aio.Channel) -> None:
        self._cluster_acks = []
        await super()._converse(channel)

    def _first_node(self) -> dict[str, object]:
        metadata = Struct()
        metadata.CopyFrom(self._node["metadata"])
        metadata.update({METADATA: _SOCKET, **self._copy.metadata()})
        return self._node | {"metadata": metadata}

    def _subscribed(self, type_url: str) -> Iterable[str]:
        return ["*", *self._asked] if type_url == VIRTUAL_HOST else super()._subscribed(type_url)

    async def _receive(self, payload: bytes) -> None:
        if _COPY_TYPE in payload:
            self._take_copy(payload)  # the agent does so, and it is never acknowledged
        else:
            await super()._receive(payload)
        if not self.ready_at and self._has_started and self._copy.is_complete:
            self.ready_at = time.monotonic()
        if requests := self._next_call():
            await self._send(requests)

    def _take_copy(self, payload: bytes) -> None:
        self._copy.take(payload)
        self.copy_bytes += len(payload)
        if self._awaited_in_copy and not self.copied_at:
            has_text, is_last = _look_into(payload, self._awaited_in_copy)
            self._has_awaited_shard |= has_text
            if self._has_awaited_shard and is_last:
                self.copied_at = time.monotonic()

    def _next_call(self) -> list[DeltaDiscoveryRequest]:
        if self._unanswered or not (self.ready_at and self._uncalled):
            return []
        self._unanswered = name = self._uncalled.pop()
        self._asked.append(name)
        return [DeltaDiscoveryRequest(type_url=VIRTUAL_HOST, resource_names_subscribe=[name])]

    def _answer(
        self, ack: DeltaDiscoveryRequest, response: DeltaDiscoveryResponse, names: Iterable[str]
    ) -> list[DeltaDiscoveryRequest]:
        type_url = ack.type_url
        if type_url == CLUSTER:
            assert MARKER in self._held[CLUSTER], "istiod does not serve this sidecar on demand"
            if subscribing := self._assignments_for(names):
                self._cluster_acks.append(ack)
                return subscribing
            return [ack, *self._first_requests_after(ENDPOINTS)]
        acks = [ack]
        if type_url == ENDPOINTS:
            acks, self._cluster_acks = [*self._cluster_acks, ack], []
        elif type_url == VIRTUAL_HOST:
            self._has_started = True
            if any(self._unanswered in item.aliases for item in response.resources):
                self._unanswered = None
        return [*acks, *self._first_requests_after(type_url)]


@lru_cache(256)
def _look_into(payload: bytes, text: bytes) -> tuple[bool, bool]:
    """Says whether a response's shards have the text, and whether it completes a copy."""
    response = ScopeCopy.FromString(payload)
    entries = (entry for shard in response.shards for entry in scope_copy.unpack(shard.entries))
    return any(text in entry.body for entry in entries), response.HasField("manifest")
