"""Real sidecars: open TCP connections, forged callers, Telemetry, and an outage of istiod."""

import socket
import ssl
from contextlib import suppress

import pytest

from tests.istiod.translate.gateways import edge
from tests.istiod.translate.telemetry.lab import telemetry
from tests.support import pki
from tests.support.world import Pair

pytestmark = pytest.mark.system

REQUEST = b"GET /four HTTP/1.1\r\nhost: api\r\n\r\n"


def total(agent, metric, **labels):
    wanted = [f'{name}="{value}"' for name, value in labels.items()]
    return sum(
        value
        for series, value in agent.metrics().items()
        if series.startswith(f"istio_{metric}{{") and all(pair in series for pair in wanted)
    )


def test_an_open_connection_is_counted_and_logged_once_and_a_forged_caller_is_unknown(
    world, istiod
):
    pair = Pair(world, istiod, "TCP")
    pair.objects[2]["spec"]["ingress"][0]["port"]["protocol"] = "TCP"
    logs = telemetry(accessLogging=[{"providers": [{"name": "envoy"}]}])
    istiod.apply(*pair.objects, logs)
    pair.start()
    ends = {"source_workload": "web", "destination_workload": "api", "response_flags": "-"}

    def counts(agent):
        names = ("connections_opened", "connections_closed", "received_bytes", "sent_bytes")
        return [total(agent, f"tcp_{name}_total", **ends) for name in names]

    def until_grown_by(*more):
        for agent, old in before.items():
            expected = [x + y for x, y in zip(old, more, strict=True)]
            agent.until(lambda agent=agent, expected=expected: counts(agent) == expected)

    for agent in (pair.client, pair.server):
        agent.until(lambda agent=agent: counts(agent)[:2] == [1, 1])
    before = {agent: counts(agent) for agent in (pair.client, pair.server)}
    pair.application.routes["/four"] = lambda _: (200, b"four", {})
    with socket.create_connection(("127.0.0.1", pair.egress), 10) as connection:
        connection.sendall(REQUEST)
        reply = b""
        while not reply.endswith(b"four"):
            reply += connection.recv(4096)
        until_grown_by(1, 0, len(REQUEST), len(reply))
    until_grown_by(1, 1, len(REQUEST), len(reply))
    for agent in (pair.client, pair.server):
        entry = f" {len(REQUEST)} {len(reply)} "
        assert agent.until(lambda agent=agent, entry=entry: agent.log.count(entry)) == 1

    closed = total(pair.server, "tcp_connections_closed_total")
    forged = edge.client_tls(pki.Authority().leaf(pki.WEB))
    forged.check_hostname, forged.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(("127.0.0.1", pair.ingress), 10) as plain,
        suppress(OSError),
        forged.wrap_socket(plain) as refused,
    ):
        refused.recv(1)
    pair.server.until(lambda: total(pair.server, "tcp_connections_closed_total") == closed + 1)
    assert total(pair.server, "tcp_connections_closed_total", source_principal=pki.WEB) == 2


@pytest.mark.parametrize("delta", ["true", "false"])
def test_a_telemetry_applies_and_counting_goes_on_without_istiod(world, istiod, delta):
    pair = Pair(world, istiod, ISTIO_DELTA_XDS=delta)
    overrides = [
        {"match": {"metric": "REQUEST_SIZE", "mode": "CLIENT"}, "disabled": True},
        {"tagOverrides": {"response_flags": {"operation": "REMOVE"}}},
    ]
    istiod.apply(telemetry(metrics=[{"overrides": overrides}]), name="telemetry.yaml")
    pair.start()
    ends = {"source_workload": "web", "destination_workload": "api", "response_code": 200}

    def until_counted(count):
        for agent in (pair.client, pair.server):
            agent.until(lambda agent=agent: total(agent, "requests_total", **ends) == count)

    until_counted(1)
    istiod.stop()
    seen = pair.call().json["headers"]
    until_counted(2)

    assert total(pair.client, "request_bytes_count") == 0
    assert total(pair.server, "request_bytes_count") == 2
    assert total(pair.client, "response_bytes_sum", **ends) > 2 * len(str(seen))
    assert not [name for name in pair.client.metrics() if "response_flags" in name]
    assert not [name for name in seen if "peer" in name or "meshpass" in name or name == "baggage"]
