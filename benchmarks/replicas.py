"""Three istiods with the chart's flags behind a balancer, as one dies, comes back and drains."""

import asyncio
import signal
import time
from collections.abc import Callable
from typing import Any

import grpc

from benchmarks.mesh import Mesh
from benchmarks.report import Row
from benchmarks.sidecars import Sidecar
from meshpass_istiod.kube import kinds
from tests.support.balancer import Balancer
from tests.support.cluster import Cluster, ClusterIstiod, core
from tests.support.world import World

SIZE = 300
_HOME = "istio-system"
_FLAGS = ("--shutdownDuration=20s", "--keepaliveMaxServerConnectionAge=30m")
_PROBE_SECONDS, _PATIENCE_SECONDS = 2, 600


def measure(world: World) -> list[Row]:
    mesh = Mesh(Cluster(world))
    mesh.grow_to(SIZE)
    replicas = [
        world.keep(
            ClusterIstiod(world.new_folder("istiod"), mesh.cluster, *_FLAGS, POD_NAME=f"istiod-{n}")
        )
        for n in range(3)
    ]
    for replica in replicas:
        _start(replica)
    return asyncio.run(_Run(mesh, world.keep(Balancer(replicas, _PROBE_SECONDS))).figures())


def _start(replica: ClusterIstiod) -> None:
    name = replica.start().ready().variables["POD_NAME"]
    replica.cluster.create_pod(_HOME, name, "istiod", f"10.1.0.1{name[-1]}")


def _sum_of(prefix: str, replica: ClusterIstiod) -> float:
    return float(sum(value for name, value in replica.metrics().items() if name.startswith(prefix)))


async def _seconds_until(is_so: Callable[[], object], since: float) -> float:
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while not await asyncio.to_thread(is_so):
            await asyncio.sleep(0.1)
    return time.monotonic() - since


class _Run:
    def __init__(self, mesh: Mesh, balancer: Balancer) -> None:
        self._cluster, self._balancer = mesh.cluster, balancer
        self._sidecars = [
            Sidecar(mesh.node(n), mesh.token(n), lambda: None, has_slots=True) for n in range(SIZE)
        ]

    async def figures(self) -> list[Row]:
        address, roots = self._balancer.address, self._balancer.root_pem
        credentials = grpc.ssl_channel_credentials(roots)
        tasks = [asyncio.create_task(item.run(address, credentials)) for item in self._sidecars]
        await _seconds_until(self._is_even, 0)
        await asyncio.sleep(10)  # for the first configuration
        leader = self._leader()
        rows = [*await self._kill(leader), *await self._bring_back(leader), *await self._drain()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        return rows

    async def _kill(self, leader: ClusterIstiod) -> list[Row]:
        since = time.monotonic()
        leader.kill()
        self._cluster.delete(core("Pod", leader.variables["POD_NAME"], _HOME))
        back = await _seconds_until(lambda: sum(self._counts()) == SIZE, since)
        passed = await _seconds_until(lambda: self._leader() not in (None, leader), since)
        return [Row("SIGKILL: all reconnect", "s", back), Row("the Lease passes", "s", passed)]

    async def _bring_back(self, replica: ClusterIstiod) -> list[Row]:
        await asyncio.to_thread(_start, replica)
        since, before = time.monotonic(), self._moves()
        for sidecar in self._sidecars:
            sidecar.await_responses()
        half = await _seconds_until(lambda: min(self._counts()) >= SIZE / 6, since)
        even = await _seconds_until(self._is_even, since)
        moves, resent = self._moves() - before, sum(it.bytes_received for it in self._sidecars)
        return [
            Row("it is back: has half its share", "s", half),
            Row("all are within a fifth of a share", "s", even),
            Row("moves that this took", "streams", moves),
            Row("sent for each move", "KB", resent / moves / 1000),
        ]

    async def _drain(self) -> list[Row]:
        leader, since = self._leader(), time.monotonic()
        leader.send_signal(signal.SIGTERM)
        passed = await _seconds_until(lambda: self._leader() not in (None, leader), since)
        gone = await _seconds_until(lambda: not leader.is_running, since)
        assert sum(self._counts()) == SIZE
        return [Row("SIGTERM: the Lease passes", "s", passed), Row("it has exited", "s", gone)]

    def _live(self) -> list[ClusterIstiod]:
        return [item for item in self._balancer.replicas if item.is_running]

    def _counts(self) -> list[float]:
        return [_sum_of("pilot_xds{", item) for item in self._live()]

    def _moves(self) -> float:
        return sum(_sum_of('meshpass_xds_moved_streams{reason="spread"', it) for it in self._live())

    def _is_even(self) -> bool:
        counts = self._counts()
        return sum(counts) == SIZE and max(counts) - min(counts) <= SIZE / len(counts) / 5

    def _leader(self) -> Any:
        lease = self._cluster.get(kinds.LEASES.path(_HOME, "meshpass-istio-ca-root-cert"))
        holder = lease["spec"].get("holderIdentity", "")
        return next((it for it in self._balancer.replicas if holder.endswith(it.address)), None)
