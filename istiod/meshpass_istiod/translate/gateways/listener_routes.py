"""Applies the HTTPRoutes, GRPCRoutes and TLSRoutes that are attached to a gateway's listener."""

from collections.abc import Container, Iterator
from functools import cache, partial
from weakref import WeakKeyDictionary

from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.ir.routes import Routing
from meshpass_istiod.model.services import wildcards_over
from meshpass_istiod.translate.gateway_api.attachment import Attachment
from meshpass_istiod.translate.gateway_api.route_rules import ConvertedRoute
from meshpass_istiod.translate.gateway_api.tls_routes import ConvertedTlsRoute
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.gateways.servers import GatewayServer, closest_to
from meshpass_istiod.translate.routes.route_tables import tcp_upstream
from meshpass_istiod.translate.routes.virtual_service_to_routes import RouteBuilder
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.routes.gateway import EncodedRoutes, encoded_routes

Fallbacks = tuple[tuple[EncodedRoutes, ...], ...]

_NO_CLUSTER = "unresolved-backend"  # Envoy closes a connection to a cluster that it lacks

# A scope outlives a change of gateways' routes, so only a changed route is resolved again.
_encoded: WeakKeyDictionary[SidecarScope, WeakKeyDictionary[Attachment, EncodedRoutes]] = (
    WeakKeyDictionary()
)


class ListenerRoutes:
    """The routes of one Gateway API listener, for the hosts that no other listener has."""

    def __init__(
        self,
        scope: SidecarScope,
        server: GatewayServer,
        hostnames: Container[str],
        ownership: GatewayHostOwnership,
    ) -> None:
        """`hostnames` are those of all the port's listeners."""
        assert server.listener
        self.server, self.ownership, self.hostname = server, ownership, server.listener.hostname
        self._scope, self._hostnames, self._port = scope, hostnames, server.spec.port.number
        self._listener_for = cache(lambda host: closest_to(host, hostnames))
        self._builder = RouteBuilder(scope, scope.imports[-1], self._port)
        self._wildcards: dict[str, list[tuple[str, EncodedRoutes]]] = {}  # with their namespaces

    @property
    def reserved_hosts(self) -> list[str]:
        """The hosts that need a virtual host even with no route, or another listener gets them."""
        if self.server.spec.is_tls:
            return [self.hostname]
        wider = [x for x in wildcards_over(self.hostname) if x in self._hostnames]
        if self.hostname == "*" or not wider:
            return []
        return [self.hostname, f"{self.hostname}."] if "*" in wider else [self.hostname]

    def allows(self, route: Attachment, host: str) -> bool:
        return self.ownership.allows(self.server, route.namespace, host)

    def http(self) -> Iterator[tuple[str, Attachment, EncodedRoutes]]:
        """Yields each host with each route for it, and the resulting Envoy routes."""
        known = _encoded.setdefault(self._scope, WeakKeyDictionary())
        for route in self.server.routes:
            if (routing := known.get(route)) is None:
                routing = known[route] = self._routing_of(route)
            for host in self._hosts_of(route):
                if host[0] == "*":
                    self._wildcards.setdefault(host, []).append((route.namespace, routing))
                yield host, route, routing

    def fallbacks(self, host: str) -> Fallbacks:
        """Returns the routes of each wildcard over a host, once `http` has ended."""
        if not self._wildcards:
            return ()
        allows, server = self.ownership.allows, self.server
        return tuple(
            tuple(routing for author, routing in self._wildcards[x] if allows(server, author, host))
            for x in wildcards_over(host)
            if x in self._wildcards and x != host
        )

    def connections(self) -> dict[str, tuple[Attachment, TcpUpstream | None]]:
        """Returns the oldest TLSRoute for each server name, with its backends if it has any."""
        found: dict[str, tuple[Attachment, TcpUpstream | None]] = {}
        for route in self.server.routes:
            upstream = self._upstream_of(route)
            for host in self._hosts_of(route):
                found.setdefault(host, (route, upstream))
        return found

    def server_names(self) -> Iterator[tuple[str, float]]:
        """Yields each SNI name that it would take, with the time of its claim."""
        server = self.server
        yield self.hostname, server.host_since(self.hostname)
        for route in () if server.spec.reads_http else server.routes:
            for host in route.hosts:
                if self._listener_for(host) == self.hostname and self.allows(route, host):
                    yield host, self.ownership.since(server, route, host)

    def _hosts_of(self, route: Attachment) -> Iterator[str]:
        for host in route.hosts:
            if self._listener_for(host) != self.hostname:
                continue
            if self.allows(route, host):
                yield host
            else:
                self.ownership.note_route_loss(route, host)

    def _routing_of(self, route: Attachment) -> EncodedRoutes:
        assert isinstance(route.converted, ConvertedRoute)
        rules = route.converted.rules
        backends = (self._builder.backend(item) for rule in rules for item in rule.destinations)
        scheme = "https" if self.server.spec.is_tls else "http"
        return encoded_routes(Routing(rules, tuple(backends), self._port, scheme))

    def _upstream_of(self, route: Attachment) -> TcpUpstream | None:
        assert isinstance(route.converted, ConvertedTlsRoute)
        resolve = partial(self._builder.backend, is_passthrough=not self.server.spec.termination)
        clusters = tuple(
            (resolve(backend).cluster if backend else _NO_CLUSTER, weight)
            for backend, weight in route.converted.backends
        )
        has_valid = any(backend for backend, _ in route.converted.backends)
        return tcp_upstream(self._scope, clusters) if has_valid else None
