"""Spreads streams out again, once a replica has come or come back.

A balancer picks a replica for each new connection, and never moves one. So a replica with more
than its share ends a few streams at a time, and most of them land elsewhere.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import NoReturn

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_istiod.connections.registry import (
    PACE_SECONDS,
    ConnectionRegistry,
    EndableStream,
)
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.replicas.report import CaReport
from meshpass_istiod.replicas.status_store import ReplicaStatusStore, is_recent

log = get_logger("ads")

_TOLERATED_FRACTION, _TOLERATED_STREAMS = 0.2, 2  # of difference from the emptiest replica
_MOST_IN_A_ROUND = 100
_TRIES_PER_REPLICA = 8  # under a fair balancer, all miss the emptiest once in 3,000 times
_FUTILE_ROUNDS = 120


class StreamBalance:
    """Decides how many streams of one kind to move, with no I/O."""

    def __init__(self) -> None:
        self._least = 0
        self._in_vain = 0
        self._rounds_of_rest = 0

    def excess(self, own: int, others: Sequence[int]) -> int:
        least, mean = min(others, default=own), (own + sum(others)) / (len(others) + 1)
        is_even = own - least <= max(_TOLERATED_STREAMS, mean * _TOLERATED_FRACTION)
        if is_even or least != self._least:
            self._in_vain = self._rounds_of_rest = 0
        self._least = least
        if self._in_vain >= _TRIES_PER_REPLICA * (len(others) + 1):
            log.info("the streams that were moved do not reach the emptiest replica; pausing")
            self._in_vain, self._rounds_of_rest = 0, _FUTILE_ROUNDS
        if self._rounds_of_rest:
            self._rounds_of_rest -= 1
            return 0
        count = 0 if is_even else min(max(math.ceil(own - mean), 0), _MOST_IN_A_ROUND)
        self._in_vain += count
        return count


class Spreader:
    """Moves connections away while this replica has more than the others of its revision."""

    def __init__(
        self,
        connections: ConnectionRegistry[EndableStream],
        cluster: Cluster,
        status_store: ReplicaStatusStore,
        may_move: Callable[[], bool],
        clock: Clock,
        *,
        server: str,
        pod_name: str,
        revision: str,
    ) -> None:
        self._connections, self._status_store = connections, status_store
        self._pods, self._namespace = cluster.pods, cluster.own_namespace
        self._may_move, self._clock = may_move, clock
        self._server, self._pod_name, self._revision = server, pod_name, revision
        self._balances: dict[str, StreamBalance] = {}

    async def run(self, seconds: float) -> NoReturn:
        while True:
            await asyncio.sleep(seconds)
            for kind in self._connections.counts():
                others = [item.streams.get(kind, 0) for item in await self._peers()]
                own = self._connections.movable(kind)
                count = self._balances.setdefault(kind, StreamBalance()).excess(len(own), others)
                if count and self._may_move():
                    log.info("moving %d of %d %s streams", count, len(own), kind)
                    await self._connections.move(own[:count], "spread", count * PACE_SECONDS)

    async def _peers(self) -> list[CaReport]:
        try:
            return [
                item for item in await self._status_store.reports() if self._takes_streams(item)
            ]
        except MeshpassError:
            return []  # the status store's own task reports it

    def _takes_streams(self, peer: CaReport) -> bool:
        # In pods, Kubernetes knows of a death long before its report goes stale.
        pod = self._pods.items.get((self._namespace, peer.server.partition("/")[0]))
        is_in_pod = (self._namespace, self._pod_name) in self._pods.items
        is_endpoint = bool(pod and pod.is_ready and not pod.deleted_at) or not is_in_pod
        return (
            is_endpoint
            and peer.is_ready
            and peer.server != self._server
            and peer.revision == self._revision
            and is_recent(peer, self._clock.now())
        )
