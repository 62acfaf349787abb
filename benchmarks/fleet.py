"""As many sidecars as services, with no Sidecar resource, under each istiod in turn."""

import asyncio
import time

from benchmarks.load import ADDITIONS, MOVES, fleet_under
from benchmarks.mesh import Mesh
from benchmarks.report import Row
from benchmarks.storm import csrs_in_a_storm
from benchmarks.usage import cpu_seconds, resident_mb
from tests.support import upstream
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.upstream_cluster import TunedClusterIstiod, UpstreamClusterIstiod
from tests.support.world import World

_BUDGETS = {
    200: {"join": 0.3, "move": 0.6, "addition": 0.5, "restart": 0.35},
    1000: {
        "join": 0.25,
        "move": 0.8,
        "addition": 0.4,
        "restart": 0.15,
        "resent": 0.002,
        "cpu": 0.2,
        "memory": 0.35,
    },
}
_ROWS = {
    "join": ("all join", "s"),
    "move": (f"an endpoint moves, median of {MOVES}", "s"),
    "addition": (f"a service is added, median of {ADDITIONS}", "s"),
    "policy": ("a policy is added", "s"),
    "restart": ("all current after a restart", "s"),
    "resent": ("sent again to each after that", "KB"),
    "cpu": ("istiod's CPU, before the policy", "s"),
    "load": ("the sidecars' own CPU, meanwhile", "s"),
    "memory": ("istiod resident", "MB"),
}


def measure(world: World, size: int) -> list[Row]:
    mesh = Mesh(Cluster(world))
    mesh.grow_to(size)
    kinds = [
        ClusterIstiod,
        *([UpstreamClusterIstiod, TunedClusterIstiod] if upstream.FOLDER else ()),
    ]
    istiods = [world.keep(kind(world.new_folder("istiod"), mesh.cluster)) for kind in kinds]
    storm = asyncio.run(csrs_in_a_storm(istiods[0], mesh))
    found = [asyncio.run(_figures(istiod, mesh)) for istiod in istiods]
    rows = [
        Row(*title, *(figures[name] for figures in found), most_ratio=_BUDGETS[size].get(name))
        for name, title in _ROWS.items()
    ]
    return rows + storm


async def _figures(istiod: ClusterIstiod, mesh: Mesh) -> dict[str, float]:
    async with fleet_under(istiod, mesh, mesh.size) as fleet:
        used, own = cpu_seconds(istiod.pid), time.process_time()
        return {
            "join": await fleet.join(),
            "move": await fleet.move_endpoints(),
            "addition": await fleet.add_services(),
            "cpu": cpu_seconds(istiod.pid) - used,
            "load": time.process_time() - own,
            "memory": resident_mb(istiod.pid),
            "policy": await fleet.add_policy(),
            "restart": await fleet.restart(),
            "resent": await fleet.kilobytes_for_each(),
        }
