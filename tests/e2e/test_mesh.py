"""Real Envoys, our agents and our istiod."""

import re
import signal

import pytest

from tests.support import manifests
from tests.support.ports import free_port
from tests.support.web import fetch, traffic
from tests.support.world import Pair


def caller_certificate(reply):
    return re.search(r"Hash=(\w+)", reply.json["headers"]["x-forwarded-client-cert"])[1]


@pytest.mark.parametrize("delta", ["true", "false"])
def test_a_request_crosses_two_envoys_over_mutual_tls(world, istiod, delta):
    pair = Pair(world, istiod, ISTIO_DELTA_XDS=delta, ECC_SIGNATURE_ALGORITHM=None).start()

    seen = pair.call().json["headers"]["x-forwarded-client-cert"]

    assert "By=spiffe://cluster.local/ns/shop/sa/api;" in seen
    assert seen.endswith("URI=spiffe://cluster.local/ns/shop/sa/web")
    assert fetch(pair.ingress).status == 0
    assert len(pair.application.requests) == 2


@pytest.mark.parametrize("delta", ["true", "false"])
def test_an_edit_moves_the_endpoint_under_traffic(world, istiod, delta):
    pair = Pair(world, istiod, ISTIO_DELTA_XDS=delta)
    second, port = world.application("second"), free_port()
    pair.objects[2]["spec"]["ingress"].append(manifests.ingress(port, second.port))
    istiod.apply(*pair.objects)
    pair.start()
    pair.server.until(lambda: f":{port}" in pair.server.admin("/listeners").text)

    with traffic(pair.call) as replies:
        pair.client.until(lambda: replies)
        pair.objects[1] = manifests.workload("api", port)
        istiod.apply(*pair.objects)
        pair.client.until(lambda: second.requests, "the move")

    assert {reply.status for reply in replies} == {200}


def test_no_request_fails_across_rotations_and_a_restart_of_istiod(world, istiod):
    pair = Pair(world, istiod, "TCP", SECRET_TTL="15s", SECRET_GRACE_PERIOD_RATIO="0.95").start()

    def certificates():
        return {caller_certificate(reply) for reply in list(replies) if reply.status == 200}

    with traffic(pair.call) as replies:
        pair.client.until(lambda: len(certificates()) >= 3, "two rotations")
        istiod.kill()
        before = len(certificates())
        istiod.start().ready()
        pair.client.until(lambda: len(certificates()) >= before + 2, "rotations to resume")

    assert {reply.status for reply in replies} == {200}


def test_envoy_serves_health_and_the_agent_serves_merged_metrics(world, istiod):
    agent = world.agent(istiod, envoy=True).start().ready()

    assert fetch(agent.health_port, "/healthz/ready")[:2] == (200, b"ready\n")
    metrics = agent.metrics()
    assert metrics["envoy_server_live{}"] == 1
    assert metrics['istio_agent_num_outgoing_requests{request_type="csr"}'] == 1
    assert "envoy_server_live" in fetch(agent.metrics_port, "/stats/prometheus").text


@pytest.mark.parametrize("path", ["/config_dump", "/stats/prometheus/../../config_dump"])
def test_envoys_public_ports_do_not_lead_to_its_admin_port(world, istiod, path):
    agent = world.agent(istiod, envoy=True).start().ready()

    assert fetch(agent.metrics_port, path).status == 404
    assert fetch(agent.health_port, path).status == 404


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_envoy_and_the_agent_and_removes_their_files(world, istiod, number):
    agent = world.agent(istiod, envoy=True).start().ready()

    agent.send_signal(number)

    assert agent.exit_status() == 0
    assert agent.admin("/ready").status == 0
    assert not agent.socket.exists()
    assert not agent.xds_socket.exists()
    assert not (agent.xds_socket.parent / "envoy-rev.json").exists()


def test_a_request_that_a_route_sends_to_a_sniffed_port_is_read_as_http(world, istiod):
    pair = Pair(world, istiod, "")
    route = {"route": [{"destination": {"host": "api.shop.mesh"}}]}
    pair.objects[3] = manifests.sidecar("web", egress=[manifests.egress(entry_port := free_port())])
    istiod.apply(
        *pair.objects,
        manifests.service("door", entry_port),
        manifests.manifest("VirtualService", "door", hosts=["door.shop.mesh"], http=[route]),
    )
    pair.call = lambda: fetch(entry_port, headers={"host": "door.shop.mesh"})

    assert caller_certificate(pair.start().call())
