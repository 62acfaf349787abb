import asyncio
from pathlib import Path

import pytest

from meshpass._internal.tasks import first_of
from meshpass_agent.health.checker import HealthChecker
from tests.agent.status.parts import GrpcApplication, plan_of
from tests.support.ports import free_port
from tests.support.waiting import until


async def ready():
    return None


async def first_report(why_unready=ready, **probe):
    plan = plan_of(PROXY_CONFIG={"readinessProbe": {"timeoutSeconds": 10, **probe}})
    checker = HealthChecker(plan, why_unready)
    return await first_of(checker.run(), checker.report.changed_from(None))


async def test_http(world):
    app = world.application(address="127.0.0.2")
    app.routes["/down"] = lambda _: (503, b"secret", {})
    headers = [{"name": "Host", "value": "a.test"}]
    action = {"port": app.port, "host": "127.0.0.2", "httpHeaders": headers}

    assert await first_report(httpGet=action) == ""
    seen = app.requests[0]
    assert (seen["peer"], seen["headers"]["host"]) == ("127.0.0.6", "a.test")
    assert seen["headers"]["user-agent"] == "istio-probe/1.0"
    down = await first_report(httpGet={**action, "path": "/down"})
    assert down == f"127.0.0.2:{app.port} answered 503"


async def test_tcp_and_grpc(world):
    port = world.keep(GrpcApplication()).port

    assert await first_report(tcpSocket={"port": port}) == ""
    assert "refused" in await first_report(tcpSocket={"port": free_port()})
    assert await first_report(grpc={"port": port}) == ""
    assert "NOT_SERVING" in await first_report(grpc={"port": port, "service": "down"})


@pytest.mark.loopback
@pytest.mark.parametrize(
    ("command", "report"),
    [
        (["true"], ""),
        (["sh", "-c", "exit 3"], "sh ended with status 3"),
        (["./absent"], "./absent cannot be run: No such file or directory"),
    ],
)
async def test_exec(command, report):
    assert await first_report(exec={"command": command}) == report


@pytest.mark.loopback
async def test_a_slow_command_is_killed_with_its_children():
    command = ["sh", "-c", "sleep 60 & echo $! > child; wait"]

    report = await first_report(exec={"command": command}, timeoutSeconds=1)

    assert report == "sh did not answer in 1 s"
    program = Path(f"/proc/{int(Path('child').read_text())}/exe")
    until(lambda: not program.exists(), "the child to end")


async def test_thresholds_delays_and_the_sidecars_own_readiness(world):
    probe = {"tcpSocket": {"port": world.application().port}, "timeoutSeconds": 10}
    probe |= {"initialDelaySeconds": 7, "periodSeconds": 100}
    probe |= {"successThreshold": 2, "failureThreshold": 3}
    script = [
        *[(None, None), ("a", None), (None, None), (None, "")],
        *[("a", ""), ("b", ""), (None, ""), ("c", ""), ("d", ""), ("e", "e"), ("f", "e")],
        *[(None, "e"), (None, "")],
    ]
    reasons, waits, reports, done = iter(script), [], [], asyncio.Event()

    async def why_unready():
        return next(reasons)[0]

    class Clock:
        async def sleep(self, seconds):
            waits.append(seconds)
            reports.append(checker.report.value)
            if len(waits) > len(script):
                done.set()
                await asyncio.Future()

    checker = HealthChecker(plan_of(PROXY_CONFIG={"readinessProbe": probe}), why_unready, Clock())
    await first_of(checker.run(), done.wait())

    assert reports == [None, *(report for _, report in script)]
    assert waits == [7, *[pytest.approx(100, abs=10)] * len(script)]
