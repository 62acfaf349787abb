"""Joins the servers of one port into a listener. In a conflict the older server wins."""

from collections.abc import Mapping
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.gateway import Topology
from meshpass_istiod.credentials.names import secret_names_of
from meshpass_istiod.discovery import proxy_ports
from meshpass_istiod.discovery.gateways.routing import ServerRoutes, http_routes
from meshpass_istiod.discovery.gateways.servers import GatewayServer
from meshpass_istiod.discovery.generators.filters import WILDCARDS, TcpUpstream
from meshpass_istiod.discovery.generators.gateway_listeners import Chain, Edge, gateway_listener
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.model.services import Pairs


class Post(NamedTuple):
    """All of a gateway proxy, besides its scope, that its listeners depend on."""

    servers: tuple[GatewayServer, ...]
    labels: Pairs
    target_ports: tuple[tuple[int, int], ...]  # by the port of a service that leads to it
    topology: Topology
    is_unprivileged: bool


class Listening:
    def __init__(self, scope: Scope, post: Post) -> None:
        self.listeners: list[Resource] = []
        self.routes: list[Resource] = []
        self.warnings: list[str] = []
        self.has_tcp_port = False
        self._post = post
        self._secrets: set[str] = set()
        rules, counts = scope.rules, scope.viewpoint.counts_requests
        edge = Edge(
            post.topology,
            rules.paths,
            rules.trust_domains,
            counts,
            rules.mesh.mesh_mtls,
            rules.mesh.tls_defaults,
        )
        labels = dict(post.labels)
        for bind, servers in self._by_address().items():
            routed = [ServerRoutes(scope, server, labels) for server in servers]
            is_tls = servers[0].spec.is_tls
            if chains := (self._tls_chains if is_tls else self._plain_chain)(bind, routed):
                versions = scope.viewpoint.ip_versions
                hosts = [bind.host] if bind.host else [WILDCARDS[item] for item in versions]
                binds = tuple(Address(host, bind.port) for host in hosts)
                self.listeners.append(gateway_listener(binds, is_tls, tuple(chains), edge))
                self.has_tcp_port |= any(chain.upstream for chain in chains)
        self.secret_names = frozenset(self._secrets)

    def _by_address(self) -> dict[Address, list[GatewayServer]]:
        found: dict[Address, list[GatewayServer]] = {}
        targets = dict(self._post.target_ports)
        for server in self._post.servers:
            number, host = server.spec.port.number, server.spec.bind
            bind = Address("" if host in WILDCARDS.values() else host, targets.get(number, number))
            if problem := self._obstacle(server, bind, found):
                self.warnings.append(f"{server} is left out: {problem}")
            else:
                found.setdefault(bind, []).append(server)
        return found

    def _obstacle(
        self, server: GatewayServer, bind: Address, taken: Mapping[Address, list[GatewayServer]]
    ) -> str | None:
        if bind.port in proxy_ports.BOUND:
            return f"port {bind.port} is one of the proxy's own"
        if self._post.is_unprivileged and bind.port < proxy_ports.FIRST_UNPRIVILEGED:
            return f"the proxy may not bind port {bind.port}; give its Service a higher targetPort"
        for other, (first, *_) in taken.items():
            if other == bind and _kind_of(first) != _kind_of(server):
                return f"{first} has port {bind.port} for {first.spec.port.protocol}"
            if other.port == bind.port and bool(other.host) != bool(bind.host):
                return f"{first} has port {bind.port} with another bind"
        return None

    def _plain_chain(self, bind: Address, servers: list[ServerRoutes]) -> list[Chain]:
        if servers[0].server.spec.reads_http:
            name = ".".join(filter(None, ("http", str(bind.port), bind.host)))
            self.routes.append(http_routes(name, servers, {}))
            return [Chain((), routes=name)]
        routed = [(item.server, found) for item in servers if (found := self._tcp_of(item))]
        for server, _ in routed[1:]:
            self.warnings.append(f"{server} is left out: {routed[0][0]} has port {bind.port}")
        return [Chain((), upstream=upstream) for _, upstream in routed[:1]]

    def _tls_chains(self, bind: Address, servers: list[ServerRoutes]) -> list[Chain]:
        by_name: dict[str, GatewayServer] = {}
        chains: list[Chain] = []
        https: dict[str, ServerRoutes] = {}

        def claim(name: str, server: GatewayServer) -> bool:
            if is_free := name not in by_name:
                by_name[name] = server
            elif by_name[name] is not server:
                self.warnings.append(f"{server} does not get {name}, as {by_name[name]} has it")
            return is_free

        for item in servers:
            server = item.server
            if not (tls := server.spec.termination):
                passed = [pair for pair in item.passthrough() if claim(pair[0], server)]
                chains += [Chain((name,), upstream=upstream) for name, upstream in passed]
            elif names := tuple(name for name in server.hosts() if claim(name, server)):
                self._secrets.update(secret_names_of(tls))
                if server.spec.reads_http:
                    https[routes := _routes_name(server, bind, names[0])] = item
                    chains.append(Chain(names, tls, routes=routes))
                else:
                    chains.append(Chain(names, tls, upstream=self._tcp_of(item)))
        self.routes += [http_routes(name, [item], by_name) for name, item in https.items()]
        return chains

    def _tcp_of(self, item: ServerRoutes) -> TcpUpstream | None:
        if not (upstream := item.tcp()):
            self.warnings.append(f"{item.server}: no VirtualService has a tcp route for it")
        return upstream


def _kind_of(server: GatewayServer) -> str:
    """Servers of one kind can share a port."""
    return "tls" if server.spec.is_tls else "http" if server.spec.reads_http else "tcp"


def _routes_name(server: GatewayServer, bind: Address, host: str) -> str:
    """By a host that it alone has, and not its position, so a new server drains no other."""
    return f"https.{bind}.{server.gateway_name}/{server.spec.port.name}/{host}"
