"""No first call fails when a sidecar changes its stream, or goes over to everything."""

import os
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from meshpass._internal.xds.on_demand import names
from tests.e2e.test_scope_copy import clusters_of, loaded
from tests.istiod.translate.test_captured_listeners import external
from tests.support.captured import LineServer, converse, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import Application

pytestmark = pytest.mark.system

ANYWHERE = "10.97.0.1"  # no call gets there by passing through
LINE, OK = b"\x00\x01 not HTTP, and not TLS\n", b"HTTP/1.1 200"
SPARES = 60
# It does not know the agent's offer, as Istio's and the first release's do not.
WITHOUT_ON_DEMAND = """
import runpy, sys
from meshpass._internal.xds.on_demand import names
names.METADATA = "UNKNOWN"
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def get(service):
    return f"GET / HTTP/1.1\r\nhost: {service}.shop.mesh\r\n\r\n".encode()


def client_hello(service):
    sent, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, False, f"{service}.shop.mesh").do_handshake()
    return sent.read() + b"\n"


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Mesh:
    """One captured sidecar, and a service of each kind that it has not loaded."""

    def __init__(self, world):
        network = world.keep(Network())
        self.pod, plain = network.pod(), network.pod()
        self.plain = at = plain.ipv4
        for port in (7000, 7100, 9000):
            world.keep(plain.call(LineServer, "lines", port))
        world.keep(plain.call(Application, "site", "0.0.0.0", 8080))
        self.istiod = in_hub(world.istiod(), network)
        self.istiod.apply(
            external("tcp", 9000, "TCP", at, 7000, addresses=["10.99.0.1"]),
            external("idle-tcp", 9000, "TCP", at, 7000, addresses=["10.99.0.2"]),
            external("sniffed", 9001, "", at, 8080, addresses=["10.99.0.3"]),
            external("tls", 8443, "TLS", at, 7000, addresses=["10.99.0.4"]),
            external("sni", 8443, "TLS", at, 7000),
            *(external(name, 8080, "HTTP", at, 8080) for name in ("http", "idle-http")),
            *(external(f"h{n}", 8080, "HTTP", at, 8080) for n in range(SPARES)),
            *(
                external(f"u{n}", 9001, "", at, 8080, addresses=[f"10.99.1.{n}"])
                for n in range(SPARES)
            ),
        )
        self.hub = network.hub
        self.hub.call(self.istiod.start().ready)
        self.agent = world.agent(
            self.istiod, envoy=True, MESHPASS_ON_DEMAND="true", MESHPASS_ON_DEMAND_IDLE="1s"
        )
        self.pod.call(start_captured(self.agent, self.pod, ISTIO_META_DNS_CAPTURE="false").ready)
        idle = {
            "dropped host": (ANYWHERE, 8080, get("idle-http"), OK),
            "dormant listener": ("10.99.0.2", 9000, LINE, b"lines"),
        }
        assert all(self.succeeds(*call) for call in idle.values())
        self.agent.until(lambda: not self.pod.call(loaded, self.agent), "them to be dropped")
        self.calls = idle | {
            "TCP": ("10.99.0.1", 9000, LINE, b"lines"),
            "unknown address": (at, 9000, LINE, b"lines"),
            "sniffed": ("10.99.0.3", 9001, get("sniffed"), OK),
            "TLS": ("10.99.0.4", 8443, client_hello("tls"), b"lines"),
            "TLS by its name": (ANYWHERE, 8443, client_hello("sni"), b"lines"),
            "HTTP": (ANYWHERE, 8080, get("http"), OK),
            "unknown host": (at, 8080, get("unknown"), OK),
        }

    @property
    def envoy_pid(self):
        lists = Path(f"/proc/{self.agent.pid}/task").glob("*/children")
        (pid,) = "".join(item.read_text() for item in lists).split()
        return int(pid)

    @property
    def is_on_demand(self):
        return names.MARKER in self.pod.call(clusters_of, self.agent)

    def succeeds(self, address, port, sent, expected):
        with self.pod.connect(address, port) as connection:
            connection.sendall(sent)
            return has_reply(connection, expected)

    @contextmanager
    def first_calls(self):
        """Begins a call of each kind. Each must succeed, once the block has ended."""
        with ExitStack() as stack:
            held = {}
            for kind, (address, port, sent, expected) in self.calls.items():
                connection = stack.enter_context(self.pod.connect(address, port))
                connection.sendall(sent)
                held[kind] = connection, expected
            # Envoy's one worker takes this after the others. Its port is no service's.
            assert converse(self.pod, self.plain, 7100) == "lines"
            yield
            failed = [kind for kind, item in held.items() if not has_reply(*item)]
            assert not failed, ", ".join(failed)

    def lose_copy(self):
        """Envoy is stopped meanwhile, so it is still on demand afterwards, and has no stream."""
        with stopped(self.envoy_pid):
            (self.agent.store / "xds.sqlite").unlink()
            self.istiod.apply(external("new", 8080, "HTTP", self.plain, 8080), name="new.yaml")
            self.agent.wait_for_log("asking for the whole configuration")
            self.istiod.kill()

    def start_istiod(self, *, has_on_demand=True):
        if not has_on_demand:
            at = next(n for n, x in enumerate(self.istiod.command) if "meshpass-istiod" in str(x))
            self.istiod.command[at:at] = [sys.executable, "-c", WITHOUT_ON_DEMAND]
        self.hub.call(self.istiod.start().ready)


def has_reply(connection, expected):
    with suppress(ConnectionError, TimeoutError):
        return connection.recv(len(expected)) == expected
    return False


@pytest.fixture
def mesh(world):
    yield (made := Mesh(world))
    assert "rejected" not in made.agent.log + made.istiod.log


def test_held_calls_go_on_when_a_lost_copy_brings_the_whole_configuration(mesh):
    mesh.lose_copy()

    with mesh.first_calls():
        mesh.start_istiod()

    assert not mesh.is_on_demand
    assert [kind for kind, call in mesh.calls.items() if not mesh.succeeds(*call)] == []


def test_held_calls_go_on_when_istiod_is_lost_and_later_ones_when_it_is_rolled_back(mesh):
    with ExitStack() as agent_stopped:
        agent_stopped.enter_context(stopped(mesh.agent.pid))
        with mesh.first_calls():
            mesh.istiod.kill()
            agent_stopped.close()

    mesh.start_istiod(has_on_demand=False)
    mesh.agent.until(lambda: not mesh.is_on_demand, "the handover to begin")

    def first_calls(number):
        sniffed = mesh.succeeds(f"10.99.1.{number}", 9001, get(f"u{number}"), OK)
        return sniffed and mesh.succeeds(ANYWHERE, 8080, get(f"h{number}"), OK)

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(first_calls, range(SPARES)))
