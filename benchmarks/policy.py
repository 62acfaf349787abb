"""How soon a policy, a revocation and a new root reach two Envoys with an open connection."""

import http.client
import statistics
import time
from contextlib import closing

from benchmarks.report import Row
from tests.support import manifests
from tests.support.pki import WEB
from tests.support.programs import run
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

        def seconds_for(*command: str) -> float:
            started = time.monotonic()
            run("meshpass", "ca", *command, "--state-dir", istiod.state).check_returncode()
            return time.monotonic() - started

        times = [seconds_to_deny(f"/{number}") for number in range(CHANGES)]
        rotation = seconds_for("rotate", "--wait")
        assert status("/") == 200
        started = time.monotonic()
        seconds_for("revoke", "--identity", WEB)
        until(lambda: status("/") == 403)
        revocation = time.monotonic() - started
    return [
        Row(f"a save to a refusal, median of {CHANGES}", "s", statistics.median(times)),
        Row("the worst of them", "s", max(times), most=1),
        Row("'ca revoke' to a refusal", "s", revocation, most=5),
        Row("'ca rotate --wait'", "s", rotation, most=30),
    ]
