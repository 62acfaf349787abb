"""How much longer the first call to a service takes when Envoy must fetch its configuration."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.captured_mesh import CapturedMesh
from benchmarks.pod import SETTLE_SECONDS
from benchmarks.report import Row
from tests.support.world import World

SERVICES, CALLED = 1000, 300
_REST_SECONDS = 0.02  # so that a call does not wait behind the ACKs of the one before


def measure(world: World, services: int = SERVICES, called: int = CALLED) -> Iterator[Row]:
    """Beside it runs a sidecar that has everything, and whose first calls also open connections."""
    mesh = CapturedMesh(world, services, called, is_istios=False)
    pods = [mesh.caller(MESHPASS_ON_DEMAND=value) for value in ("true", "false")]
    time.sleep(SETTLE_SECONDS)
    assert [pod.loaded_services() for pod in pods] == [0, services]
    fetching: list[float] = []
    preloaded: list[float] = []
    for service in range(called):
        for pod, milliseconds in zip(pods, (fetching, preloaded), strict=True):
            time.sleep(_REST_SECONDS)
            milliseconds.append(pod.call(service) * 1000)
    usual = statistics.median(preloaded)
    extra = statistics.quantiles([each - usual for each in fetching], n=100, method="inclusive")
    yield Row(f"with everything loaded, median of {called}", "ms", usual)
    yield Row("on demand, extra: median", "ms", extra[49], most=15)
    yield Row("on demand, extra: 99th percentile", "ms", extra[98], most=50)
    yield Row("on demand, extra: the pod's very first", "ms", fetching[0] - usual)
