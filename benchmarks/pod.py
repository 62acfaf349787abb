"""One agent and its real Envoy, with 1,000 services and no Sidecar resource.

Each side has its own istiod. Nothing is captured, so no request is sent.
"""

import shutil
import statistics
import time
from pathlib import Path

from benchmarks.report import Row
from benchmarks.usage import resident_mb
from tests.support import manifests, upstream
from tests.support.namespaces import Network
from tests.support.programs import Agent, Istiod
from tests.support.world import World

SERVICES, ENDPOINTS_EACH = 1000, 3
STARTS, WEIGHINGS = 31, 5
SETTLE_SECONDS = 6  # past Envoy's first flush of its statistics


def measure(world: World) -> list[Row]:
    # Both Envoys want the ports of capture, so each has a network namespace.
    network = world.keep(Network())
    sides = [(Istiod, Agent)]
    if upstream.FOLDER:
        sides.append((upstream.UpstreamIstiod, upstream.UpstreamAgent))
    pods = [_Pod(world, network, *kinds) for kinds in sides]
    # In turns, so that a noisy moment costs both alike.
    runs = [[pod.run(weigh=turn < WEIGHINGS) for pod in pods] for turn in range(STARTS)]

    def medians(figure: str) -> list[float]:
        sides = zip(*runs, strict=True)
        return [statistics.median(run[figure] for run in side if figure in run) for side in sides]

    return [
        Row(f"start to ready, median of {STARTS}", "s", *medians("start"), most_ratio=1),
        Row("agent and Envoy resident", "MB", *medians("both"), most_ratio=1),
        Row("of that, Envoy", "MB", *medians("envoy")),
        Row("of that, shared with no other pod", "MB", *medians("anonymous")),
        Row("Envoy's series", "lines", *medians("series")),
    ]


class _Pod:
    def __init__(self, world: World, network: Network, istiod_kind: type, agent_kind: type) -> None:
        self._pod = pod = network.pod(ipv6=False)
        istiod = world.keep(pod.call(istiod_kind, world.new_folder("istiod")))
        istiod.apply(*idle_services())
        istiod.command[:0] = pod.prefix()
        pod.call(istiod.start().ready)
        self._agent = world.keep(agent_kind(world.new_folder("agent"), istiod, envoy=True))
        self._agent.command[:0] = pod.prefix()
        self._agent.proxy_config["concurrency"] = 2
        self._agent.variables |= {
            "ISTIO_META_INTERCEPTION_MODE": "REDIRECT",
            "INSTANCE_IP": pod.ipv4,
        }

    def run(self, *, weigh: bool) -> dict[str, float]:
        return self._pod.call(self._run, weigh)

    def _run(self, weigh: bool) -> dict[str, float]:
        agent = self._agent
        shutil.rmtree(agent.store, ignore_errors=True)  # a new pod has none
        started = time.monotonic()
        agent.start().until(lambda: agent.readiness().status == 200, within=90)
        figures = {"start": time.monotonic() - started, **(self._weigh() if weigh else {})}
        agent.stop()
        return figures

    def _weigh(self) -> dict[str, float]:
        agent = self._agent
        time.sleep(SETTLE_SECONDS)
        series = sum(name.startswith("envoy_") for name in agent.metrics())
        children = Path(f"/proc/{agent.pid}/task").glob("*/children")
        (envoy,) = (int(pid) for path in children for pid in path.read_text().split())
        figures = {
            "envoy": resident_mb(envoy),
            "both": resident_mb(envoy) + resident_mb(agent.pid),
            "anonymous": resident_mb(envoy, "RssAnon") + resident_mb(agent.pid, "RssAnon"),
            "series": series,
        }
        assert agent.admin("/clusters").text.count("::cx_total::") >= SERVICES * ENDPOINTS_EACH
        return figures


def idle_services() -> list[dict[str, object]]:
    return [_service(number) for number in range(SERVICES)]


def _service(number: int) -> dict[str, object]:
    network, name = f"{number // 256}.{number % 256}", f"s{number}"
    labels = {"app": name, "security.istio.io/tlsMode": "istio"}
    endpoints = [
        {"address": f"10.{128 + replica}.{network}", "labels": labels, "serviceAccount": name}
        for replica in range(ENDPOINTS_EACH)
    ]
    entry = manifests.service(name, 80, addresses=[f"10.96.{network}"], endpoints=endpoints)
    del entry["spec"]["workloadSelector"]
    return entry
