"""How istiod's times and memory grow with the proxies, and with the services.

The sidecars load everything, as they do with discovery on demand switched off.
"""

import asyncio
import csv
import math
from pathlib import Path

from benchmarks.load import fleet_under
from benchmarks.mesh import Mesh, QuickCluster
from benchmarks.report import Row
from benchmarks.usage import cpu_seconds, resident_mb
from tests.support.cluster import ClusterIstiod
from tests.support.world import World

NAMESPACES = 50
PROXIES, SERVICES = (100, 300, 1000), (500, 1500, 5000)
TABLE = Path("diagrams/scale.csv")  # 'make diagrams' plots it
_FIGURES = ("join", "move", "addition", "route", "restart", "cpu", "memory")  # in s, then MB

Point = tuple[str, int, int]  # its kind of mesh, proxies and services


def measure(world: World) -> list[Row]:
    mesh = Mesh(QuickCluster(world), NAMESPACES)
    # Each sidecar belongs to a service, so there are as many services as the most proxies.
    by_proxies = [(proxies, PROXIES[-1]) for proxies in PROXIES]
    by_services = [(PROXIES[0], services) for services in SERVICES]
    found: dict[Point, dict[str, float]] = {}
    for proxies, services in sorted({*by_proxies, *by_services}, key=lambda size: size[::-1]):
        mesh.grow_to(services)
        for kind in ("open", "scoped"):
            istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), mesh.cluster))
            found[kind, proxies, services] = asyncio.run(_figures(istiod, mesh, proxies, kind))
    with TABLE.open("w") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["mesh", "proxies", "services", *_FIGURES])
        for point, figures in sorted(found.items()):
            table.writerow([*point, *(f"{figures.get(name, math.nan):.4g}" for name in _FIGURES)])
    return [
        Row(f"{kind}, ten times the {axis}: {name}", "times", last / first, most=10)
        for axis, sizes in (("proxies", by_proxies), ("services", by_services))
        for kind in ("open", "scoped")
        for name, first in found[kind, *sizes[0]].items()
        for last in [found[kind, *sizes[-1]][name]]
    ]


async def _figures(istiod: ClusterIstiod, mesh: Mesh, proxies: int, kind: str) -> dict[str, float]:
    if kind == "scoped":
        mesh.add_rules()
    async with fleet_under(istiod, mesh, proxies) as fleet:
        used = cpu_seconds(istiod.pid)
        figures = {
            "join": await fleet.join(),
            "move": (await fleet.move_endpoints()).everyone,
            "addition": (await fleet.add_services()).everyone,
            **({"route": await fleet.change_routes()} if kind == "scoped" else {}),
            "cpu": cpu_seconds(istiod.pid) - used,
            "memory": resident_mb(istiod.pid),
            "restart": await fleet.restart(),
        }
    mesh.remove_rules()
    return figures
