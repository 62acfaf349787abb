"""Who may use Envoy's admin port and the agent's control routes, with no capture rules."""

import asyncio
import json

import pytest

from meshpass._internal.addresses import Address
from meshpass_agent.net.operators import Ends, Operators
from tests.support import manifests
from tests.support.captured import PROXY_UID, in_hub
from tests.support.namespaces import Network
from tests.support.web import fetch

pytestmark = pytest.mark.system

OTHER_USER = 1000
ADMIN, STATUS = 15000, 15020
CONTROLS = [
    (ADMIN, "POST", "/quitquitquit"),
    (ADMIN, "GET", "/config_dump"),
    (STATUS, "POST", "/quitquitquit"),
    (STATUS, "POST", "/drain"),
    (STATUS, "GET", "/debug/faults"),
    (STATUS, "GET", "/debug/ndsz"),
]
THROUGH_ENVOY = {ADMIN: 8000, STATUS: 8020}


@pytest.fixture
def network(world):
    return world.keep(Network())


def start(world, network, **variables):
    """Its Envoy has listeners that lead to the sidecar's own ports."""
    istiod, host = in_hub(world.istiod(), network), network.pod()
    services = [
        manifests.service(f"to-{port}", listener, "TCP") for port, listener in THROUGH_ENVOY.items()
    ]
    endpoints = [
        manifests.workload(f"to-{port}", port, serviceAccount="") for port in THROUGH_ENVOY
    ]
    egress = [manifests.egress(listener, "TCP") for listener in THROUGH_ENVOY.values()]
    istiod.apply(*services, *endpoints, manifests.sidecar("web", egress=egress))
    istiod.start().until(lambda: network.hub.call(istiod.readiness).status == 200)
    agent = world.agent(istiod, envoy=True, INSTANCE_IP=host.ipv4, **variables)
    agent.proxy_config |= {"proxyAdminPort": ADMIN, "statusPort": STATUS}
    agent.command[:0] = host.prefix(uid=PROXY_UID)
    agent.start().until(lambda: host.call(agent.readiness).status == 200)

    def ask(user, port, method, path):
        return host.call(lambda: fetch(port, path, method=method), uid=user)

    return agent, ask


def test_outside_a_pod_only_root_and_the_agents_user_control_it(world, network):
    agent, ask = start(world, network)

    for port, method, path in CONTROLS:
        for user, called in ((OTHER_USER, port), (OTHER_USER, THROUGH_ENVOY[port])):
            reply = ask(user, called, method, path)
            assert (reply.status, reply.text) == (
                403,
                "only root and the agent's user are allowed\n",
            )

    assert ask(OTHER_USER, STATUS, "GET", "/healthz/ready").status == 200
    for port in (STATUS, agent.metrics_port):
        assert "envoy_server_live" in ask(OTHER_USER, port, "GET", "/stats/prometheus").text
    assert (agent.folder / "etc/istio/proxy/.envoy/admin").is_socket()
    assert (agent.folder / "etc/istio/proxy/.envoy").stat().st_mode & 0o077 == 0
    for user in (0, PROXY_UID):
        assert json.loads(ask(user, ADMIN, "GET", "/config_dump").text)["configs"]
        assert ask(user, STATUS, "GET", "/debug/faults").status == 200
    assert ask(PROXY_UID, STATUS, "POST", "/quitquitquit").status == 200
    assert agent.exit_status() == 0


def test_in_a_pod_the_application_may_too(world, network):
    agent, ask = start(world, network, KUBERNETES_SERVICE_HOST="10.96.0.1")
    assert ask(OTHER_USER, ADMIN, "GET", "/ready").status == 200
    assert ask(OTHER_USER, STATUS, "POST", "/quitquitquit").status == 200
    assert agent.exit_status() == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_caller_that_has_closed_its_socket_is_not_taken_for_root(network, host):
    hub = network.hub

    def is_admitted(ends):
        return hub.call(lambda: asyncio.run(Operators().admit(ends)))

    server = Address(host, STATUS)
    listener = hub.listen(STATUS, host)
    for user, expected in ((0, True), (OTHER_USER, False)):
        with hub.connect(*server, uid=user) as client, listener.accept()[0]:
            ends = Ends(Address(*client.getsockname()[:2]), server)
            assert is_admitted(ends) is expected
            client.close()
            assert not is_admitted(ends)
    assert not is_admitted(Ends(server, server))  # finds root's listener
