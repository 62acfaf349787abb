"""Plans the resources of proxyless gRPC clients and servers, which request each by name."""

from collections.abc import Iterator, Set

from meshpass._internal.addresses import Address
from meshpass._internal.pacing import Steps
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.destination_rule.spec import TrafficPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.config.peer_authentication import PeerAuthentication
from meshpass_istiod.ir.authz import REVOCATION, EffectivePolicy
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER, AcceptedServers
from meshpass_istiod.ir.listeners import Mtls
from meshpass_istiod.ir.routes import Routing
from meshpass_istiod.model.services import Endpoint, Port, Service, cluster_name
from meshpass_istiod.translate.inbound.ports import InboundWorkload
from meshpass_istiod.translate.name_table import target_of
from meshpass_istiod.translate.outbound.clusters import AssignmentKey, assignments_of
from meshpass_istiod.translate.routes.domains import other_names
from meshpass_istiod.translate.routes.route_tables import proxyless_routing
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.proxyless import grpc_clusters, grpc_listeners

_ON_EVERY_HOST = ("0.0.0.0", "::", "127.0.0.1", "::1")
_ASKS_FOR_MTLS = ("security.istio.io/tlsMode", "istio")


def client_resources(scope: SidecarScope) -> Steps[dict[str, list[Resource]]]:
    """Returns a client's listeners, routes and clusters, by type URL."""
    strict = _strict_namespaces(scope)
    clusters = {BLACK_HOLE_CLUSTER: grpc_clusters.unreachable_cluster(BLACK_HOLE_CLUSTER)}
    for service in scope.services.values():
        for cluster in _clusters(scope, service, strict):
            clusters[cluster.name] = cluster
            yield
    listeners: dict[str, Resource] = {}
    routes = []
    for service in scope.services.values():
        ports, names = (
            target_of(service, scope.services).ports or service.ports,
            _names_of(scope, service),
        )
        for port in ports if names else ():
            routing = proxyless_routing(scope, service, port.number)
            bare = names if _is_implied(port, ports) else []
            dialled = (*(f"{name}:{port.number}" for name in names), *bare)
            route = grpc_listeners.client_routes(
                cluster_name(service.host, port.number),
                routing,
                dialled if isinstance(routing, Routing) else (),
            )
            routes.append(route)
            for backend in routing.backends if isinstance(routing, Routing) else [routing]:
                if backend.cluster not in clusters:
                    clusters[backend.cluster] = grpc_clusters.unreachable_cluster(backend.cluster)
            for name in dialled:
                listeners.setdefault(name, grpc_listeners.client_listener(name, route.name))
        yield
    return {
        type_urls.LISTENER: [*listeners.values()],
        type_urls.ROUTES: routes,
        type_urls.CLUSTER: [*clusters.values()],
    }


def client_clusters(scope: SidecarScope, services: list[Service]) -> Iterator[Resource]:
    strict = _strict_namespaces(scope)
    return (item for service in services for item in _clusters(scope, service, strict))


def client_assignments(
    scope: SidecarScope, service: Service, endpoints: tuple[Endpoint, ...], caller: AssignmentKey
) -> Iterator[Resource]:
    """Yields a service's endpoints. gRPC has no ORIGINAL_DST, so headless members are listed."""
    destination = scope.destination(service)
    if service.resolution != "STATIC":
        service, endpoints = service._replace(resolution="STATIC"), service.members
    endpoints = tuple(item for item in endpoints if is_ip(item.address))
    assignments = assignments_of(scope.rules.connections, destination, service, endpoints, caller)
    yield from map(grpc_clusters.usable_part, assignments)
    yield grpc_clusters.NO_ENDPOINTS


def server_listeners(host: InboundWorkload, rules: Rules, *, has_rbac: bool) -> list[Resource]:
    return [
        grpc_listeners.server_listener(
            Address(address, port.number),
            rules.trust_domains,
            mtls=_requires_mtls(host, rules, port.number),
            has_rbac=has_rbac,
        )
        for port in host.ports
        for address in dict.fromkeys((*_ON_EVERY_HOST, *host.addresses))
    ]


def routes_without_rbac(
    host: InboundWorkload, rules: Rules, policy: EffectivePolicy, warnings: list[Diagnostic]
) -> Resource:
    """Returns a grpc-js server's routes. It cannot enforce a policy, so under one it refuses all.

    Its RBAC filter is experimental and off by default, and does not find rules on a route.
    """
    has_mtls = any(_requires_mtls(host, rules, port.number) for port in host.ports)
    if not has_mtls:  # no caller has an identity that could have been revoked
        kept = tuple(x for x in policy.policies if (x.namespace, x.name) != REVOCATION)
        policy = policy._replace(policies=kept)
    is_restricted = bool(policy.issuers or policy.enforced("ALLOW", "DENY", "CUSTOM"))
    if host.ports and is_restricted:
        text = "a grpc-js server cannot enforce the policies or revocations that apply to it"
        fix, effect = "give it a sidecar", "it refuses every call"
        warnings.append(Code.POLICY_CAUTION.at(None, (), text, fix, effect=effect))
    elif has_mtls:
        text = "grpc-js checks a caller's trust domain only with GRPC_XDS_EXPERIMENTAL_RBAC=true"
        warnings.append(Code.POLICY_CAUTION.at(None, (), text))
    return grpc_listeners.all_or_nothing_routes(not is_restricted)


def _requires_mtls(host: InboundWorkload, rules: Rules, port: int) -> bool:
    mode = rules.security.mtls_of(host.workload, port)
    if mode is Mtls.PERMISSIVE:  # gRPC cannot take both kinds of caller on one port
        return _ASKS_FOR_MTLS in host.workload.labels
    return mode is Mtls.STRICT


def _names_of(scope: SidecarScope, service: Service) -> list[str]:
    """Returns the names that reach the service, except short ones that are another's host."""
    others = other_names(service, scope.scope_key.namespace, scope.rules.domain)
    names = [service.host, *(name for name in others if name not in scope.services)]
    return [name for name in names if not name.startswith("*")]


def _is_implied(port: Port, ports: tuple[Port, ...]) -> bool:
    """Says whether a name with no port means this one: the only port, or the only HTTP/2 port."""
    return len(ports) == 1 or [item for item in ports if item.protocol.is_http2] == [port]


def _clusters(scope: SidecarScope, service: Service, strict: Set[str]) -> Iterator[Resource]:
    if service.alias_for:
        return
    destination = scope.destination(service)
    subsets = {"": {}, **{name: item.labels for name, item in destination.subsets.items()}}
    for port in service.ports:
        for subset, labels in subsets.items():
            name = cluster_name(service.host, port.number, subset)
            policy = destination.policy(port.number, subset)
            if policy.tls and policy.tls.uses_own_certificates:
                # gRPC has only the mesh's certificates, and must not fall back on plain text.
                yield grpc_clusters.unreachable_cluster(name)
            else:
                servers = _servers(scope, service, policy, strict)
                resolved = _name_to_resolve(service, port, labels)
                yield grpc_clusters.cluster(name, policy, servers, resolved)


def _servers(
    scope: SidecarScope, service: Service, policy: TrafficPolicy, strict: Set[str]
) -> AcceptedServers | None:
    """Returns whom to accept over mutual TLS, or None for plain text.

    gRPC cannot choose between the two for each endpoint, as Envoy does.
    """
    mesh, tls = scope.rules.destination_rules.defaults, policy.tls
    is_automatic = mesh.automatic_mtls and service.in_mesh and service.namespace in strict
    if tls and tls.mode == "ISTIO_MUTUAL":
        identities = tls.subject_alt_names or service.identities
    elif is_automatic and not tls:
        identities = service.identities
    else:
        return None
    return AcceptedServers(identities, mesh.trust_domains, scope.rules.connections.revoked)


def _strict_namespaces(scope: SidecarScope) -> set[str]:
    """Returns the namespaces in which every port of every workload requires mutual TLS."""
    security = scope.rules.security
    loosened = {
        policy.key.namespace
        for policy in scope.rules.config.all(PeerAuthentication)
        for setting in (policy.spec.mtls, *policy.spec.port_level_mtls.values())
        if policy.spec.selector.match_labels and setting.mode in ("DISABLE", "PERMISSIVE")
    }
    namespaces = {service.namespace for service in scope.services.values()} - loosened
    return {name for name in namespaces if security.mtls(name, {}, 0) is Mtls.STRICT}


def _name_to_resolve(service: Service, port: Port, labels: dict[str, str]) -> Address | None:
    """Returns the first healthy DNS endpoint, as gRPC takes only one for a cluster."""
    for item in service.members:
        is_chosen = item.service_port == port.number and set(labels.items()) <= set(item.labels)
        if is_chosen and item.is_healthy and not is_ip(item.address):
            return Address(item.address, item.port)
    return None
