"""The proxy's ports: connections, limits and malformed messages."""

import socket

import dns.edns
import dns.message
import pytest
from dns.rcode import BADVERS, FORMERR, NOTIMP
from hypothesis import given, settings
from hypothesis import strategies as st

from meshpass._internal.errors import MeshpassError
from meshpass_agent.dns import tcp as tcp_server
from meshpass_agent.dns.framing import framed, read_framed
from meshpass_agent.dns.messages import BadQueryError, Query
from meshpass_agent.dns.names import NameMatch
from tests.agent.dns.rig import OUTSIDE, eventually, external, records, reply_to, table

KNOWN = table(external("known.test", "10.0.0.1"))


def query(name="known.test", kind="A", number=7, **options):
    return dns.message.make_query(name, kind, id=number, **options).to_wire()


async def next_reply(reader):
    return dns.message.from_wire(await read_framed(reader))


async def test_one_connection_carries_many_queries_and_may_half_close(rig, proxy):
    proxy.learn(KNOWN)
    reader, writer = await rig.connect()

    for number in range(50):
        writer.write(framed(query("known.test" if number % 2 else "example.org", number=number)))
    writer.write_eof()

    replies = [await next_reply(reader) for _ in range(50)]
    assert {reply.id: records(reply) for reply in replies} == {
        number: ["10.0.0.1" if number % 2 else OUTSIDE] for number in range(50)
    }
    assert await reader.read() == b""


async def test_a_slow_query_does_not_hold_up_the_next(rig, proxy, outside):
    proxy.learn(KNOWN)
    outside.replies = lambda _: []
    reader, writer = await rig.connect()
    writer.write(framed(query("example.org", number=1)) + framed(query(number=2)))
    assert (await next_reply(reader)).id == 2
    await eventually(lambda: outside.over_tcp)


@pytest.mark.parametrize("sent", [b"", b"\x00", framed(query())[:-1]])
async def test_an_idle_connection_is_closed(rig, proxy, monkeypatch, sent):
    monkeypatch.setattr(tcp_server, "IDLE_SECONDS", 0.05)
    reader, writer = await rig.connect()
    writer.write(sent)
    assert await reader.read() == b""


async def test_a_full_port_sheds_the_longest_idle(rig, outside, monkeypatch):
    monkeypatch.setattr(tcp_server, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(tcp_server, "IDLE_SECONDS", 3600)
    await rig.start(outside)
    busy, idle = await rig.connect(), await rig.connect()

    async def resolve_on(connection):
        connection[1].write(framed(query()))
        return records(await next_reply(connection[0]))

    assert await resolve_on(idle) == await resolve_on(busy) == [OUTSIDE]
    assert await resolve_on(await rig.connect()) == [OUTSIDE]
    assert await idle[0].read() == b""
    assert await resolve_on(busy) == [OUTSIDE]


@pytest.mark.parametrize(
    ("wire", "rcode"),
    [
        (query()[:-1], FORMERR),
        (query() + b"x", FORMERR),
        (query() + bytes(5000), FORMERR),
        (query()[:4] + bytes(8), FORMERR),
        (query()[:5] + b"\x02" + query()[6:] + query()[12:], FORMERR),
        (query()[:12] + b"\xc0\x0c\x00\x01\x00\x01", FORMERR),
        (query(flags=5 << 11), NOTIMP),
        (query(kind="AXFR"), NOTIMP),
        (query(use_edns=1), BADVERS),
    ],
    ids=["cut", "trailing", "huge", "none", "two", "pointer-loop", "update", "transfer", "edns1"],
)
async def test_a_bad_query_gets_an_error(rig, proxy, client, outside, wire, rcode):
    reader, writer = await rig.connect()
    writer.write(framed(wire))

    for reply in (dns.message.from_wire(await client.exchange(wire)), await next_reply(reader)):
        assert (reply.id, reply.rcode()) == (7, rcode)
    assert not outside.over_udp + outside.over_tcp


async def test_scraps_and_replies_get_nothing(proxy, client):
    proxy.learn(KNOWN)
    a_reply = reply_to(dns.message.from_wire(query()))
    first = await client.exchange(b"", query()[:11], a_reply, query(number=8))
    assert dns.message.from_wire(first).id == 8


@settings(max_examples=400)
@given(st.dictionaries(st.integers(2, 49), st.integers(0, 255), max_size=4), st.integers(40, 70))
def test_a_damaged_query_is_answered_or_refused(changes, length):
    wire = bytearray(query(options=[dns.edns.ECSOption("10.0.0.0", 24)]))
    for position, value in changes.items():
        wire[position] = value
    try:
        parsed = Query.parse(bytes(wire[:length]), over_tcp=False)
        reply = parsed.answer(NameMatch((bytes(4),), 0)) if parsed.wants_addresses else None
    except BadQueryError as error:
        reply = error.reply
    assert reply is None or dns.message.from_wire(reply).id == 7


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
async def test_a_port_in_use_is_named(rig, outside, kind):
    with socket.socket(type=kind) as holder:
        holder.bind(("127.0.0.1", rig.client.port))
        with pytest.raises(MeshpassError, match=r"already in use.*DNS_PROXY_ADDR"):
            await rig.start(outside)
    await rig.start(outside)
    assert await rig.client.resolve("example.org") == [OUTSIDE]
