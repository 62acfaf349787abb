"""A connection that was held passes through Envoy twice, and counts once."""

import signal

import pytest

from tests.istiod.translate.telemetry.lab import logged, telemetry, using
from tests.istiod.translate.test_captured_listeners import external
from tests.support.captured import LineServer, in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import Application

pytestmark = pytest.mark.system


def test_it_is_logged_once_with_its_addresses_and_when_idle_holds_up_no_drain(world):
    network = world.keep(Network())
    web, plain = network.pod(), network.pod()
    world.keep(plain.call(LineServer, "lines", 7000))
    world.keep(plain.call(Application, "site", "0.0.0.0", 8080))
    istiod = in_hub(world.istiod(), network)
    istiod.apply(
        external("lines", 9000, "TCP", plain.ipv4, 7000, addresses=["10.99.0.1"]),
        external("site", 9000, "", plain.ipv4, 8080, addresses=["10.99.0.2"]),
        telemetry(accessLogging=[using("envoy")]),
    )
    network.hub.call(istiod.start().ready)
    agent = world.agent(istiod, envoy=True, MESHPASS_ON_DEMAND="true")
    agent.proxy_config["terminationDrainDuration"] = "600s"
    web.call(start_captured(agent, web).ready)

    with web.connect("10.99.0.1", 9000) as connection:
        source = f"{web.ipv4}:{connection.getsockname()[1]}"
        connection.sendall(b"hello\n")
        assert connection.recv(99) == b"lines"
    assert logged(agent, "outbound|9000||lines.shop.mesh", f" 10.99.0.1:9000 {source} ")

    with web.connect("10.99.0.2", 9000) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nhost: site\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
        agent.send_signal(signal.SIGTERM)

        assert agent.exit_status() == 0
    assert agent.log.count(f" {source} ") == 1
