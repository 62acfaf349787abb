"""From a policy's save to the first refusal on a connection that is open, through two Envoys."""

import http.client
import statistics
import time
from contextlib import closing

from benchmarks.report import Row
from tests.support import manifests
from tests.support.waiting import until
from tests.support.world import Pair, World

SERVICES, CHANGES = 1000, 20


def measure(world: World) -> list[Row]:
    istiod = world.istiod().start().ready()
    pair = Pair(world, istiod)
    istiod.apply(*(manifests.service(f"s{n}", pair.egress) for n in range(SERVICES)), name="s.yaml")
    pair.start()
    with closing(http.client.HTTPConnection("127.0.0.1", pair.egress)) as connection:

        def status(path: str) -> int:
            connection.request("GET", path, headers={"host": "api.shop.mesh"})
            reply = connection.getresponse()
            reply.read()
            return reply.status

        def seconds_to_deny(path: str) -> float:
            assert status(path) == 200
            rules = [{"to": [{"operation": {"paths": [path]}}]}]
            started = time.monotonic()
            istiod.apply(
                manifests.manifest("AuthorizationPolicy", "deny", action="DENY", rules=rules),
                name="policy.yaml",
            )
            until(lambda: status(path) == 403)
            return time.monotonic() - started

        times = [seconds_to_deny(f"/{number}") for number in range(CHANGES)]
    return [
        Row(f"a save to a refusal, median of {CHANGES}", "s", statistics.median(times)),
        Row("the worst of them", "s", max(times), most=1),
    ]
