"""The agent's and the library's own limits hold at their figures, and refuse one more."""

import asyncio
import socket
import tempfile
from contextlib import AsyncExitStack, closing
from pathlib import Path

import dns.message
import dns.rcode
import pytest

from meshpass._client.grpc_bridge import GrpcBridge
from meshpass._internal.addresses import Address, verify_fits_socket
from meshpass._internal.errors import MeshpassError
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.dns import forwarder, tcp
from meshpass_agent.dns.framing import framed, read_framed
from meshpass_agent.dns.messages import Query
from meshpass_agent.http.client import HttpReply
from meshpass_agent.status.exposition import whole_lines
from tests.agent.dns.rig import eventually
from tests.bad_input.conftest import capped
from tests.support.programs import save
from tests.support.waiting import PATIENCE

KIB, MIB = 2**10, 2**20


def overridden(world, istiod, text):
    agent = world.agent(istiod, envoy=True, ISTIO_BOOTSTRAP_OVERRIDE="more.yaml")
    save(agent.folder / "more.yaml", text)
    return agent


def test_an_override_of_100_kib_reaches_envoy(world, istiod):
    value = "é😀" * 17_000
    text = f"node: {{metadata: {{2026-01-01: {value}, b: [1, true]}}}}".encode().ljust(100 * KIB)
    agent = capped(overridden(world, istiod, text.decode()).start()).ready()

    metadata = agent.admin("/server_info").json["node"]["metadata"]
    agent.stop()

    assert (metadata["2026-01-01"], metadata["b"]) == (value, [1, True])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{}".ljust(100 * KIB + 1), "larger than the limit of 102,400"),
        (f"a: &a {'b' * 50_000}\nc: [{'*a,' * 200}]", "as JSON, over the limit of 131,071"),
    ],
    ids=["file", "expanded"],
)
def test_a_larger_override_is_refused_by_name(world, istiod, text, problem):
    message = overridden(world, istiod, text).refusal()
    assert problem in message
    assert "ISTIO_BOOTSTRAP_OVERRIDE" in message


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("chunk", [50_000, 61_681])  # the second divides 1 MiB + 1
async def test_of_a_line_of_metrics(chunk, ending):
    async def passed(size):
        page = b"#".ljust(size, b"a") + ending

        async def body():
            for start in range(0, len(page), chunk):
                yield page[start : start + chunk]

        return sum([len(block) async for block in whole_lines(HttpReply(200, [], body()))])

    assert await passed(MIB) == MIB + 1
    for size in (MIB + 1, 10 * MIB):
        with pytest.raises(MeshpassError, match="longer than 1 MiB"):
            await passed(size)


def test_of_the_groups_to_capture():
    def read(count):
        return CaptureOptions([], {"ISTIO_OUTBOUND_OWNER_GROUPS": ",".join(map(str, range(count)))})

    assert len(read(64).outbound_groups) == 64
    for count in (65, 6400):
        with pytest.raises(MeshpassError, match="from 1 to 64"):
            read(count)


def test_of_a_sockets_path():
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as link:
        verify_fits_socket(Path(path := f"{folder}/".ljust(107, "a")), "")
        link.bind(path)
        with pytest.raises(MeshpassError, match="limit of 107 bytes"):
            verify_fits_socket(Path(f"{path}a"), "")


def test_of_the_temporary_folder(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:

        def path_under(length):
            Path(name := f"{folder}/".ljust(length, "a")).mkdir()
            monkeypatch.setattr(tempfile, "tempdir", name)
            with closing(GrpcBridge()) as bridge:
                return bridge._new_path()

        assert path_under(77)
        with pytest.raises(MeshpassError, match="Shorten TMPDIR"):
            path_under(78)


async def test_of_forwarded_dns_queries(monkeypatch):
    asked, answering = [], asyncio.Event()

    async def ask(_, query, patience):
        asked.append(query)
        await answering.wait()
        return query.failure(dns.rcode.NXDOMAIN)

    monkeypatch.setattr(forwarder.Nameserver, "ask", ask)
    forward = forwarder.Forwarder([Address("127.0.0.1", 1)], 3600, parallel=False).forward
    query = Query.parse(dns.message.make_query("a.", "A").to_wire(), over_tcp=False)
    replies = asyncio.gather(*(forward(query) for _ in range(1100)))

    await eventually(lambda: len(asked) >= 256)
    assert len(asked) == 256
    answering.set()
    codes = [reply[3] & 15 for reply in await replies]
    assert codes == [dns.rcode.NXDOMAIN] * (256 + 768) + [dns.rcode.SERVFAIL] * 76


async def dns_port(held, respond):
    """A function that connects to it."""
    listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
    await held.enter_async_context(tcp.TcpServer(respond).serving(listener))

    async def connect():
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        held.callback(writer.close)
        return reader, writer

    return connect


async def test_of_dns_connections(monkeypatch):
    async def echo(query):
        return query

    async def used(reader, writer):
        writer.write(framed(b"a"))
        assert await read_framed(reader) == b"a"
        return reader, writer

    monkeypatch.setattr(tcp, "IDLE_SECONDS", 3600)
    async with asyncio.timeout(PATIENCE), AsyncExitStack() as held:
        connect = await dns_port(held, echo)
        links = [await used(*await connect()) for _ in range(129)]
        assert await links[0][0].read() == b""
        await used(*links[1])


async def test_of_unanswered_dns_queries():
    asked, answering = [], asyncio.Event()

    async def respond(query):
        asked.append(query)
        await answering.wait()
        return query

    async with asyncio.timeout(PATIENCE), AsyncExitStack() as held:
        reader, writer = await (await dns_port(held, respond))()
        writer.write(framed(b"a") * 1600)
        await eventually(lambda: len(asked) >= 16)
        at_once = len(asked)
        answering.set()
        assert await reader.readexactly(3 * 1600) == framed(b"a") * 1600
    assert at_once == 16
