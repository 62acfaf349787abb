"""Turns VirtualServices into the routes and virtual hosts of one outbound port."""

from collections.abc import Iterator, Mapping, Sequence, Set

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.virtual_service.spec import Destination
from meshpass_istiod.ir.routes import Backend, Routing, ServiceBackend, as_domain
from meshpass_istiod.model.services import Service, cluster_name, end_of_aliases, wildcards_over
from meshpass_istiod.translate.gateway_api.backends import VisibleServices, ownership_fault
from meshpass_istiod.translate.outbound.destination_rules import PASSTHROUGH_SUBSET
from meshpass_istiod.translate.outbound.service import takes_grpc_web
from meshpass_istiod.translate.routes.domains import domains_of, without_clashes
from meshpass_istiod.translate.routes.resolved_virtual_service import (
    ResolvedVirtualService,
    RouteSource,
)
from meshpass_istiod.translate.sidecar_scope import Imports, SidecarScope
from meshpass_istiod.xds.generators.routes.route_configurations import (
    VirtualHost,
    narrowed,
    virtual_host,
)

_DEFAULT_HTTP_PORT = 80


class RouteBuilder:
    """Applies VirtualServices to the services that one Sidecar egress has on one port.

    It picks the VirtualService for each host and resolves its destinations to clusters. A service
    with no VirtualService gets a default route to its own cluster.
    """

    def __init__(self, scope: SidecarScope, imports: Imports, port: int) -> None:
        scope_key = scope.scope_key
        self.source = RouteSource(scope_key.namespace, dict(scope_key.labels))
        self.virtual_services = imports.virtual_services
        self._scope, self._imports, self._port = scope, imports, port
        self._used: dict[ResolvedVirtualService, Routing | None] = {}

    def virtual_hosts(
        self,
        services: Sequence[Service],
        rest: VirtualHost,
        aliases: Sequence[Service] | None = None,
    ) -> list[VirtualHost]:
        """Returns all the port's virtual hosts. `rest` takes the requests for any other host.

        Given `aliases`, it leaves out every other alias, and the hosts that only rules name.
        """
        hosts = {item.host: self.virtual_host(item) for item in services}
        for alias, routing in self._routed_aliases(aliases):
            if alias.host not in hosts:
                hosts[alias.host] = self._routed_host(alias, routing)
        authors = {item.host: self._authors_of(item) for item in services if item.host[0] == "*"}
        named = self._named_by_rules_alone(hosts.keys()) if aliases is None else {}
        for host, (virtual_service, routing) in named.items():
            hosts[host] = self._serviceless_host(host, virtual_service, routing)
            if host[0] == "*":
                authors[host] = {virtual_service.namespace}
        hosts.pop("*", None)  # the catch-all has it
        found = without_clashes([*hosts.values()])
        wildcards = {
            name: namespaces
            for host, namespaces in authors.items()
            if host in hosts
            for name in hosts[host].domains
            if name[0] == "*"
        }
        return [*found, *self._exceptions(found, wildcards, rest), rest]

    def routed_hosts(self, services: Sequence[Service]) -> Iterator[VirtualHost]:
        """Yields those of `virtual_hosts` that VirtualServices route, with clashes unsettled."""
        for service in services:
            if self.virtual_services.for_requests_to(service.host):
                yield self.virtual_host(service)
        hosts = {item.host for item in services}
        for host, (virtual_service, routing) in self._named_by_rules_alone(hosts).items():
            yield self._serviceless_host(host, virtual_service, routing)

    def routing_for(self, service: Service) -> Routing | Backend:
        routing = self._routing_by_rule(service.host)
        if service.alias_for:
            target = self._target_of(service.host)
            if not (routing := routing or self._routing_by_rule(target)):
                return self.backend(Destination(host=target))
            service = self._scope.services.get(target, service)
        if not routing:
            return self._scope.outbound_service(service).backend(self._port)
        return routing._replace(translates_grpc_web=takes_grpc_web(service, self._port))

    def backend(self, destination: Destination, *, is_passthrough: bool = False) -> Backend:
        """Resolves a destination. An unknown service or subset names a missing cluster."""
        host = self._target_of(destination.host)
        port = destination.port.number if destination.port else self._port
        if isinstance(destination, ServiceBackend) and not self._may_lead_to(destination, host):
            port = 0  # which no service has, so the cluster is missing
        elif isinstance(destination, ServiceBackend) and destination.port_name:
            named = self._scope.services.get(destination.host)
            ports = {item.name: item.number for item in named.ports} if named else {}
            port = ports.get(destination.port_name, 0)
        if not (port and (service := self._scope.services.get(host))):
            retries = self._scope.rules.mesh.default_http_retry_policy
            return Backend(cluster_name(host, port, destination.subset), retries=retries)
        if not destination.port and len(service.ports) == 1:
            port = service.ports[0].number
        is_secured = is_passthrough and self._has_backend_tls(host)
        subset = PASSTHROUGH_SUBSET if is_secured else destination.subset
        return self._scope.outbound_service(service).backend(port, subset)

    def virtual_host(self, service: Service) -> VirtualHost:
        """Returns one service's virtual host, with clashes unsettled."""
        if service.alias_for or self.virtual_services.for_requests_to(service.host):
            return self._routed_host(service, self.routing_for(service))
        outbound_service, domain = self._scope.outbound_service(service), self._scope.rules.domain
        return outbound_service.direct_host(self._port, self.source.namespace, domain)

    def _has_backend_tls(self, host: str) -> bool:
        has_policy = host in self._scope.rules.destination_rules.backend_tls.hosts
        return has_policy and self._scope.scope_key.backend_key_pair is not None

    def _may_lead_to(self, backend: ServiceBackend, target_host: str) -> bool:
        if self._has_backend_tls(backend.host) and target_host != backend.host:
            return False  # the alias's BackendTLSPolicy does not cover its target's cluster
        reach = self._scope.reach
        services = VisibleServices(reach.namespace, reach.unrestricted, self._scope.services.get)
        return not ownership_fault(backend, services)

    def _serviceless_host(
        self, host: str, virtual_service: ResolvedVirtualService, routing: Routing
    ) -> VirtualHost:
        dotted = [f"{host}."] if host in virtual_service.dotted_hosts else []
        return virtual_host(f"{host}:{self._port}", (as_domain(host), *dotted), routing)

    def _authors_of(self, service: Service) -> set[str]:
        """Returns the namespaces that decide where the service's requests go."""
        resolved = self.virtual_services.for_requests_to(service.host)
        return {service.namespace, *(virtual_service.namespace for virtual_service in resolved)}

    def _exceptions(
        self, hosts: list[VirtualHost], authors: Mapping[str, Set[str]], rest: VirtualHost
    ) -> list[VirtualHost]:
        """Takes owned names out of other namespaces' wildcards, whose `authors` are given.

        It matters for a service that this proxy does not import, as that has no host here.
        """
        reach, domain = self._scope.reach, self._scope.rules.domain
        covered = {
            service.host: service
            for wildcard, namespaces in authors.items()
            if not reach.unrestricted.issuperset(namespaces)
            for service in reach.owners.names.under(wildcard)
            if any(port.number == self._port for port in service.ports)
        }
        if not covered:
            return []
        taken = {name: host for host in hosts for name in host.domains}
        moved: dict[VirtualHost, dict[str, None]] = {}
        for service in covered.values():
            allowed = reach.unrestricted | {service.namespace}
            for name in domains_of(service, self.source.namespace, domain):
                over = [] if name in taken else [x for x in wildcards_over(name) if x in taken]
                fitting = [item for item in over if allowed.issuperset(authors.get(item, ()))]
                if over[:1] != fitting[:1]:
                    moved.setdefault(taken[fitting[0]] if fitting else rest, {})[name] = None
                    taken[name] = taken[fitting[0]] if fitting else rest
        return [narrowed(host, tuple(names)) for host, names in moved.items()]

    def _routed_host(self, service: Service, routing: Routing | Backend) -> VirtualHost:
        domains = domains_of(service, self.source.namespace, self._scope.rules.domain)
        return virtual_host(f"{service.host}:{self._port}", domains, routing)

    def _routing_by_rule(self, host: str) -> Routing | None:
        """VirtualServices are not merged: the first that has a route for this proxy is used."""
        for virtual_service in self.virtual_services.for_requests_to(host):
            if routing := self._routing_in(virtual_service):
                return routing
        return None

    def _routing_in(self, virtual_service: ResolvedVirtualService) -> Routing | None:
        if virtual_service not in self._used:
            parent = (
                self._scope.services.get(host) if (host := virtual_service.parent_host) else None
            )
            names = (x.name for x in parent.ports if x.number == self._port) if parent else iter(())
            rules = virtual_service.http_rules(self.source, self._port, next(names, ""))
            backends = [self.backend(item) for rule in rules for item in rule.destinations]
            self._used[virtual_service] = (
                Routing(rules, tuple(backends), self._port) if rules else None
            )
        return self._used[virtual_service]

    def _named_by_rules_alone(
        self, services: Set[str]
    ) -> dict[str, tuple[ResolvedVirtualService, Routing]]:
        """Returns the routed hosts that are no service.

        Such a host has no port, so it gets port 80 and the ports of its VirtualService's services.
        """
        resolved = (
            self.virtual_services.resolved if self._port == _DEFAULT_HTTP_PORT else list(self._used)
        )
        allows = self._scope.reach.allows_host
        serviceless = [
            (host, virtual_service)
            for virtual_service in resolved
            if not virtual_service.parent_host
            for host in virtual_service.hosts
            if host not in services and allows(virtual_service.namespace, host)
        ]
        if not serviceless:
            return {}
        covering = {
            wildcard for host in services for wildcard in self.virtual_services.wildcards_over(host)
        }
        named: dict[str, tuple[ResolvedVirtualService, Routing]] = {}
        for host, virtual_service in serviceless:
            if host not in covering and (routing := self._routing_in(virtual_service)):
                named.setdefault(host, (virtual_service, routing))
        return named

    def _routed_aliases(
        self, aliases: Sequence[Service] | None
    ) -> Iterator[tuple[Service, Routing | Backend]]:
        """Yields aliases with their routes. An unrouted one that leaves the mesh is left out."""
        scope = self._scope
        for alias in scope.aliases if aliases is None else aliases:
            if alias.host not in self._imports.services:
                continue
            target = scope.services.get(self._target_of(alias.host))
            if target and not target.alias_for and self._takes_http(target):
                yield alias, self.routing_for(alias)
            elif self._takes_http(alias) and (routing := self._routing_by_rule(alias.host)):
                yield alias, routing

    def _takes_http(self, service: Service) -> bool:
        return any(
            port.number == self._port
            and (port.protocol.is_http or port.protocol is Protocol.SNIFFED)
            for port in service.ports
        )

    def _target_of(self, host: str) -> str:
        return end_of_aliases(host, self._scope.services.get)
