"""Real pods whose traffic is captured, in a mesh of many services with no Sidecar for the callers.

The first services can be called: they all lead to one server, over mutual TLS. The rest are idle.
"""

import shutil
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.usage import cpu_seconds, resident_mb
from tests.support import manifests, pki, upstream
from tests.support.captured import in_hub, start_captured
from tests.support.namespaces import HUB_IPV4, Namespace, Network
from tests.support.programs import Agent, Istiod
from tests.support.world import World

ENDPOINTS_EACH = 3
_SERVER_PORT = 8080
_RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nend"
_PATIENCE_SECONDS = 300

Manifest = dict[str, object]


def idle_service(number: int) -> Manifest:
    place = f"{number // 256}.{number % 256}"
    addresses = [f"10.{128 + replica}.{place}" for replica in range(ENDPOINTS_EACH)]
    return _service(number, f"s{number}", addresses)


def _service(number: int, account: str, addresses: list[str], **endpoint: object) -> Manifest:
    labels = {"app": account, "security.istio.io/tlsMode": "istio"}
    endpoints = [
        {"address": address, "labels": dict(labels), "serviceAccount": account, **endpoint}
        for address in addresses
    ]
    entry = manifests.service(f"s{number}", 80, addresses=[_address(number)], endpoints=endpoints)
    del entry["spec"]["workloadSelector"]
    return entry


def _address(number: int) -> str:
    return f"10.96.{number // 256}.{number % 256}"


class CapturedMesh:
    """An istiod, ours or Istio's, and the server behind the first `called` of its services."""

    def __init__(self, world: World, services: int, called: int, *, is_istios: bool) -> None:
        self._world, self._is_istios = world, is_istios
        self._network = network = world.keep(Network())
        server, folder, hub = network.pod(ipv6=False), world.new_folder("istiod"), network.hub
        if is_istios:
            self._istiod = world.keep(hub.call(upstream.UpstreamIstiod, folder, HUB_IPV4))
            self._istiod.command[:0] = hub.prefix()
        else:
            self._istiod = world.keep(in_hub(Istiod(folder), network))
        self._istiod.apply(
            *(
                _service(number, "api", [server.ipv4], ports={"main": _SERVER_PORT})
                for number in range(called)
            ),
            *map(idle_service, range(called, services)),
            manifests.sidecar("api", egress=[{"hosts": ["~/*"]}]),  # the server is not measured
            manifests.mtls("STRICT"),
        )
        hub.call(self._istiod.start().ready)
        threading.Thread(target=_serve, args=[server.listen(_SERVER_PORT)], daemon=True).start()
        self._start_agent(server, "api")

    def caller(self, **variables: str) -> "CallerPod":
        """Returns a new pod, whose sidecar is ready."""
        pod = self._network.pod(ipv6=False)
        return CallerPod(pod, self._start_agent(pod, "web", POD_NAME=pod.ipv4, **variables))

    def _start_agent(self, pod: Namespace, account: str, **variables: str) -> Agent:
        kind = upstream.UpstreamAgent if self._is_istios else Agent
        folder = self._world.new_folder("agent")
        agent = self._world.keep(kind(folder, self._istiod, account=account, envoy=True))
        agent.proxy_config["concurrency"] = 2
        start_captured(agent, pod, ISTIO_META_DNS_CAPTURE=None, **variables)
        pod.call(_await_readiness, agent)
        return agent


class CallerPod:
    """A pod with an agent and its Envoy, and an application that calls services by number."""

    def __init__(self, pod: Namespace, agent: Agent) -> None:
        self._pod, self._agent = pod, agent

    def stop(self) -> None:
        self._agent.stop()

    def start_afresh(self) -> float:
        """Returns the seconds to readiness, with no offline store, as in a new pod."""
        shutil.rmtree(self._agent.store, ignore_errors=True)
        started = time.monotonic()
        self._pod.call(_await_readiness, self._agent.start())
        return time.monotonic() - started

    def call(self, service: int) -> float:
        """Returns the seconds that one request takes, with the opening of its connection."""
        with self._pod.open_socket() as connection:
            started = time.perf_counter()
            connection.connect((_address(service), 80))
            connection.sendall(b"GET / HTTP/1.1\r\nhost: s%d.shop.mesh\r\n\r\n" % service)
            reply = connection.recv(4096)
            assert reply.startswith(b"HTTP/1.1 200"), reply
            while not reply.endswith(b"end"):
                reply += connection.recv(4096)
            return time.perf_counter() - started

    def loaded_services(self) -> int:
        """Counts the services whose endpoints Envoy has."""
        lines = self._pod.call(self._agent.admin, "/clusters").text.splitlines()
        clusters = {line.partition("::")[0] for line in lines if "::cx_total::" in line}
        return sum(name.endswith(".shop.mesh") for name in clusters)

    def usage(self) -> dict[str, float]:
        """Returns megabytes and seconds, of the agent and Envoy together unless named otherwise."""
        series = sum(name.startswith("envoy_") for name in self._pod.call(self._agent.metrics))
        children = Path(f"/proc/{self._agent.pid}/task").glob("*/children")
        (envoy,) = (int(pid) for path in children for pid in path.read_text().split())
        both = (envoy, self._agent.pid)
        stored = (path.stat().st_size for path in self._agent.store.rglob("*") if path.is_file())
        return {
            "resident": sum(map(resident_mb, both)),
            "envoy": resident_mb(envoy),
            "anonymous": sum(resident_mb(pid, "RssAnon") for pid in both),
            "peak": sum(resident_mb(pid, "VmHWM") for pid in both),
            "cpu": sum(map(cpu_seconds, both)),
            "disk": sum(stored) / 2**20,
            "series": series,
        }


def _await_readiness(agent: Agent) -> None:
    agent.until(lambda: agent.readiness().status == 200, within=_PATIENCE_SECONDS)


def _serve(listener: socket.socket) -> None:
    listener.settimeout(None)
    with suppress(OSError):
        while True:
            threading.Thread(target=_answer, args=[listener.accept()[0]], daemon=True).start()


def _answer(connection: socket.socket) -> None:
    with suppress(OSError), connection:
        while request := connection.recv(4096):
            assert pki.WEB.encode() in request  # it came over mutual TLS
            connection.sendall(_RESPONSE)
