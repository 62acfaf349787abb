"""A request from one captured pod to another, over mutual TLS and past an ALLOW policy."""

import socket
import statistics
import threading
import time
from contextlib import suppress

from benchmarks.pod import idle_services
from benchmarks.report import Row
from tests.support import manifests, pki, upstream
from tests.support.captured import in_hub, start_captured
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import Agent, Istiod
from tests.support.world import World

PAIRS, TURNS, REQUESTS_A_TURN = 3, 100, 100
_SERVICE_ADDRESS, _PORT = "10.99.0.1", 8080
_REQUEST = b"GET / HTTP/1.1\r\nhost: api.shop.mesh\r\n\r\n"
_BODY = b"." * 1000 + b"end"
_RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
_SETTLE_SECONDS = 6


def measure(world: World) -> list[Row]:
    """Stock Envoy lacks Istio's metrics filter, so only without our own is the work the same."""
    sides = {"same work": (False, "false"), "with request metrics": (False, "true")}
    sides |= {"istio": (True, "")} if upstream.FOLDER else {}
    pairs = {name: [_Pair(world, *kind) for _ in range(PAIRS)] for name, kind in sides.items()}
    time.sleep(_SETTLE_SECONDS)
    for _ in range(TURNS):  # in turns, so that a noisy moment costs all alike
        for side in pairs.values():
            for pair in side:
                pair.send(REQUESTS_A_TURN)
    istio, rows = pairs.pop("istio", []), []
    for what, percent in (("median", 50), ("99th percentile", 99)):
        theirs = [pair.percentile(percent) for pair in istio]
        # The noise is how far apart Istio's own pairs are.
        most = round(max(theirs) / min(theirs), 2) if theirs else None
        for name, side in pairs.items():
            ours = statistics.median(pair.percentile(percent) for pair in side)
            middle = statistics.median(theirs) if theirs else None
            rows.append(Row(f"{what}, {name}", "µs", ours, middle, most_ratio=most))
    return rows


class _Pair:
    """Two pods and their istiod. The client keeps one connection, and waits for each answer."""

    def __init__(self, world: World, is_istios: bool, has_metrics: str) -> None:
        network = world.keep(Network())
        web, api = network.pod(ipv6=False), network.pod(ipv6=False)
        folder, hub = world.new_folder("istiod"), network.hub
        if is_istios:
            istiod = world.keep(hub.call(upstream.UpstreamIstiod, folder, HUB_IPV4))
            istiod.command[:0] = hub.prefix()
        else:
            istiod = world.keep(in_hub(Istiod(folder), network))
        callers = [{"source": {"principals": [pki.WEB.removeprefix("spiffe://")]}}]
        istiod.apply(
            *idle_services(),
            manifests.service("api", 80, addresses=[_SERVICE_ADDRESS]),
            manifests.workload("api", _PORT, address=api.ipv4),
            manifests.mtls("STRICT"),
            manifests.manifest("AuthorizationPolicy", "web", rules=[{"from": callers}]),
        )
        hub.call(istiod.start().ready)
        threading.Thread(target=_answer, args=[api.listen(_PORT)], daemon=True).start()
        kind = upstream.UpstreamAgent if is_istios else Agent
        for pod, account in ((api, "api"), (web, "web")):
            agent = world.keep(kind(world.new_folder("agent"), istiod, account=account, envoy=True))
            agent.proxy_config["concurrency"] = 2
            variables = {"ISTIO_META_DNS_CAPTURE": None, "ISTIO_META_REQUEST_METRICS": has_metrics}
            pod.call(start_captured(agent, pod, **variables).ready)
        self._connection = web.connect(_SERVICE_ADDRESS, 80)
        self._microseconds: list[float] = []
        self.send(REQUESTS_A_TURN)
        self._microseconds.clear()

    def send(self, count: int) -> None:
        for _ in range(count):
            started = time.perf_counter()
            self._connection.sendall(_REQUEST)
            reply = self._connection.recv(4096)
            assert reply.startswith(b"HTTP/1.1 200"), reply
            while not reply.endswith(_BODY):
                reply += self._connection.recv(4096)
            self._microseconds.append((time.perf_counter() - started) * 1e6)

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self._microseconds, n=100)[percent - 1]


def _answer(listener: socket.socket) -> None:
    listener.settimeout(None)
    with suppress(OSError), listener.accept()[0] as connection:
        while request := connection.recv(4096):
            assert pki.WEB.encode() in request  # it came over mutual TLS
            connection.sendall(_RESPONSE)
