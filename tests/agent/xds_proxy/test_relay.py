"""The xDS proxy, between a steered client and a steered server."""

import os
import signal
import socket

import grpc
import pytest
from envoy.service.discovery.v3 import discovery_pb2

from meshpass._internal.xds.type_urls import CLUSTER, HEALTH, LISTENER, NAME_TABLE, PREFIX
from meshpass._internal.xds.variants import DELTA, SOTW, VARIANTS
from meshpass._proto.name_table_pb2 import NameTable
from tests.support import pki, xds
from tests.support.ports import free_port
from tests.support.programs import save

pytestmark = pytest.mark.system  # these scenarios take long

variants = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
MIB = 1024 * 1024


@pytest.fixture
def agent(world, fake):
    return world.agent(fake, ISTIO_META_CLUSTER_ID="east").start().ready()


def opened(agent, fake, variant=SOTW, type_url=CLUSTER, **options):
    client = agent.ads(variant, **options)
    client.subscribe(type_url)
    return client, fake.stream()


def padded(message, field, size):
    """`message`, made exactly `size` bytes long."""
    setattr(message, field, "x" * (size - MIB // 2))
    setattr(message, field, getattr(message, field) + "x" * (size - message.ByteSize()))
    assert message.ByteSize() == size
    return message


@variants
def test_messages_pass_unchanged_with_the_token_and_none_of_the_clients_headers(
    agent, fake, variant
):
    client, server = opened(agent, fake, variant, headers=[("authorization", "mine"), ("x-a", "b")])
    assert server.receive().node.id == xds.NODE_ID
    unknown_field = b"\xfa\x3e\x03new"

    sent = variant.response(type_url=CLUSTER, nonce="7").SerializeToString() + unknown_field
    server.responses.put(sent)

    assert client.receive().SerializeToString() == sent
    assert server.receive().response_nonce == "7"
    assert server.headers["authorization"] == "Bearer token-of-shop-web"
    assert server.headers["clusterid"] == "east"
    assert "x-a" not in server.headers
    assert agent.metrics()["istio_agent_xds_proxy_responses"] == 1


def test_many_streams_of_both_variants_run_at_once(agent, fake):
    pairs = [opened(agent, fake, variant) for variant in VARIANTS * 10]

    for number, (_, server) in enumerate(pairs):
        server.respond(CLUSTER, {"c": b"%d" % number})

    for number, (client, _) in enumerate(pairs):
        assert xds.bodies(client.receive())[0].value == b"%d" % number


def test_either_end_ending_ends_the_other(agent, fake):
    client, server = opened(agent, fake)
    server.end(grpc.StatusCode.PERMISSION_DENIED, "not you")
    assert (client.ending().code(), client.call.details()) == (
        grpc.StatusCode.PERMISSION_DENIED,
        "not you",
    )

    client, server = opened(agent, fake)
    server.end()
    assert client.receive() is None

    client, server = opened(agent, fake)
    client.close()
    agent.until(server.ended.is_set)
    cancelled = 'istio_agent_envoy_connection_terminations{type="cancelled"}'
    assert agent.until(lambda: agent.metrics().get(cancelled)) == 1


def test_a_refusal_keeps_its_status_when_it_crosses_a_request(world, istiod):
    agent = world.agent(istiod)
    agent.token_file.unlink()
    agent.start().serving()

    for _ in range(40):
        client = agent.ads()
        for _ in range(20):
            client.subscribe(CLUSTER)
        assert client.ending().code() is grpc.StatusCode.UNAUTHENTICATED


def test_types_that_are_not_envoys_do_not_reach_the_client(agent, fake):
    client, server = opened(agent, fake)

    for type_url in ("istio.io/debug/syncz", NAME_TABLE, f"{PREFIX}istio.workload.Workload"):
        server.respond(type_url, {"a": b""})

    assert client.receive().type_url == f"{PREFIX}istio.workload.Workload"


@variants
def test_64_mib_passes_both_ways(agent, fake, variant):
    client, server = opened(agent, fake, variant)
    server.receive()
    request = padded(variant.request(type_url=CLUSTER), "response_nonce", 64 * MIB)
    response = padded(variant.response(type_url=CLUSTER), "nonce", 64 * MIB)

    client.send(type_url=CLUSTER, response_nonce=request.response_nonce)
    server.responses.put(response)

    assert (server.receive() == request) is True
    assert (client.receive(ack=False).SerializeToString() == response.SerializeToString()) is True


def test_a_larger_message_is_refused_with_its_hop_and_the_setting(world, fake):
    agent = world.agent(fake, ISTIO_GPRC_MAXRECVMSGSIZE=MIB).start().ready()

    client, server = opened(agent, fake)
    server.responses.put(padded(discovery_pb2.DiscoveryResponse(), "nonce", MIB + 1))
    assert client.ending().details() == (
        f"a response of 1,048,577 bytes from discovery at {fake.address} to the agent "
        "is over the agent's ISTIO_GPRC_MAXRECVMSGSIZE of 1,048,576"
    )

    client, _ = opened(agent, fake)
    client.send(response_nonce="x" * MIB)
    assert client.ending().code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    agent.wait_for_log("from the proxy to the agent is over the agent's ISTIO_GPRC_MAXRECVMSGSIZE")


def test_a_request_too_large_for_discovery_names_that_hop(world):
    istiod = world.istiod(ISTIO_GPRC_MAXRECVMSGSIZE=MIB).start().ready()
    client = world.agent(istiod).start().ready().ads()

    client.subscribe(CLUSTER, response_nonce="x" * MIB)

    assert (
        f"from the agent to discovery at {istiod.address} is over that server's"
        in client.ending().details()
    )


def test_a_stalled_reader_holds_back_its_own_direction_only(agent, fake):
    client, server = opened(agent, fake, reading=False)
    server.receive()
    for _ in range(200):
        server.respond(CLUSTER, {"c": bytes(MIB // 4)})

    for number in range(200):
        client.send(type_url=CLUSTER, response_nonce=str(number).ljust(MIB // 4))

    assert [server.receive().response_nonce.strip() for _ in range(200)] == list(
        map(str, range(200))
    )
    assert agent.metrics()["istio_agent_xds_proxy_responses"] < 100
    client.start_reading()
    assert [client.receive(ack=False).nonce for _ in range(200)] == [
        f"n{n + 1}" for n in range(200)
    ]


def test_a_server_that_does_not_read_still_gets_its_responses_through(agent, fake):
    client, server = opened(agent, fake)
    server.reading.clear()
    for _ in range(200):
        client.send(type_url=CLUSTER, response_nonce="x" * (MIB // 4))

    for _ in range(50):
        sent = server.respond(CLUSTER, {"c": bytes(MIB // 4)})
        assert client.receive(ack=False).nonce == sent.nonce

    assert agent.metrics()["istio_agent_xds_proxy_requests"] < 100
    server.reading.set()
    assert len([server.receive() for _ in range(201)]) == 201


def test_failover_serves_csrs_and_xds_within_the_first_stream(world, fake):
    spare = world.fake(fake.authority)
    fake.stop()
    addresses = f"127.0.0.1:{free_port()}, {spare.address}"
    agent = world.agent(fake, MESHPASS_FAILOVER_ADDRESSES=addresses, PROXY_CONFIG_XDS_AGENT="false")

    client, server = opened(agent.start().ready(), spare)

    assert server.first.node.id == xds.NODE_ID
    assert server.respond(CLUSTER).nonce == client.receive().nonce
    assert len(spare.calls) == 1


def test_a_server_that_never_answers_is_replaced(world, fake):
    spare = world.fake(fake.authority)
    agent = world.agent(fake, MESHPASS_FAILOVER_ADDRESSES=spare.address).start().ready()

    client, silent = opened(agent, fake)
    agent.until(silent.ended.is_set, within=45)

    assert spare.stream().respond(CLUSTER).nonce == client.receive().nonce
    assert spare.root_stream()


def test_a_server_that_never_shakes_hands_is_replaced(world, fake):
    mute = world.keep(socket.create_server(("127.0.0.1", 0)))
    agent = world.agent(fake, MESHPASS_FAILOVER_ADDRESSES=fake.address)
    agent.proxy_config["discoveryAddress"] = f"127.0.0.1:{mute.getsockname()[1]}"

    client, server = opened(agent.start().ready(), fake)

    assert server.respond(CLUSTER).nonce == client.receive().nonce


def test_a_server_that_stops_carrying_packets_is_replaced(world, istiod):
    spare = world.fake()
    quick = {"GRPC_KEEPALIVE_INTERVAL": "1s", "GRPC_KEEPALIVE_TIMEOUT": "2s"}
    agent = world.agent(istiod, MESHPASS_FAILOVER_ADDRESSES=spare.address, **quick)
    save(agent.root_file, istiod.root_pem + pki.pem_of(spare.authority.root))
    client = agent.start().ready().ads()
    client.subscribe(CLUSTER)
    client.receive()

    os.kill(istiod.pid, signal.SIGSTOP)
    try:
        assert client.ending().code() is grpc.StatusCode.UNAVAILABLE
        assert opened(agent, spare)[1].first.type_url == CLUSTER
    finally:
        os.kill(istiod.pid, signal.SIGCONT)


@variants
def test_the_name_table_is_asked_for_after_listeners_and_answered_by_the_agent(
    world, fake, variant
):
    dns = {"DNS_PROXY_ADDR": f"127.0.0.1:{free_port()}", "MESHPASS_RESOLV_CONF": "resolv.conf"}
    agent = world.agent(fake, ISTIO_META_DNS_CAPTURE="true", **dns)
    save(agent.folder / "resolv.conf", f"nameserver 127.0.0.1:{free_port()}\n")
    client, server = opened(agent.start().serving(), fake, variant)
    client.subscribe(LISTENER)
    assert [server.receive().type_url for _ in range(3)] == [CLUSTER, LISTENER, NAME_TABLE]

    good = server.respond(NAME_TABLE, {"": NameTable(table={"a.mesh": {"ips": ["127.0.0.9"]}})})
    ack = server.receive()
    bad = server.respond(NAME_TABLE, {"": b"\xff"})
    nack = server.receive()

    assert (ack.response_nonce, ack.HasField("error_detail")) == (good.nonce, False)
    assert (nack.response_nonce, nack.error_detail.code) == (bad.nonce, 13)
    assert variant is DELTA or nack.version_info == good.version_info
    assert "127.0.0.9" in agent.ready().status("/debug/ndsz").text


@variants
def test_health_is_held_until_listeners_and_repeated_on_each_stream(world, fake, variant):
    application, agent = world.application(), world.agent(fake)
    probe = {"httpGet": {"port": application.port, "path": "/ok"}, "periodSeconds": 1}
    agent.proxy_config["readinessProbe"] = probe
    agent.start().until(lambda: application.requests)
    client, server = opened(agent, fake, variant)
    client.subscribe(LISTENER)
    assert [server.receive().type_url for _ in range(3)] == [CLUSTER, LISTENER, HEALTH]

    application.routes["/ok"] = lambda _: (500, b"", {})

    while "500" not in server.receive(HEALTH).error_detail.message:
        pass
    _, again = opened(agent, fake, variant, LISTENER)
    assert again.receive(HEALTH).error_detail.code == 13
