"""Whether either daemon's memory grows as certificates rotate and the configuration changes."""

import sys
import time
from collections.abc import Callable
from itertools import count

from benchmarks.mesh import Mesh
from benchmarks.report import Row
from benchmarks.usage import resident_mb
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.namespaces import Network
from tests.support.programs import ALWAYS_RENEWING, Agent
from tests.support.world import World

WARM_UP, EVENTS, SERVICES = 2000, 10_000, 100
_MOST_GROWTH_MB, _SETTLE_SECONDS, _BETWEEN_READINGS = 2, 5, 2000
# The agent renews twice a second at most, and 10,000 times would take an hour and a half.
_HURRIED_AGENT = """
from meshpass_agent.identity import schedule
from meshpass_agent.app.main import main
schedule.SHORTEST_WAIT = 0.005
main()
"""


def measure(world: World) -> list[Row]:
    """One real agent and Envoy, under an istiod on a real API server."""
    pod = world.keep(Network()).pod(ipv6=False)
    mesh = Mesh(Cluster(world, inside=pod))
    mesh.grow_to(SERVICES)
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), mesh.cluster))
    istiod.command[:0] = pod.prefix()
    pod.call(istiod.start().ready)

    def agent(*program: str, **variables: object) -> Agent:
        made = world.agent(istiod, account="s0", envoy=True, OUTPUT_CERTS="certs", **variables)
        made.variables["ISTIO_META_INTERCEPTION_MODE"] = "REDIRECT"
        made.command[:1] = [*pod.prefix(), *(program or made.command[:1])]
        return pod.call(made.start().ready)

    hurried = agent(sys.executable, "-c", _HURRIED_AGENT, **ALWAYS_RENEWING)
    rows = _growth("rotations", istiod, hurried, lambda total: pod.call(_rotate, hurried, total))
    hurried.stop()
    changes = _Changes(mesh, steady := agent(MESHPASS_ON_DEMAND="false"))  # it must get each one
    return rows + _growth("changes", istiod, steady, lambda total: pod.call(changes.make, total))


def _growth(
    what: str, istiod: ClusterIstiod, agent: Agent, go_on_to: Callable[[int], None]
) -> list[Row]:
    """A leak must not hide behind pages of code that the kernel drops, or a late return of the
    start's memory. So this counts anonymous memory, from its lowest reading.
    """
    sizes = []
    for total in range(WARM_UP, WARM_UP + EVENTS + 1, _BETWEEN_READINGS):
        go_on_to(total)
        time.sleep(_SETTLE_SECONDS)
        sizes.append([resident_mb(daemon.pid, "RssAnon") for daemon in (istiod, agent)])
    return [
        row
        for name, *earlier, last in zip(("istiod", "the agent"), *sizes, strict=True)
        for row in (
            Row(f"{name}, after {WARM_UP:,} {what}", "MB", earlier[0]),
            Row(f"after {EVENTS:,} more", "MB", last),
            Row("over its lowest reading", "MB", last - min(earlier), most=_MOST_GROWTH_MB),
        )
    ]


def _rotate(agent: Agent, total: int) -> None:
    while agent.log.count("got a certificate") < total:
        assert agent.is_running, agent.log[-2000:]
        time.sleep(0.5)


class _Changes:
    """A service and its rules come and go, under a new name each time."""

    def __init__(self, mesh: Mesh, agent: Agent) -> None:
        self._mesh, self._agent = mesh, agent
        self._numbers, self._made = count(mesh.size), 0

    def make(self, total: int) -> None:
        mesh = self._mesh
        while self._made < total:
            service = next(self._numbers)
            policy = mesh.policy(service)
            policy["spec"]["selector"] = {}  # so that it reaches the agent's Envoy
            rules = [mesh.subsets(service), mesh.routes(service), policy]
            mesh.add_service(service)
            for rule in rules:
                mesh.create(rule)
            mesh.set_endpoints(service, (0, 1))
            self._await(f"|v1|{mesh.host(service)}", is_there=True)
            for rule in rules:
                mesh.cluster.delete(rule)
            mesh.remove_service(service)
            self._await(mesh.host(service), is_there=False)
            self._made += 5 + 2 * len(rules)

    def _await(self, cluster: str, *, is_there: bool) -> None:
        self._agent.until(lambda: (cluster in self._agent.admin("/clusters").text) is is_there)
