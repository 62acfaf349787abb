"""How long the agent takes over what it promises to do in a given time. Each is the worst case."""

import signal
import time
from collections.abc import Callable

from benchmarks.report import Row
from benchmarks.usage import resident_mb
from meshpass._internal.xds.type_urls import CLUSTER, ROUTES
from tests.support import manifests, pki, xds
from tests.support.mounts import as_kubelet
from tests.support.offline import restart, stored
from tests.support.waiting import until
from tests.support.world import Pair, World

SERVICES, RESTARTS, SWAPS = 1000, 5, 100


def measure(world: World) -> list[Row]:
    return [*_restarts(world), _swaps(world), _failover(world)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _restarts(world: World) -> list[Row]:
    istiod = world.istiod().start().ready()
    pair = Pair(world, istiod, MESHPASS_KEEP_CREDENTIAL="true")
    others = [manifests.service(f"s{number}", pair.egress) for number in range(SERVICES - 1)]
    istiod.apply(*others, name="others.yaml")
    client = pair.start().client
    until(lambda: stored(client, CLUSTER) and stored(client, ROUTES))
    time.sleep(3)
    resident = resident_mb(client.pid)

    def restart_client() -> None:
        restart(client)
        until(lambda: pair.call().status == 200)

    istiod.kill()
    refused = max(_seconds(restart_client) for _ in range(RESTARTS))
    istiod.start().ready().send_signal(signal.SIGSTOP)
    silent = max(_seconds(restart_client) for _ in range(RESTARTS))
    istiod.kill()
    return [
        Row(f"agent beside Envoy, {SERVICES:,} services", "MB", resident),
        Row("killed, to traffic: control plane down", "s", refused, most=3),
        Row("killed, to traffic: control plane silent", "s", silent, most=3),
    ]


def _swaps(world: World) -> Row:
    agent, authority = world.agent(world.fake()), pki.Authority()
    as_kubelet(agent.folder / "etc/certs", authority.leaf())
    stream = agent.start().ready().sds("default")

    def swap() -> None:
        as_kubelet(agent.folder / "etc/certs", leaf := authority.leaf())
        stream.wait_for(
            "default", lambda found: xds.chain_pem(found) == leaf.files["cert-chain.pem"]
        )

    return Row(
        f"{SWAPS} kubelet swaps, to SDS", "s", max(_seconds(swap) for _ in range(SWAPS)), most=2
    )


def _failover(world: World) -> Row:
    first, second = world.istiod().start().ready(), world.istiod()
    second.command.append(f"--state-dir={first.state}")
    agent = world.agent(first, envoy=True, MESHPASS_FAILOVER_ADDRESSES=second.address)
    second.start().ready()
    agent.start().ready()
    first.send_signal(signal.SIGSTOP)
    seconds = _seconds(lambda: until(lambda: "connected as" in second.log, within=120))
    first.kill()
    return Row("a frozen istiod, to its stand-in", "s", seconds, most=45)
