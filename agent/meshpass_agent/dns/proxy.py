"""The DNS proxy: the mesh's names are answered from the name table, and the rest forwarded."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from meshpass._internal.logs import get_logger
from meshpass_agent.dns import metrics, ports, udp
from meshpass_agent.dns.forwarder import Forwarder
from meshpass_agent.dns.messages import BadQueryError, Query
from meshpass_agent.dns.names import Home, NameTableIndex
from meshpass_agent.dns.resolv_conf import ResolvConf
from meshpass_agent.dns.tcp import TcpServer
from meshpass_agent.plan.start_plan import StartPlan

log = get_logger("dns")


class DnsProxy:
    """Answers queries for the mesh's names over UDP and TCP, and forwards the others."""

    def __init__(self, plan: StartPlan) -> None:
        config = plan.config
        self._settings = config.dns
        self._resolv_conf = ResolvConf.named_by(config.dns)
        namespace = config.identity.namespace or ""
        self._home = Home(namespace, config.domain, self._resolv_conf.search_domain)
        self._names: NameTableIndex | None = None

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        addresses = ports.listening_addresses(self._settings.address, self._resolv_conf.nameservers)
        async with AsyncExitStack() as stack:
            pairs = [stack.enter_context(ports.bound(address)) for address in addresses]
            respond = partial(self._respond, self._forwarder([listener for listener, _ in pairs]))
            streams = TcpServer(partial(respond, over_tcp=True))
            for listener, datagrams in pairs:
                await stack.enter_async_context(streams.serving(listener))
                await stack.enter_async_context(
                    udp.serving(datagrams, partial(respond, over_tcp=False))
                )
            log.info("serving DNS on %s", " and ".join(map(str, addresses)))
            yield

    def learn(self, table: bytes) -> None:
        """Take a serialised NameTable in place of the last, which stays if this one is bad."""
        self._names = NameTableIndex(table, self._home)

    def why_unready(self) -> str | None:
        return None if self._names else "the DNS proxy has no name table yet"

    def table_json(self) -> str | None:
        return self._names.as_json() if self._names else None

    def _forwarder(self, listeners: list[socket.socket]) -> Forwarder:
        path, outside = self._resolv_conf.path, []
        for server in self._resolv_conf.nameservers:
            if any(ports.leads_to(server, listener) for listener in listeners):
                log.warning("nameserver %s in %s is this proxy, so it is left out", server, path)
            else:
                outside.append(server)
        if not outside:
            log.warning(
                "%s has no nameserver to forward to, so only the mesh's names will resolve. "
                "Name a file that has one with MESHPASS_RESOLV_CONF.",
                path,
            )
        return Forwarder(outside, self._settings.timeout, parallel=self._settings.parallel)

    async def _respond(self, forwarder: Forwarder, wire: bytes, *, over_tcp: bool) -> bytes | None:
        metrics.QUERIES.add()
        try:
            query = Query.parse(wire, over_tcp=over_tcp)
        except BadQueryError as error:
            return error.reply
        # Before the first table a mesh name is forwarded too. It cannot be told from an outside
        # name with a search domain appended, and some clients stop searching at a SERVFAIL.
        if self._names and query.wants_addresses and (match := self._names.find(query.name)):
            return query.answer(match)
        return await forwarder.forward(query)
