"""How long a change takes to reach sidecars that are slow to ACK, under each istiod in turn."""

import asyncio
import statistics

from benchmarks.load import fleet_under
from benchmarks.mesh import Mesh, QuickCluster
from benchmarks.report import Row
from benchmarks.sidecars import envoy_seconds
from tests.support import upstream
from tests.support.cluster import ClusterIstiod
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.world import World

SIZE, RUNS = 600, 3
LARGE_BYTES, SLOW_SECONDS = 64 * 1024, 0.5
_SETTLE_SECONDS = 2


def measure(world: World) -> list[Row]:
    mesh = Mesh(QuickCluster(world))
    mesh.grow_to(SIZE)
    kinds = [ClusterIstiod, *([UpstreamClusterIstiod] if upstream.FOLDER else ())]
    istiods = [world.keep(kind(world.new_folder("istiod"), mesh.cluster)) for kind in kinds]
    found = [asyncio.run(_figures(istiod, mesh)) for istiod in istiods]
    routes, moves, reconnects = zip(*found, strict=True)
    return [
        Row(f"a new route, median of {RUNS}", "s", *routes, most_ratio=1),
        Row("an unrelated endpoint move just after one", "s", *moves, most_ratio=1),
        Row("sidecars that had to reconnect", "streams", *reconnects, most=0),
    ]


async def _figures(istiod: ClusterIstiod, mesh: Mesh) -> tuple[float, float, int]:
    async with fleet_under(istiod, mesh, SIZE) as fleet:
        await fleet.join()
        await asyncio.sleep(_SETTLE_SECONDS)
        fleet.ack_after(_slowly)
        routes = [await fleet.add_route(100 + run) for run in range(RUNS)]
        moves = [await fleet.move_behind_a_route(run, 200 + run) for run in range(RUNS)]
        return statistics.median(routes), statistics.median(moves), fleet.reconnects


def _slowly(type_url: str, size: int) -> float:
    return SLOW_SECONDS if size >= LARGE_BYTES else envoy_seconds(type_url, size)
