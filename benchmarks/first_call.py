"""How much longer the first call to a service takes when Envoy must fetch its configuration."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.captured_mesh import CallerPod, CapturedMesh
from benchmarks.pod import CALLED as CALLED_EACH
from benchmarks.pod import SETTLE_SECONDS
from benchmarks.report import Row
from tests.support.world import World

SERVICES, CALLED = 1000, 300
_REST_SECONDS = 0.02  # so that a call does not wait behind the ACKs of the one before


def measure(world: World, services: int = SERVICES, called: int = CALLED) -> Iterator[Row]:
    """A sidecar that has everything gives the usual time, as its first calls also connect."""
    mesh = CapturedMesh(world, services, called, is_istios=False)
    pod, preloaded = (mesh.caller(MESHPASS_ON_DEMAND=value) for value in ("true", "false"))
    time.sleep(SETTLE_SECONDS)
    assert (pod.loaded_services(), preloaded.loaded_services()) == (0, services)
    usual = statistics.median(_first_calls(preloaded, range(called)))
    yield Row(f"with everything loaded, median of {called}", "ms", usual)
    of_one_pod = _first_calls(pod, range(called))
    of_many_pods: list[float] = []
    for first in range(0, called // 2, CALLED_EACH):
        pod.stop()
        pod.start_afresh()
        of_many_pods += _first_calls(pod, range(first, first + CALLED_EACH))
    for title, times, budgets in (
        (f"pods that call {CALLED_EACH}", of_many_pods, (15, 50)),
        (f"one pod that calls {called}", of_one_pod, (None, None)),
    ):
        extra = statistics.quantiles([each - usual for each in times], n=100, method="inclusive")
        yield Row(f"{title}, extra: median", "ms", extra[49], most=budgets[0])
        yield Row(f"{title}, extra: 99th percentile", "ms", extra[98], most=budgets[1])


def _first_calls(pod: CallerPod, services: range) -> list[float]:
    milliseconds = []
    for service in services:
        time.sleep(_REST_SECONDS)
        milliseconds.append(pod.call(service) * 1000)
    return milliseconds
