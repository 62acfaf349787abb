"""The DNS proxy inside a real agent, under one client that keeps it busy over UDP."""

import socket
import threading
import time

import dns.message

from benchmarks.report import Row
from benchmarks.usage import resident_mb
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import DELTA
from tests.agent.dns.rig import HUNDRED, service, table
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.world import World

SERVICES, OUTSTANDING, SECONDS = 10_000, 32, 3
SETTLE_SECONDS = 3
_IS_REPLY = 0x80  # in a message's third byte


def measure(world: World) -> list[Row]:
    fake, port = world.fake(), free_port()
    save(resolv_conf := world.folder / "resolv.conf", f"nameserver {_nameserver()}\n")
    without = world.agent(fake).start().ready()
    agent = world.agent(
        fake,
        ISTIO_META_DNS_CAPTURE="true",
        DNS_PROXY_ADDR=f"127.0.0.1:{port}",
        MESHPASS_RESOLV_CONF=str(resolv_conf),
    )
    agent.start().unready("no name table yet")
    time.sleep(SETTLE_SECONDS)
    empty = resident_mb(agent.pid)

    agent.ads(DELTA).subscribe(type_urls.LISTENER)
    stream = fake.stream()
    stream.receive(type_urls.NAME_TABLE)
    services = (service(f"s{n}", "shop", f"10.96.{n // 256}.{n % 256}") for n in range(SERVICES))
    names = table(*services, service("many", "shop", *HUNDRED))
    started = time.monotonic()
    stream.respond(type_urls.NAME_TABLE, {"names": names})
    stream.receive(type_urls.NAME_TABLE)
    load = time.monotonic() - started
    time.sleep(SETTLE_SECONDS)
    return [
        Row("resident, for switching it on", "MB", empty - resident_mb(without.pid)),
        Row(f"and for {SERVICES:,} services", "MB", resident_mb(agent.pid) - empty),
        Row("that table, sent to acknowledged", "s", load),
        Row("answers with one record", "a second", _rate(port, "s1.shop.svc.cluster.local", 1)),
        Row("answers with 100", "a second", _rate(port, "many.shop.svc.cluster.local", 100)),
        Row("queries forwarded", "a second", _rate(port, "example.org", 0)),
    ]


def _nameserver() -> str:
    """Starts one that answers every query with no records, and returns its address."""
    link = socket.socket(type=socket.SOCK_DGRAM)
    link.bind(("127.0.0.1", 0))

    def answer() -> None:
        while True:
            query, client = link.recvfrom(4096)
            link.sendto(query[:2] + bytes([query[2] | _IS_REPLY]) + query[3:], client)

    threading.Thread(target=answer, daemon=True).start()
    return "{}:{}".format(*link.getsockname())


def _rate(port: int, name: str, records: int) -> float:
    query = dns.message.make_query(name, "A", payload=4096).to_wire()
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(SECONDS)
        link.connect(("127.0.0.1", port))
        for _ in range(OUTSTANDING):
            link.send(query)
        answered, end = 0, time.monotonic() + SECONDS
        while time.monotonic() < end:
            wire = link.recv(4096)
            link.send(query)
            answered += 1
    reply = dns.message.from_wire(wire)
    assert (reply.rcode(), sum(map(len, reply.answer))) == (0, records), reply
    return answered / SECONDS
