"""Applies the VirtualServices that are bound to a gateway's server."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

from meshpass._internal.pacing import Steps
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.virtual_service.matches import TcpMatch
from meshpass_istiod.config.virtual_service.spec import RouteDestination
from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.ir.routes import Routing
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.gateways.listener_routes import ListenerRoutes
from meshpass_istiod.translate.gateways.servers import GatewayServer, closest_to, common_hosts
from meshpass_istiod.translate.routes.resolved_virtual_service import (
    ResolvedVirtualService,
    RouteSource,
)
from meshpass_istiod.translate.routes.route_tables import tcp_upstream
from meshpass_istiod.translate.routes.virtual_service_to_routes import RouteBuilder
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.routes.gateway import (
    EncodedRoutes,
    encoded_routes,
    gateway_host,
    misdirected_host,
)
from meshpass_istiod.xds.generators.routes.route_configurations import route_configuration


class ServerRoutes:
    """The HTTP, TCP and TLS routes that VirtualServices give one server of a gateway."""

    def __init__(
        self,
        scope: SidecarScope,
        server: GatewayServer,
        labels: Mapping[str, str],
        ownership: GatewayHostOwnership,
    ) -> None:
        self.server, self.ownership = server, ownership
        self._scope, self._port = scope, server.spec.port.number
        namespace, name = scope.scope_key.namespace, server.gateway_name
        self.source = RouteSource(namespace, labels, frozenset([name]))
        self._builder = RouteBuilder(scope, scope.imports[-1], self._port)
        self.bound = ownership.bound[server]

    def allows(self, virtual_service: ResolvedVirtualService, host: str) -> bool:
        return self.ownership.allows(self.server, virtual_service.namespace, host)

    def http(self) -> Iterator[tuple[str, ResolvedVirtualService, EncodedRoutes]]:
        """Yields each host with each VirtualService that routes it, and the resulting routes."""
        dotted = self.server.dotted_hosts
        scheme = "https" if self.server.spec.is_tls else "http"
        for virtual_service, hosts in self.bound:
            if rules := virtual_service.http_rules(self.source, self._port):
                destinations = (item for rule in rules for item in rule.destinations)
                backends = tuple(map(self._builder.backend, destinations))
                plan = Routing(rules, backends, self._port, scheme, self.server.spec.is_grpc_web)
                routing = encoded_routes(plan)
                names = [*hosts, *_dotted_names(hosts, dotted, virtual_service)]
                yield from ((name, virtual_service, routing) for name in names)

    def tcp(self, host: str = "") -> TcpUpstream | None:
        """Returns the first matching TCP route, among those allowed for `host` if it is given."""
        bound = (
            virtual_service
            for virtual_service, _ in self.bound
            if not host or self.allows(virtual_service, host)
        )
        routes = (route for virtual_service in bound for route in virtual_service.tcp)
        for route in routes:
            if any(self.source.meets(match, self._port) for match in route.match or [TcpMatch()]):
                return self._upstream(route.route)
        return None

    def passthrough(self) -> Iterator[tuple[str, ResolvedVirtualService, TcpUpstream]]:
        """Yields the TLS routes by server name, for the names that the server allows."""
        found = []
        for virtual_service, hosts in self.bound:
            for route in virtual_service.tls:
                for match in route.match:
                    if self.source.meets(match, self._port):
                        names = common_hosts(map(str.lower, match.sni_hosts), hosts)
                        upstream = self._upstream(route.route)
                        found += [
                            (x, virtual_service, upstream)
                            for x in names
                            if self.allows(virtual_service, x)
                        ]
        # A route's `sniHosts` may be newer than the wildcard in its `hosts`.
        index, namespace = self._scope.rules.virtual_services, self.source.namespace
        yield from sorted(
            found, key=lambda x: (index.group_of(x[1], namespace), index.routed_since(x[1], x[0]))
        )

    def server_names(self) -> Iterator[tuple[str, float]]:
        """Yields each SNI name that it would take, with the time of its claim."""
        server = self.server
        if server.spec.termination:
            yield from ((name, server.host_since(name)) for name in server.hosts())
        else:
            for name, virtual_service, _ in self.passthrough():
                yield name, self.ownership.since(server, virtual_service, name)

    def _upstream(self, destinations: Sequence[RouteDestination]) -> TcpUpstream:
        backend = self._builder.backend
        clusters = tuple(
            (backend(item.destination).cluster, item.weight or 1) for item in destinations
        )
        return tcp_upstream(self._scope, clusters)


def _dotted_names(
    hosts: Sequence[str], on_server: Sequence[str], virtual_service: ResolvedVirtualService
) -> list[str]:
    """Returns the hosts with a final dot that both the server and the VirtualService take."""
    routed = ["*"] if "*" in virtual_service.hosts else virtual_service.dotted_hosts
    both = common_hosts(routed, on_server)
    return [f"{host}." for host in hosts if host != "*" and closest_to(host, both)]


RoutedServer = ServerRoutes | ListenerRoutes
_ByNamespace = dict[str, list[tuple[int, EncodedRoutes]]]  # a wildcard's routes, with their ranks
_Source = tuple[RoutedServer, ResolvedVirtualService | Attachment, EncodedRoutes]


def http_routes(
    name: str, servers: Sequence[RoutedServer], by_name: Mapping[str, GatewayServer]
) -> Steps[Resource]:
    """Builds the RouteConfiguration for servers that share a filter chain.

    `by_name` has all the servers of the port, by SNI.
    """
    routed: dict[str, dict[EncodedRoutes, None]] = {}
    redirected: set[str] = set()
    wildcards: dict[str, _ByNamespace] = {}
    # The hosts that only a Gateway API listener routes, which fall back on its wildcards' routes.
    listeners: dict[str, ListenerRoutes | None] = {}
    sources: dict[str, list[_Source]] = {}  # by host
    for item in servers:
        found = []
        for host, virtual_service, routing in item.http():
            yield
            found.append(host)
            routed.setdefault(host, {})[routing] = None
            sources.setdefault(host, []).append((item, virtual_service, routing))
            if host[0] == "*":
                ranked = wildcards.setdefault(host, {}).setdefault(virtual_service.namespace, [])
                ranked.append((len(routed[host]), routing))
        if (tls := item.server.spec.tls) and tls.https_redirect:
            redirected.update(item.server.hosts(), found)
        listener = item if isinstance(item, ListenerRoutes) else None
        listeners |= dict.fromkeys(found, listener) | dict.fromkeys(listeners.keys() & found)
    routed |= {host: _by_first_claim(host, some) for host, some in sources.items() if len(some) > 1}
    own = [host for x in servers if isinstance(x, ListenerRoutes) for host in x.reserved_hosts]
    routed |= {host: {} for host in (*sorted(redirected), *own) if host not in routed}
    foreign = _foreign_names(servers[0].server, by_name)
    for host, closest, routings in list(_exceptions(servers[0], wildcards, routed)):
        if not routings and by_name.get(host, servers[0].server) is not servers[0].server:
            foreign += () if host in foreign else (host,)
        else:
            routed[host] = dict.fromkeys(routings)
            redirected.update([host] if closest in redirected else [])
    if foreign and any(host[0] == "*" and host[-1] == "." for host in routed):
        # Such a wildcard would take another server's hosts in their other spelling.
        by_name = {**by_name, **{f"{x}.": server for x, server in by_name.items() if x != "*"}}
        foreign += tuple(f"{host}." for host in foreign if host != "*")
    port, hosts = servers[0].server.spec.port.number, []
    for host, merged in routed.items():
        if not foreign or closest_to(host, by_name) not in foreign:
            listener = None if any(x.has_catch_all for x in merged) else listeners.get(host)
            fallbacks = listener.fallbacks(host) if listener else ()
            hosts.append(gateway_host(host, port, tuple(merged), host in redirected, fallbacks))
        yield
    return route_configuration(name, (*hosts, *([misdirected_host(foreign)] if foreign else [])))


def _by_first_claim(host: str, sources: list[_Source]) -> dict[EncodedRoutes, None]:
    """Where several namespaces' servers have a host, the one that routed it first comes first."""
    groups: dict[str, list[_Source]] = {}
    for source in sources:
        groups.setdefault(source[0].server.gateway.namespace, []).append(source)

    def since(group: list[_Source]) -> float:
        name = host.removesuffix(".")
        return min(item.ownership.since(item.server, route, name) for item, route, _ in group)

    ordered = sorted(groups.values(), key=since) if len(groups) > 1 else groups.values()
    return {routing: None for group in ordered for *_, routing in group}


def _exceptions(
    server: RoutedServer, wildcards: Mapping[str, _ByNamespace], routed: Container[str]
) -> Iterator[tuple[str, str, list[EncodedRoutes]]]:
    """Yields each protected host that a wildcard would give to a namespace that may not route it.

    With it come that wildcard, and the routes of the closest wildcard that may have the host.
    """
    ownership, port = server.ownership, server.server.spec.port.number
    for host in dict.fromkeys(x for wildcard in wildcards for x in ownership.hosts_under(wildcard)):
        for name in (host, f"{host}."):
            over = [item for item in wildcards_over(name) if item in wildcards]
            if name in routed or not over:
                continue
            authors = (author for wildcard in over for author in wildcards[wildcard])
            routers = ownership.routers_among(authors, host, port)
            if not routers.issuperset(wildcards[over[0]]):
                allowed = (_routings_of(routers, wildcards[wildcard]) for wildcard in over)
                yield name, over[0], next(filter(None, allowed), [])


def _routings_of(namespaces: Iterable[str], routings: _ByNamespace) -> list[EncodedRoutes]:
    ranked = (item for namespace in sorted(namespaces) for item in routings.get(namespace, ()))
    return [routing for _, routing in sorted(ranked, key=itemgetter(0))]


def _foreign_names(server: GatewayServer, by_name: Mapping[str, GatewayServer]) -> tuple[str, ...]:
    """Returns the hosts that get status 421 on this server, as they need their own connection.

    A wildcard server would otherwise take requests for a host that wants a client certificate.
    A Gateway API listener takes no request for another's host, and gives up none of its own.
    """
    own = [name for name, owner in by_name.items() if owner is server]

    def is_foreign(name: str, owner: GatewayServer) -> bool:
        if server.listener or (owner.listener and closest_to(name, own)):
            return True
        if closest_to(name, own):
            return bool(owner.spec.termination and owner.spec.termination.verifies_clients)
        return not common_hosts([name], own)

    others = ((name, owner) for name, owner in by_name.items() if owner is not server)
    return tuple(name for name, owner in others if is_foreign(name, owner))
