"""A proxy in this process, and nameservers on loopback that misbehave to order."""

import asyncio
import socket
from argparse import Namespace
from contextlib import AsyncExitStack, asynccontextmanager, closing
from types import SimpleNamespace

import dns.asyncquery
import dns.message
import dns.rrset

from meshpass._proto.name_table_pb2 import NameTable
from meshpass_agent.dns.framing import framed, read_framed
from meshpass_agent.dns.proxy import DnsProxy
from meshpass_agent.settings.configuration import Configuration
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE

SEARCH = "shop.svc.cluster.local"
OUTSIDE = "192.0.2.1"
HUNDRED = [f"10.1.0.{number}" for number in range(100)]


def service(name, namespace, *ips, domain="svc.cluster.local", **fields):
    entry = {"ips": ips, "registry": "Kubernetes", "shortname": name, "namespace": namespace}
    return {f"{name}.{namespace}.{domain}": entry | fields}


def external(host, *ips):
    return {host: {"ips": ips, "registry": "External"}}


def table(*entries):
    merged = {host: info for entry in entries for host, info in entry.items()}
    return NameTable(table=merged).SerializeToString()


def reply_to(query, *ips, rcode=0):
    reply = dns.message.make_response(query)
    reply.set_rcode(rcode)
    if ips:
        reply.answer.append(dns.rrset.from_text(query.question[0].name, 77, "IN", "A", *ips))
    return reply.to_wire(max_size=65535)


def records(reply):
    return [data.to_text() for rrset in reply.answer for data in rrset]


async def eventually(observe):
    async with asyncio.timeout(PATIENCE):
        while not observe():
            await asyncio.sleep(0.005)


class Outside(asyncio.DatagramProtocol):
    """Set `replies` to a function from a query to the messages that are sent back."""

    def __init__(self, host="127.0.0.1"):
        self.host, self.port = host, free_port()
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.replies = lambda query: [reply_to(query, OUTSIDE)]
        self.over_udp, self.over_tcp = [], []

    @asynccontextmanager
    async def serving(self):
        self.transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, (self.host, self.port)
        )
        server = await asyncio.start_server(self._converse, self.host, self.port)
        with closing(self.transport), closing(server):
            yield self

    def datagram_received(self, wire, client):
        query = dns.message.from_wire(wire)
        self.over_udp.append((query, client))
        for reply in self.replies(query):
            self.transport.sendto(reply, client)

    async def _converse(self, reader, writer):
        with closing(writer):
            self.over_tcp.append(query := dns.message.from_wire(await read_framed(reader)))
            writer.writelines([b"", *map(framed, self.replies(query))])
            await reader.read()


class Client:
    def __init__(self, port, host="127.0.0.1"):
        self.host, self.port = host, port

    async def ask(self, name, kind="A", *, tcp=False, **options):
        send = dns.asyncquery.tcp if tcp else dns.asyncquery.udp
        query = dns.message.make_query(name, kind, **options)
        return await send(query, self.host, PATIENCE, self.port)

    async def resolve(self, name, kind="A", **options):
        return records(await self.ask(name, kind, **options))

    async def exchange(self, *datagrams):
        """The first reply, as bytes."""
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as link:
            link.connect((self.host, self.port))
            for datagram in datagrams:
                link.send(datagram)
            async with asyncio.timeout(PATIENCE):
                return await asyncio.get_running_loop().sock_recv(link, 65535)


class Rig(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.resolv_conf = folder / "resolv.conf"
        self.client = Client(free_port())

    async def outside(self, *arguments):
        return await self.enter_async_context(Outside(*arguments).serving())

    def variables(self, *nameservers, host="localhost"):
        lines = [f"nameserver {getattr(server, 'address', server)}" for server in nameservers]
        self.resolv_conf.write_text("\n".join([*lines, f"search {SEARCH} svc.cluster.local"]))
        return {
            "MESHPASS_RESOLV_CONF": str(self.resolv_conf),
            "DNS_PROXY_ADDR": f"{host}:{self.client.port}",
        }

    async def start(self, *nameservers, host="localhost", **variables):
        variables |= self.variables(*nameservers, host=host) | {"POD_NAMESPACE": "shop"}
        (mesh := self.resolv_conf.with_name("mesh")).write_text("defaultConfig: {}")
        flags = Namespace(type="sidecar", meshConfig=mesh, domain="")
        proxy = DnsProxy(SimpleNamespace(config=Configuration(flags, variables)))
        await self.enter_async_context(proxy.serving())
        return proxy

    async def connect(self):
        reader, writer = await asyncio.open_connection(self.client.host, self.client.port)
        self.callback(writer.close)
        return reader, writer
