"""Assembles the HTTP, TCP and TLS routes of a sidecar's outbound listeners."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.virtual_service.matches import TcpMatch
from meshpass_istiod.config.virtual_service.spec import RouteDestination
from meshpass_istiod.ir.clusters import (
    PASSTHROUGH_CLUSTER,
)
from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.ir.routes import Backend, Routing
from meshpass_istiod.model.services import Service, cluster_name
from meshpass_istiod.translate.routes.virtual_service_to_routes import RouteBuilder
from meshpass_istiod.translate.sidecar_scope import Imports, SidecarScope
from meshpass_istiod.xds.generators.routes.route_configurations import (
    VirtualHost,
    catch_all,
    virtual_host,
)


class OpaqueRoute(NamedTuple):
    """A route for a TCP or TLS connection, which is not read as HTTP."""

    clusters: tuple[tuple[str, int], ...]  # with their weights
    server_names: tuple[str, ...] = ()
    subnets: tuple[str, ...] = ()  # of the original destination
    author: str = ""  # the namespace of its VirtualService, if it has one


def http_hosts(
    scope: SidecarScope, imports: Imports, name: str, port: int, services: Sequence[Service]
) -> tuple[VirtualHost, ...]:
    """The virtual hosts of the routes for the requests that reach `port`, which `services` have.

    Routes that are named `<host>:<port>` are for that service's own address, so any Host will do.
    """
    builder = RouteBuilder(scope, imports, port)
    if len(services) == 1 and name == f"{services[0].host}:{port}":
        return (virtual_host(name, ("*",), builder.routing_for(services[0])),)
    return tuple(builder.virtual_hosts(services, other_hosts(scope)))


def other_hosts(scope: SidecarScope) -> VirtualHost:
    return catch_all(PASSTHROUGH_CLUSTER if scope.passes_unknown else None)


def routed_hosts(
    scope: SidecarScope, imports: Imports, port: int, services: Sequence[Service]
) -> Iterator[object]:
    """Builds the costly parts of `http_hosts` one by one. It finds those that are still held."""
    return RouteBuilder(scope, imports, port).routed_hosts(services)


def opaque_routes(
    scope: SidecarScope, imports: Imports, service: Service, port: int
) -> list[OpaqueRoute]:
    """Returns a service's TCP or TLS routes in order, with no two for one match."""
    builder = RouteBuilder(scope, imports, port)
    is_tls = any(item.number == port and item.protocol is Protocol.TLS for item in service.ports)
    routes: dict[tuple[frozenset[str], ...], OpaqueRoute] = {}
    for route in (_tls_routes if is_tls else _tcp_routes)(builder, service.host, port):
        routes.setdefault((frozenset(route.server_names), frozenset(route.subnets)), route)
        if not (route.server_names or route.subnets):
            return [*routes.values()]
    if is_tls and routes:  # as in Istio, a name that no route has does not reach the service
        return [*routes.values()]
    return [*routes.values(), OpaqueRoute(((cluster_name(service.host, port), 1),))]


def proxyless_routing(scope: SidecarScope, service: Service, port: int) -> Routing | Backend:
    """Returns a service's routes for proxyless gRPC, as the plan that `grpc_routes` takes."""
    importers = (item for item in scope.imports if service.host in item.services)
    return RouteBuilder(scope, next(importers, scope.imports[-1]), port).routing_for(service)


def tcp_upstream(scope: SidecarScope, clusters: tuple[tuple[str, int], ...]) -> TcpUpstream:
    """Adds DestinationRule limits. A filter has one set, so the first cluster's apply to all."""
    _, port, subset, host = clusters[0][0].split("|", 3)
    if not (service := scope.services.get(host)):
        return TcpUpstream(clusters)
    policy = scope.rules.destination_rules.policy_for(scope.scope_key, service, int(port), subset)
    pool, balancer = policy.connection_pool, policy.load_balancer
    return TcpUpstream(
        clusters,
        pool.tcp.idle_timeout if pool else None,
        pool.tcp.max_connection_duration if pool else None,
        bool(balancer and balancer.consistent_hash and balancer.consistent_hash.use_source_ip),
    )


def _tcp_routes(builder: RouteBuilder, host: str, port: int) -> Iterator[OpaqueRoute]:
    for virtual_service in builder.virtual_services.for_connections_to(host):
        for route in virtual_service.tcp:
            for match in route.match or [TcpMatch()]:
                if builder.source.meets(match, port):
                    clusters = _clusters(builder, route.route)
                    yield OpaqueRoute(
                        clusters, (), match.destination_subnets, virtual_service.namespace
                    )


def _tls_routes(builder: RouteBuilder, host: str, port: int) -> Iterator[OpaqueRoute]:
    for virtual_service in builder.virtual_services.for_connections_to(host):
        for route in virtual_service.tls:
            for match in route.match:
                if builder.source.meets(match, port):
                    clusters = _clusters(builder, route.route)
                    yield OpaqueRoute(
                        clusters,
                        match.sni_hosts,
                        match.destination_subnets,
                        virtual_service.namespace,
                    )


def _clusters(
    builder: RouteBuilder, destinations: Sequence[RouteDestination]
) -> tuple[tuple[str, int], ...]:
    return tuple(
        (builder.backend(item.destination).cluster, item.weight or 1) for item in destinations
    )
