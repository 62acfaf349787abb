"""The agent alone, with an ECDSA key. A process that only sleeps stands in for Envoy."""

import statistics
import time

from benchmarks.report import Row
from benchmarks.usage import cpu_seconds, resident_mb
from meshpass_agent.net.sockets import is_live
from tests.support import upstream
from tests.support.programs import Agent, save
from tests.support.world import World

STARTS = 11
SETTLE_SECONDS, IDLE_SECONDS = 5, 30


def measure(world: World) -> list[Row]:
    istiod = world.istiod().start().ready()
    save(no_envoy := world.folder / "no-envoy", "#!/bin/sh\nexec sleep 600\n")
    no_envoy.chmod(0o755)
    agents = []
    for kind in (Agent, upstream.UpstreamAgent) if upstream.FOLDER else (Agent,):
        agent = world.keep(kind(world.new_folder("agent"), istiod, envoy=True))
        agent.proxy_config |= {"binaryPath": str(no_envoy), "terminationDrainDuration": "0.001s"}
        agents.append(agent)

    # In turns, so that a noisy moment costs both alike.
    starts = [[_seconds_to_first_secret(agent) for agent in agents] for _ in range(STARTS)]
    time.sleep(SETTLE_SECONDS)
    before = [cpu_seconds(agent.pid) for agent in agents]
    time.sleep(IDLE_SECONDS)
    idle = [
        (cpu_seconds(agent.pid) - used) / IDLE_SECONDS * 1000
        for agent, used in zip(agents, before, strict=True)
    ]
    resident = [resident_mb(agent.pid) for agent in agents]
    for agent in agents:
        agent.metrics()
    return [
        Row("resident", "MB", *resident, most=60, most_ratio=2),
        Row(
            "resident after a scrape",
            "MB",
            *(resident_mb(a.pid) for a in agents),
            most=60,
            most_ratio=2,
        ),
        Row(
            "start to first secret",
            "s",
            *map(statistics.median, zip(*starts, strict=True)),
            most_ratio=8,
        ),
        Row("idle", "millicores", *idle, most=2),
    ]


def _seconds_to_first_secret(agent: Agent) -> float:
    agent.close()
    started = time.monotonic()
    agent.start()
    while not is_live(agent.socket):
        if not agent.is_running:
            raise SystemExit(agent.log)
        time.sleep(0.002)
    agent.sds("default").wait_for("default")
    return time.monotonic() - started
