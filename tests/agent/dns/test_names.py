"""What the proxy answers from the name table."""

import asyncio
import json

import dns.flags
import dns.message
import pytest
from dns.rcode import NOERROR

from meshpass._internal.errors import MeshpassError
from tests.agent.dns.rig import HUNDRED, OUTSIDE, SEARCH, external, records, service, table
from tests.support import needs

MESH = table(
    service("api", "shop", "10.0.0.1", "fd00::1", alt_hosts=["api.shop.svc.clusterset.local"]),
    service("db", "data", "10.0.0.2"),
    service("far", "shop", "10.0.0.3", domain="svc.other.local"),
    service("near", "shop", "10.0.0.4", domain="xsvc.cluster.local"),
    service("aaa", "data", "10.0.0.5"),
    service("zzz", "data", "10.0.0.5"),
    external("aaa.data", "10.0.0.6"),
    external("zzz.data", "10.0.0.6"),
    external("Pay.Example.com.", "10.0.0.7"),
    external("*.example.com", "10.0.0.8"),
    external("*.eu.example.com", "10.0.0.9"),
    external("empty.test"),
    external("many.test", *HUNDRED),
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("api.shop.svc.cluster.local", ["10.0.0.1"]),
        ("api.shop.svc", ["10.0.0.1"]),
        ("api.shop", ["10.0.0.1"]),
        ("api", ["10.0.0.1"]),
        ("api.shop.svc.clusterset.local", ["10.0.0.1"]),
        ("db.data", ["10.0.0.2"]),
        ("db", [OUTSIDE]),
        ("far.shop.svc.other.local", ["10.0.0.3"]),
        ("far.shop", [OUTSIDE]),
        ("near.shop", [OUTSIDE]),
        ("aaa.data", ["10.0.0.6"]),
        ("zzz.data", ["10.0.0.6"]),
        ("pay.EXAMPLE.com", ["10.0.0.7"]),
        ("a.b.example.com", ["10.0.0.8"]),
        ("a.eu.example.com", ["10.0.0.9"]),
        ("example.com", [OUTSIDE]),
        (r"api\.shop", [OUTSIDE]),
        (r"a\.example.com", [OUTSIDE]),
        (rf"pay.example.com\.{SEARCH}", [OUTSIDE]),
        (".", [OUTSIDE]),
        ("empty.test", [OUTSIDE]),
        (f"db.data.{SEARCH}", ["db.data.", "10.0.0.2"]),
        (f"api.{SEARCH}.{SEARCH}", [f"api.{SEARCH}.", "10.0.0.1"]),
        (f"a.example.com.{SEARCH}", ["a.example.com.", "10.0.0.8"]),
        ("pay.example.com.svc.cluster.local", [OUTSIDE]),
    ],
)
async def test_a_name_resolves(proxy, client, name, expected):
    proxy.learn(MESH)
    assert await client.resolve(name) == expected


async def test_an_answer_is_authoritative_and_keeps_the_questions_case(proxy, client, tcp):
    proxy.learn(MESH)

    reply = await client.ask(f"aPi.ShoP.{SEARCH.upper()}", "AAAA", tcp=tcp)

    assert dns.flags.to_text(reply.flags) == "QR AA RD RA"
    assert [rrset.to_text() for rrset in reply.answer] == [
        f"aPi.ShoP.{SEARCH.upper()}. 30 IN CNAME aPi.ShoP.",
        "aPi.ShoP. 30 IN AAAA fd00::1",
    ]


@pytest.mark.parametrize("name", ["db.data", f"db.data.{SEARCH}"])
async def test_a_known_name_without_that_family_is_empty(proxy, client, outside, name):
    proxy.learn(MESH)
    reply = await client.ask(name, "AAAA")
    assert (reply.rcode(), reply.answer, outside.over_udp) == (NOERROR, [], [])


@pytest.mark.parametrize("question", [{"kind": "SRV"}, {"rdclass": "CH"}])
async def test_other_questions_about_a_known_name_are_forwarded(proxy, client, question):
    proxy.learn(MESH)
    assert await client.resolve("api", **question) == [OUTSIDE]


@pytest.mark.parametrize("options", [{"tcp": True}, {"payload": 4096}])
async def test_a_hundred_records_arrive_shuffled(proxy, client, options):
    proxy.learn(MESH)
    first, second = [await client.ask("many.test", **options) for _ in range(2)]
    assert not first.flags & dns.flags.TC
    assert sorted(records(first)) == sorted(HUNDRED)
    assert records(first) != records(second)


@pytest.mark.parametrize(("payload", "room"), [(None, 512), (100, 512), (1232, 1232)])
async def test_what_does_not_fit_is_truncated(proxy, client, payload, room):
    proxy.learn(MESH)

    wire = await client.exchange(
        dns.message.make_query("many.test", "A", payload=payload).to_wire()
    )

    reply = dns.message.from_wire(wire)
    assert room - 16 < len(wire) <= room
    assert reply.flags & dns.flags.TC
    assert reply.edns == (0 if payload else -1)
    assert set(records(reply)) < set(HUNDRED)


async def test_an_alias_too_long_for_udp_is_truncated(proxy, client):
    proxy.learn(MESH)
    bare = ".".join(["x" * 53] * 4) + ".xx.example.com"  # with SEARCH, the longest name
    name = f"{bare}.{SEARCH}"

    assert (await client.ask(name)).flags & dns.flags.TC
    assert await client.resolve(name, tcp=True) == [f"{bare}.", "10.0.0.8"]


@pytest.mark.loopback
async def test_dig_turns_to_tcp_for_a_truncated_answer(proxy, client):
    needs.programs("dig", package="bind9-dnsutils")
    proxy.learn(MESH)

    command = f"dig -r @127.0.0.1 -p {client.port} +short many.test."
    dig = await asyncio.create_subprocess_exec(*command.split(), stdout=asyncio.subprocess.PIPE)

    assert sorted((await dig.communicate())[0].decode().split()) == sorted(HUNDRED)


async def test_every_name_is_forwarded_before_the_first_table(proxy, client):
    assert (proxy.why_unready(), proxy.table_json()) == (
        "the DNS proxy has no name table yet",
        None,
    )
    assert await client.resolve("example.org") == [OUTSIDE]
    assert await client.resolve(f"api.{SEARCH}") == [OUTSIDE]


async def test_a_table_replaces_the_last_unless_it_cannot_be_read(proxy, client):
    proxy.learn(MESH)
    with pytest.raises(MeshpassError, match="not a valid NameTable"):
        proxy.learn(MESH[:-1])
    assert await client.resolve("api") == ["10.0.0.1"]

    proxy.learn(b"")
    assert await client.resolve("api") == [OUTSIDE]
    assert (proxy.why_unready(), proxy.table_json()) == (None, "{}")


async def test_a_bad_entry_loses_nothing_else(proxy, client, caplog):
    bad = external("bad.test", "10.0.0.256", "", "a\0", "é", "10.0.0.2", "10.0.0.2")
    names = [external(name, "10.0.0.3") for name in ("", "..", "x" * 300, "é.test")]

    proxy.learn(table(bad, *names, service("api", "shop", "10.0.0.1")))

    assert await client.resolve("api") == ["10.0.0.1"]
    assert await client.resolve("bad.test") == ["10.0.0.2"]
    assert await client.resolve(".") == [OUTSIDE]
    assert "bad addresses of 1 name(s), such as bad.test" in caplog.text


async def test_the_table_is_read_by_istios_field_numbers_and_shown_as_istio_does(proxy):
    entry = b"\x0a\x0810.0.0.2\x12\x0aKubernetes\x1a\x02db\x22\x04data\x2a\x01x"
    pair = b"\x0a\x19db.data.svc.cluster.local\x12" + bytes([len(entry)]) + entry

    proxy.learn(b"\x0a" + bytes([len(pair)]) + pair)

    served = {"ips": ["10.0.0.2"], "registry": "Kubernetes"}
    sent = served | {"shortname": "db", "namespace": "data", "altHosts": ["x"]}
    assert json.loads(proxy.table_json())["table"] == {
        "db.data.svc.cluster.local": sent,
        **dict.fromkeys(["db.data.svc.cluster.local.", "db.data.svc.", "db.data.", "x."], served),
    }
