"""The DNS proxy inside a real agent, fed by discovery."""

import asyncio
import json
import socket

import pytest

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import DELTA, SOTW
from tests.agent.dns.rig import OUTSIDE, service, table


@pytest.fixture
def agent(world, fake, rig, outside):
    return world.agent(fake, ISTIO_META_DNS_CAPTURE="true", **rig.variables(outside))


@pytest.mark.parametrize("variant", [SOTW, DELTA], ids=["sotw", "delta"])
async def test_names_arrive_on_the_proxys_stream(agent, fake, client, variant):
    await asyncio.to_thread(agent.start().unready, "no name table yet")
    assert agent.status("/debug/ndsz").status == 404
    assert await client.resolve("example.org") == [OUTSIDE]

    agent.ads(variant).subscribe(type_urls.LISTENER)
    stream = fake.stream()
    stream.receive(type_urls.NAME_TABLE)

    def push(body):
        stream.respond(type_urls.NAME_TABLE, {"names": body})
        return stream.receive(type_urls.NAME_TABLE).error_detail.message

    assert not push(table(service("api", "shop", "10.0.0.1")))
    agent.ready()
    assert await client.resolve("api") == ["10.0.0.1"]

    assert not push(table(service("api", "shop", "10.0.0.2")))
    assert "not a valid NameTable" in push(b"\xff")
    assert await client.resolve("api", tcp=True) == ["10.0.0.2"]
    assert json.loads(agent.status("/debug/ndsz").text)["table"]["api."]["ips"] == ["10.0.0.2"]
    assert agent.metrics()["istio_agent_dns_requests_total"] == 3


async def test_a_port_in_use_stops_the_agent(agent, client):
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", client.port))
        assert "already in use. Choose another with DNS_PROXY_ADDR" in agent.refusal()
