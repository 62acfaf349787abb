"""Joins the servers of one port into a listener. In a conflict the older claim wins."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import NamedTuple, Self

from meshpass._internal.addresses import Address
from meshpass._internal.pacing import Steps
from meshpass._internal.sidecar import ports as proxy_ports
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.ir.credential_names import secret_names_of
from meshpass_istiod.ir.listeners import (
    WILDCARDS,
    ConnectionManagerOptions,
    GatewayChain,
    TcpUpstream,
)
from meshpass_istiod.model.services import Pairs, wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.gateways.listener_routes import ListenerRoutes
from meshpass_istiod.translate.gateways.server_routes import RoutedServer, ServerRoutes, http_routes
from meshpass_istiod.translate.gateways.servers import GatewayServer
from meshpass_istiod.translate.routes.resolved_virtual_service import ResolvedVirtualService
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.listeners.gateway import gateway_listener

# Gives the chain for a protected host under a wildcard, or None if the wildcard's own will do.
_Exception = Callable[[str], GatewayChain | None]
_Claim = Callable[[str, GatewayServer], bool]  # gives a server a name, if that is free


class GatewayKey(NamedTuple):
    """All of a gateway proxy, besides its scope, that its listeners depend on."""

    servers: tuple[GatewayServer, ...]
    labels: Pairs
    target_ports: tuple[tuple[int, int], ...]  # by the port of a service that leads to it
    topology: Topology
    is_unprivileged: bool


class MergedGateway:
    """The listeners, routes and credential names of all Gateways that select one proxy.

    Gateway proxies with an equal scope and `GatewayKey` share one of these.
    """

    def __init__(self, gateway_key: GatewayKey, ownership: GatewayHostOwnership) -> None:
        """Use `building`, as this leaves it empty."""
        self.listeners: list[Resource] = []
        self.routes: list[Resource] = []
        self.warnings: list[Diagnostic] = []
        self.has_tcp_port = False
        self._gateway_key = gateway_key
        self._secrets: set[str] = set()
        self.ownership = ownership

    @classmethod
    def building(cls, scope: SidecarScope, gateway_key: GatewayKey) -> Steps[Self]:
        ownership = yield from GatewayHostOwnership.deciding(
            gateway_key.servers, scope.rules.virtual_services, scope.reach
        )
        merged = cls(gateway_key, ownership)
        yield from merged._adding_listeners(scope)
        return merged

    @property
    def secret_names(self) -> frozenset[str]:
        return frozenset(self._secrets)

    def _adding_listeners(self, scope: SidecarScope) -> Steps[None]:
        gateway_key = self._gateway_key
        rules = scope.rules
        options = ConnectionManagerOptions(
            gateway_key.topology,
            rules.paths,
            rules.trust_domains,
            rules.mesh.mesh_mtls,
            rules.mesh.tls_defaults,
            rules.mesh.federated_domains,
        )
        labels = dict(gateway_key.labels)
        for bind, servers in (yield from self._by_address()).items():
            hostnames = {server.listener.hostname for server in servers if server.listener}
            routed = [
                ListenerRoutes(scope, server, hostnames, self.ownership)
                if server.listener
                else ServerRoutes(scope, server, labels, self.ownership)
                for server in servers
            ]
            is_tls = servers[0].spec.is_tls
            yield
            chains = yield from (self._tls_chains if is_tls else self._plain_chain)(bind, routed)
            if chains:
                versions = scope.scope_key.ip_versions
                hosts = [bind.host] if bind.host else [WILDCARDS[item] for item in versions]
                binds = tuple(Address(host, bind.port) for host in hosts)
                self.listeners.append(gateway_listener(binds, is_tls, tuple(chains), options))
                self.has_tcp_port |= any(chain.upstream for chain in chains)

    def _by_address(self) -> Steps[dict[Address, list[GatewayServer]]]:
        found: dict[Address, list[GatewayServer]] = {}
        targets = dict(self._gateway_key.target_ports)
        for server in self.ownership.servers:
            number, host = server.spec.port.number, server.spec.bind
            bind = Address("" if host in WILDCARDS.values() else host, targets.get(number, number))
            if problem := self._obstacle(server, bind, found):
                self._conflict(server, f"is left out: {problem}")
            else:
                found.setdefault(bind, []).append(server)
            yield
        return found

    def _obstacle(
        self, server: GatewayServer, bind: Address, taken: Mapping[Address, list[GatewayServer]]
    ) -> str | None:
        if bind.port in proxy_ports.BOUND:
            return f"port {bind.port} is one of the proxy's own"
        if self._gateway_key.is_unprivileged and bind.port < proxy_ports.FIRST_UNPRIVILEGED:
            return f"the proxy may not bind port {bind.port}; give its Service a higher targetPort"
        for other, (first, *_) in taken.items():
            if other == bind and _kind_of(first) != _kind_of(server):
                return f"{first} has port {bind.port} for {first.spec.port.protocol}"
            if other.port == bind.port and bool(other.host) != bool(bind.host):
                return f"{first} has port {bind.port} with another bind"
        return None

    def _plain_chain(self, bind: Address, servers: list[RoutedServer]) -> Steps[list[GatewayChain]]:
        if servers[0].server.spec.reads_http:
            name = ".".join(filter(None, ("http", str(bind.port), bind.host)))
            self.routes.append((yield from http_routes(name, servers, {})))
            return [GatewayChain((), routes=name)]
        opaque = (item for item in servers if isinstance(item, ServerRoutes))
        routed = [(item.server, found) for item in opaque if (found := self._tcp_of(item))]
        for server, _ in routed[1:]:
            self._conflict(server, f"is left out: {routed[0][0]} has port {bind.port}")
        return [GatewayChain((), upstream=upstream) for _, upstream in routed[:1]]

    def _tls_chains(self, bind: Address, servers: list[RoutedServer]) -> Steps[list[GatewayChain]]:
        by_name: dict[str, GatewayServer] = {}
        chains: list[GatewayChain] = []
        https: dict[str, RoutedServer] = {}
        opaque: dict[str, _Exception] = {}  # by server name

        first = yield from _first_claimants(servers)

        def claim(name: str, server: GatewayServer) -> bool:
            holder = by_name.get(name) or first.get(name, server)
            if holder is not server:
                self._conflict(server, f"does not get {name}, as {holder} has it")
            elif name not in by_name:
                by_name[name] = server
                return True
            return False

        for item in servers:
            yield
            server, tls = item.server, item.server.spec.termination
            if not (tls and server.spec.reads_http):
                chains += (
                    self._listener_chains(item, claim, opaque)
                    if isinstance(item, ListenerRoutes)
                    else self._opaque_chains(item, claim, opaque)
                )
            elif names := tuple(name for name in server.hosts() if claim(name, server)):
                self._secrets.update(secret_names_of(tls))
                https[routes := _routes_name(server, bind, names[0])] = item
                chains.append(GatewayChain(names, tls, routes=routes))
        yield from self._adding_routes(https, by_name)
        return [*chains, *self._exceptions(opaque, by_name)]

    def _opaque_chains(
        self, item: ServerRoutes, claim: _Claim, opaque: dict[str, _Exception]
    ) -> Iterator[GatewayChain]:
        """Yields the chains of a TLS server that does not read HTTP."""
        server = item.server
        if not (tls := server.spec.termination):
            for name, virtual_service, upstream in item.passthrough():
                if claim(name, server):
                    opaque[name] = partial(_passthrough_exception, item, virtual_service)
                    yield GatewayChain((name,), upstream=upstream)
        elif names := tuple(name for name in server.hosts() if claim(name, server)):
            self._secrets.update(secret_names_of(tls))
            opaque |= dict.fromkeys(names, partial(_tcp_exception, item))
            yield GatewayChain(names, tls, upstream=self._tcp_of(item))

    def _listener_chains(
        self, item: ListenerRoutes, claim: _Claim, opaque: dict[str, _Exception]
    ) -> Iterator[GatewayChain]:
        """Yields a chain for each name that a TLSRoute has, and one that closes the rest."""
        tls, routed = item.server.spec.termination, item.connections()
        for name, (route, upstream) in routed.items():
            if claim(name, item.server):
                self._secrets.update(secret_names_of(tls) if tls and upstream else ())
                opaque[name] = partial(_tls_route_exception, item, route)
                yield GatewayChain((name,), tls if upstream else None, upstream=upstream)
        if item.hostname not in routed and claim(item.hostname, item.server):
            yield GatewayChain((item.hostname,))

    def _adding_routes(
        self, https: Mapping[str, RoutedServer], by_name: Mapping[str, GatewayServer]
    ) -> Steps[None]:
        for name, item in https.items():
            self.routes.append((yield from http_routes(name, [item], by_name)))
            yield

    def _exceptions(
        self, opaque: Mapping[str, _Exception], by_name: Mapping[str, GatewayServer]
    ) -> Iterator[GatewayChain]:
        """Takes protected hosts out of the wildcard chains that do not read HTTP."""
        for wildcard, exception in opaque.items():
            for host in self.ownership.hosts_under(wildcard):
                closest = next(x for x in (host, *wildcards_over(host)) if x in by_name)
                if closest == wildcard and (chain := exception(host)):
                    yield chain

    def _tcp_of(self, item: ServerRoutes) -> TcpUpstream | None:
        if not (upstream := item.tcp()):
            text = "no VirtualService has a tcp route for it"
            self.warnings.append(
                Code.SERVER_WITHOUT_ROUTE.at(item.server.gateway, item.server.path, text)
            )
        return upstream

    def _conflict(self, server: GatewayServer, predicate: str) -> None:
        self.warnings.append(
            Code.SERVER_CONFLICT.at(server.gateway, server.path, predicate, is_predicate=True)
        )


def _first_claimants(servers: list[RoutedServer]) -> Steps[dict[str, GatewayServer]]:
    """Gives each SNI name to the namespace that claimed it first, and there to its first server."""
    found: dict[str, dict[str, tuple[float, GatewayServer]]] = {}  # by name and namespace
    is_shared = len({item.server.gateway.namespace for item in servers}) > 1
    for item in servers if is_shared else ():
        for name, since in () if item.server.is_placeholder else item.server_names():
            found.setdefault(name, {}).setdefault(
                item.server.gateway.namespace, (since, item.server)
            )
        yield
    return {name: min(some.values(), key=itemgetter(0))[1] for name, some in found.items()}


def _passthrough_exception(
    item: ServerRoutes, virtual_service: ResolvedVirtualService, host: str
) -> GatewayChain | None:
    return None if item.allows(virtual_service, host) else GatewayChain((host,))


def _tls_route_exception(item: ListenerRoutes, route: Attachment, host: str) -> GatewayChain | None:
    return None if item.allows(route, host) else GatewayChain((host,))


def _tcp_exception(item: ServerRoutes, host: str) -> GatewayChain | None:
    if (upstream := item.tcp(host)) == item.tcp():
        return None
    return GatewayChain((host,), item.server.spec.termination, upstream=upstream)


def _kind_of(server: GatewayServer) -> str:
    """Returns "tls", "http" or "tcp". Only servers of one kind can share a port."""
    return "tls" if server.spec.is_tls else "http" if server.spec.reads_http else "tcp"


def _routes_name(server: GatewayServer, bind: Address, host: str) -> str:
    """Names an HTTPS server's routes by a host that only it has.

    A name with its position would change, and drain connections, when another server is added.
    """
    return f"https.{bind}.{server.gateway_name}/{server.spec.port.name}/{host}"
