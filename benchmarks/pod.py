"""One agent and its real Envoy, which calls ten services of a mesh with no Sidecar resource."""

import csv
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.captured_mesh import CallerPod, CapturedMesh, Manifest, idle_service
from benchmarks.report import Row
from tests.support import upstream
from tests.support.world import World

SIZES, CALLED = (100, 1000, 5000), 10
STARTS, WEIGHINGS = 9, 3
SETTLE_SECONDS = 6  # past Envoy's first flush of its statistics
TABLE = Path("diagrams/pod-memory.csv")  # 'make diagrams' plots it

_BUDGETS = {1000: {"resident": 0.72, "start": 0.7}, 5000: {"resident": 0.3, "start": 0.2}}
_MOST_GROWTH = 1.1
_ROWS = {
    "start": ("  start to ready", "s"),
    "resident": ("  agent and Envoy resident", "MB"),
    "envoy": ("    of that, Envoy", "MB"),
    "anonymous": ("    of that, shared with no other pod", "MB"),
    "peak": ("  the sum of their peaks", "MB"),
    "cpu": ("  their CPU until then", "s"),
    "disk": ("  the agent's store on disk", "MB"),
    "series": ("  Envoy's series", "lines"),
}

Figures = dict[str, float]


def idle_services() -> list[Manifest]:
    return [idle_service(number) for number in range(1000)]


def measure(
    world: World, sizes: tuple[int, ...] = SIZES, starts: int = STARTS, weighings: int = WEIGHINGS
) -> Iterator[Row]:
    resident: dict[int, list[float]] = {}
    for size in sizes:
        own = World(world.folder / str(size))
        with own.cleanup:
            sides = _medians(own, size, starts, weighings)
        resident[size] = [side["resident"] for side in sides]
        yield Row(f"{size:,} services: loaded", "services", *(side["loaded"] for side in sides))
        for name, title in _ROWS.items():
            most = _BUDGETS.get(size, {}).get(name)
            yield Row(*title, *(side[name] for side in sides), most_ratio=most)
    growth = (last / first for first, last in zip(resident[sizes[0]], resident[size], strict=True))
    yield Row(f"resident at {size:,} over {sizes[0]:,}", "times", *growth, most=_MOST_GROWTH)
    if sizes == SIZES and upstream.FOLDER:
        with TABLE.open("w") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["services", "Meshpass", "Istio"])
            table.writerows([size, *map(round, sides)] for size, sides in resident.items())


def _medians(world: World, size: int, starts: int, weighings: int) -> list[Figures]:
    """Returns our figures, and then Istio's if it is there."""
    pods = []
    for is_istios in (False, True) if upstream.FOLDER else (False,):
        pods.append(CapturedMesh(world, size, CALLED, is_istios=is_istios).caller())
        pods[-1].stop()
    runs: dict[CallerPod, dict[str, list[float]]] = {pod: defaultdict(list) for pod in pods}
    for turn in range(starts):
        for pod, found in runs.items():  # in turns, so that a noisy moment costs both alike
            found["start"].append(pod.start_afresh())
            if turn < weighings:
                for name, value in _weigh(pod).items():
                    found[name].append(value)
            pod.stop()
    if upstream.FOLDER:  # now and then its istiod starts with none of its files' services
        assert min(runs[pods[1]]["loaded"]) == size
    return [
        {name: statistics.median(values) for name, values in found.items()}
        for found in runs.values()
    ]


def _weigh(pod: CallerPod) -> Figures:
    for service in range(CALLED):
        pod.call(service)
    time.sleep(SETTLE_SECONDS)
    return pod.usage() | {"loaded": pod.loaded_services()}
