"""What the proxy does with the names that are not in its table."""

import asyncio
import socket

import dns.flags
import dns.message
import pytest
from dns.rcode import NXDOMAIN, REFUSED, SERVFAIL

from meshpass_agent.dns import forwarder
from meshpass_agent.runtime import metrics
from tests.agent.dns.rig import (
    HUNDRED,
    OUTSIDE,
    Client,
    Outside,
    eventually,
    external,
    records,
    reply_to,
    table,
)
from tests.support import needs
from tests.support.programs import samples_in


def silence(_):
    return []


def counts():
    samples = samples_in(metrics.exposition().decode())
    return {name.removeprefix("istio_agent_dns_"): value for name, value in samples.items()}


async def test_a_reply_is_relayed_byte_for_byte(proxy, client, outside):
    query = dns.message.make_query("ExAmple.org", "A", want_dnssec=True)
    unknown_tail = b"not for the proxy to read"
    outside.replies = lambda asked: [reply_to(asked, OUTSIDE, rcode=NXDOMAIN) + unknown_tail]

    assert await client.exchange(query.to_wire()) == outside.replies(query)[0]
    assert outside.over_udp[0][0].to_wire()[2:] == query.to_wire()[2:]


async def test_a_query_keeps_its_protocol(proxy, client, outside, tcp):
    outside.replies = lambda query: [reply_to(query, *HUNDRED)]
    assert sorted(await client.resolve("example.org", tcp=tcp, payload=4096)) == sorted(HUNDRED)
    assert (len(outside.over_tcp), len(outside.over_udp)) == (tcp, not tcp)


async def test_a_reply_too_large_for_the_client_is_truncated(proxy, client, outside):
    outside.replies = lambda query: [reply_to(query, *HUNDRED)]
    reply = await client.ask("example.org")
    assert reply.flags & dns.flags.TC
    assert not reply.answer


async def test_the_clients_id_is_not_passed_on(proxy, client, outside):
    for _ in range(4):
        await client.ask("example.org", id=7)
    assert len({query.id for query, _ in outside.over_udp}) > 1


def mismatches(query):
    return [
        reply_to(dns.message.make_query("example.net", "A", id=query.id), "10.6.6.6"),
        reply_to(dns.message.make_query("example.org", "MX", id=query.id), "10.6.6.6"),
        reply_to(dns.message.make_query("example.org", "A", id=query.id ^ 1), "10.6.6.6"),
        query.to_wire(),
        query.to_wire()[:5],
    ]


async def test_replies_that_do_not_match_are_ignored(proxy, client, outside):
    outside.replies = lambda query: [*mismatches(query), reply_to(query, OUTSIDE)]
    assert await client.resolve("example.org") == [OUTSIDE]
    assert (await client.ask("example.org", tcp=True)).rcode() == SERVFAIL


async def test_a_lost_packet_is_sent_again(proxy, client, outside):
    outside.replies = lambda query: [reply_to(query, OUTSIDE)] if outside.over_udp[1:] else []
    assert await client.resolve("example.org") == [OUTSIDE]
    assert len(outside.over_udp) == 2


async def test_a_closed_port_is_skipped(rig, client, outside, tcp, caplog):
    async with Outside().serving() as closed:
        await rig.start(closed, outside)
    assert await client.resolve("example.org", tcp=tcp) == [OUTSIDE]
    assert f"nameserver {closed.address} failed" in caplog.text


async def test_a_silent_server_is_skipped_and_then_asked_last(rig, client, outside, tcp):
    silent = await rig.outside()
    silent.replies = silence
    await rig.start(silent, outside)

    assert await client.resolve("first.org", tcp=tcp) == [OUTSIDE]
    assert await client.resolve("second.org", tcp=tcp) == [OUTSIDE]

    asked = silent.over_tcp + [query for query, _ in silent.over_udp]
    assert {str(query.question[0].name) for query in asked} == {"first.org."}


@pytest.mark.parametrize(("rcode", "expected"), [(REFUSED, [OUTSIDE]), (NXDOMAIN, [])])
async def test_only_a_refusal_leads_to_the_next_server(rig, client, outside, rcode, expected):
    first = await rig.outside()
    first.replies = lambda query: [reply_to(query, rcode=rcode)]
    await rig.start(first, outside)
    assert await client.resolve("example.org") == expected


async def test_a_refusal_is_relayed_if_nothing_better_comes(proxy, client, outside):
    outside.replies = lambda query: [reply_to(query, rcode=REFUSED)]
    assert (await client.ask("example.org")).rcode() == REFUSED


async def test_parallel_forwarding_asks_every_server(rig, client, outside):
    second = await rig.outside()
    await rig.start(outside, second, DNS_FORWARD_PARALLEL="true")
    assert await client.resolve("example.org") == [OUTSIDE]
    await eventually(lambda: outside.over_udp and second.over_udp)


async def test_silence_ends_in_servfail_and_all_is_counted(rig, client, outside, tcp):
    proxy = await rig.start(outside, DNS_FORWARD_TIMEOUT="100ms")
    proxy.learn(table(external("known.test", "10.0.0.1")))
    outside.replies = silence
    before = counts()

    await client.ask("known.test", tcp=tcp)
    assert (await client.ask("example.org", tcp=tcp)).rcode() == SERVFAIL

    added = {name: value - before[name] for name, value in counts().items()}
    assert added["requests_total"] == 2
    assert added["upstream_requests_total"] == added["upstream_failures_total"] == 1
    assert added["upstream_request_duration_seconds_count"] == 1
    assert added["upstream_request_duration_seconds_sum"] >= 0.09


async def test_queries_in_flight_are_bounded(rig, client, outside, monkeypatch):
    monkeypatch.setattr(forwarder, "MAX_IN_FLIGHT", 2)
    monkeypatch.setattr(forwarder, "MAX_WAITING", 1)
    (await rig.start(outside)).learn(table(external("known.test", "10.0.0.1")))
    answer, outside.replies = outside.replies, silence
    asked = [asyncio.create_task(client.ask(f"{number}.org")) for number in range(4)]

    assert (await next(asyncio.as_completed(asked))).rcode() == SERVFAIL
    assert await client.resolve("known.test") == ["10.0.0.1"]
    assert len({query.question[0].name for query, _ in outside.over_udp}) == 2

    outside.replies = answer
    assert sorted(map(records, await asyncio.gather(*asked))) == [[], *[[OUTSIDE]] * 3]


@pytest.mark.parametrize("own", ["127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"])
async def test_the_proxy_never_forwards_to_itself(rig, client, own, caplog):
    await rig.start(f"{own}:{client.port}")
    before = counts()["requests_total"]

    assert (await client.ask("example.org")).rcode() == SERVFAIL

    assert counts()["requests_total"] == before + 1
    assert "is this proxy" in caplog.text
    assert "has no nameserver to forward to" in caplog.text


@pytest.mark.parametrize("host", ["", "0.0.0.0"])
async def test_a_wildcard_address_replies_from_the_one_asked(rig, outside, host, caplog):
    await rig.start(f"127.0.0.9:{rig.client.port}", outside, host=host)
    assert await Client(rig.client.port, "127.0.0.2").resolve("example.org") == [OUTSIDE]
    assert "is this proxy" in caplog.text


async def test_an_ipv6_nameserver_adds_ipv6_loopback(rig, tcp):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        needs.unavailable("loopback has no IPv6 address")
    await rig.start(await rig.outside("::1"))
    for host in ("127.0.0.1", "::1"):
        assert await Client(rig.client.port, host).resolve("example.org", tcp=tcp) == [OUTSIDE]
