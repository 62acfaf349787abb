"""As many sidecars as services, with no Sidecar resource, under each istiod in turn."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterator
from pathlib import Path

from benchmarks.load import ADDITIONS, MOVES, Fleet, fleet_under
from benchmarks.mesh import Mesh, QuickCluster
from benchmarks.on_demand_load import OnDemandFleet
from benchmarks.report import Row, print_progress
from benchmarks.usage import cpu_seconds, resident_mb
from tests.support import upstream
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.upstream_cluster import TunedClusterIstiod, UpstreamClusterIstiod
from tests.support.world import World
from tests.upgrade.versions import OLD


class _ReleasedIstiod(ClusterIstiod):
    """The last release, as `make release` installs it."""

    def __init__(self, folder: Path, cluster: Cluster) -> None:
        super().__init__(folder, cluster)
        self.command[0] = OLD.program("meshpass-istiod")


# Ours with discovery on demand on and off, our last release, and then Istio's.
SIDES = {
    "on": (ClusterIstiod, OnDemandFleet),
    "off": (ClusterIstiod, Fleet),
    "release": (_ReleasedIstiod, Fleet),
    "istio": (UpstreamClusterIstiod, Fleet),
    "tuned": (TunedClusterIstiod, Fleet),
}

_MOST_RATIOS = {
    ("on", 1000): {
        "join": 0.1,
        "move to callers": 0.2,
        "addition to callers": 0.1,
        "restart": 0.1,
        "cpu": 0.08,
        "memory": 0.25,
    },
    ("off", 200): {"join": 0.3, "move": 0.6, "addition": 0.5, "restart": 0.35},
    ("off", 1000): {
        "join": 0.25,
        "move": 0.8,
        "addition": 0.4,
        "restart": 0.15,
        "resent": 0.002,
        "cpu": 0.2,
        "memory": 0.35,
    },
}
_MOST = {"disturbed": 0, "copies": 60}
_ROWS = {
    "join": ("all join", "s"),
    "ready": ("  all were ready after", "s"),
    "join cpu": ("  istiod's CPU for that", "s"),
    "join load": ("  the sidecars' own CPU for that", "s"),
    "sent": ("  sent to each", "KB"),
    "copy": ("  of that, its copy", "KB"),
    "move": (f"a move reaches all, median of {MOVES}", "s"),
    "move to callers": (f"a move reaches its callers, median of {MOVES}", "s"),
    "addition": (f"all have a new service, median of {ADDITIONS}", "s"),
    "addition to callers": (f"a new service can be called, median of {ADDITIONS}", "s"),
    "disturbed": ("others whose Envoy was sent either", "sidecars"),
    "copies": ("every copy has the last service", "s"),
    "copy updates": ("  sent to each for its copy since the join", "KB"),
    "cpu": ("istiod's CPU until then", "s"),
    "load": ("the sidecars' own CPU until then", "s"),
    "memory": ("istiod resident", "MB"),
    "policy": ("a policy is added", "s"),
    "restart": ("all current after a restart", "s"),
    "resent": ("  sent again to each", "KB"),
}
_NOT_SHOWN = {
    "on": ("move", "addition"),
    **dict.fromkeys(["off", "release"], ("ready", "move to callers", "addition to callers")),
}


def measure(
    world: World, size: int, namespaces: int = 1, sides: Collection[str] = ("on", "off", "istio")
) -> Iterator[Row]:
    mesh = Mesh(QuickCluster(world), namespaces)
    mesh.grow_to(size)
    found: dict[str, dict[str, float]] = {}
    for side, (istiod_kind, fleet_kind) in SIDES.items():
        if side in sides and (upstream.FOLDER or side not in ("istio", "tuned")):
            istiod = world.keep(istiod_kind(world.new_folder("istiod"), mesh.cluster))
            found[side] = asyncio.run(_run(side, istiod, mesh, fleet_kind))
    for side, not_shown in _NOT_SHOWN.items():
        for name, (what, unit) in _ROWS.items():
            if name in found.get(side, ()) and name not in not_shown:
                figures = (found.get(each, {}).get(name) for each in (side, "istio", "tuned"))
                most_ratio = _MOST_RATIOS.get((side, size), {}).get(name)
                yield Row(f"{side}: {what}", unit, *figures, _MOST.get(name), most_ratio)


async def _run(side: str, istiod: ClusterIstiod, mesh: Mesh, kind: type[Fleet]) -> dict[str, float]:
    found = {}
    async with fleet_under(istiod, mesh, mesh.size, kind) as fleet:
        async for name, value in _figures(fleet):
            found[name], (what, unit) = value, _ROWS[name]
            if name not in _NOT_SHOWN.get(side, ()):
                print_progress(f"{side}: {what}", unit, value)
    return found


async def _figures(fleet: Fleet) -> AsyncIterator[tuple[str, float]]:
    pid, on_demand = fleet.istiod.pid, fleet if isinstance(fleet, OnDemandFleet) else None
    used, own = cpu_seconds(pid), time.process_time()
    yield "join", (joined := await fleet.join())
    yield "sent", await fleet.kilobytes_for_each()
    yield "join cpu", cpu_seconds(pid) - used
    yield "join load", time.process_time() - own
    yield "ready", on_demand.ready_seconds if on_demand else joined
    if on_demand:
        yield "copy", (first_copy := on_demand.copy_kilobytes)
    for name, change in (("move", fleet.move_endpoints), ("addition", fleet.add_services)):
        times = await change()
        yield f"{name} to callers", times.callers
        yield name, times.everyone
    if on_demand:
        yield "disturbed", on_demand.disturbed
        yield "copies", await on_demand.copies_are_current()
        yield "copy updates", on_demand.copy_kilobytes - first_copy
    yield "cpu", cpu_seconds(pid) - used
    yield "load", time.process_time() - own
    yield "memory", resident_mb(pid)
    yield "policy", await fleet.add_policy()
    yield "restart", await fleet.restart()
    yield "resent", await fleet.kilobytes_for_each()
