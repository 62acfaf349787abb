"""The routes and destinations that one proxy has, and the resource behind each."""

from collections.abc import Iterator, Sequence

from meshpass_istiod.admin.status.facts import DetailItem
from meshpass_istiod.admin.status.wording import extras_of, match_in_words
from meshpass_istiod.config.virtual_service.matches import TcpMatch
from meshpass_istiod.config.virtual_service.spec import RouteDestination
from meshpass_istiod.ir.routes import RouteRule
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, Workload
from meshpass_istiod.translate.gateway_api.route_rules import ConvertedRoute
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.gateways.server_routes import ServerRoutes
from meshpass_istiod.translate.gateways.servers import GatewayServer
from meshpass_istiod.translate.routes.resolved_virtual_service import (
    ResolvedVirtualService,
    RouteSource,
)
from meshpass_istiod.translate.sidecar_scope import SidecarScope


class ProxyRoutes:
    """Describes one proxy's routes and destinations in words."""

    def __init__(self, scope: SidecarScope, catalog: Catalog, workload: Workload) -> None:
        self._scope, self._catalog, self._workload = scope, catalog, workload
        self._rules = scope.rules.destination_rules

    def of_sidecar(self) -> Iterator[DetailItem]:
        namespace, seen = self._workload.namespace, set()
        source = RouteSource(namespace, dict(self._workload.labels))
        for _, _, index in self._scope.imports:
            for resolved in (resolved for resolved in index.resolved if resolved not in seen):
                if not (hosts := index.hosts_of(resolved)):
                    continue
                seen.add(resolved)
                kinds = (self._http, self._tls, self._tcp)
                lines = [line for kind in kinds for line in kind(resolved, source, None)]
                for host in hosts if _has_http(resolved, source) else ():
                    used = (item for item in index.for_requests_to(host) if _has_http(item, source))
                    if (first := next(used)) is not resolved:
                        lines.append(f"requests to {host} go by {first.key}, and not by these")
                if lines:
                    yield DetailItem(", ".join(hosts), str(resolved.key), lines)

    def of_gateway(self, servers: Sequence[GatewayServer]) -> Iterator[DetailItem]:
        rules, labels = self._scope.rules, dict(self._workload.labels)
        protection = GatewayHostOwnership.of(servers, rules.virtual_services, self._scope.reach)
        for server in protection.servers:
            if server.listener:
                yield from self._of_listener(server, protection)
                continue
            routes = ServerRoutes(self._scope, server, labels, protection)
            spec, port = server.spec, server.spec.port.number
            passes_tls = spec.is_tls and not spec.termination
            kind = self._http if spec.reads_http else self._tls if passes_tls else self._tcp
            for resolved, hosts in routes.bound:
                if lines := list(kind(resolved, routes.source, port)):
                    yield DetailItem(f"{', '.join(hosts)} on port {port}", str(resolved.key), lines)

    def destinations(self) -> Iterator[DetailItem]:
        """Yields the destinations that have a rule, or that no request can reach."""
        for host, service in sorted(self._scope.services.items()):
            destination = self._rules.destination(self._scope.scope_key, service)
            lines = [f"subset {name}{self._health(service, name)}" for name in destination.subsets]
            for port in service.ports:
                if tls := destination.policy(port.number).tls:
                    lines.append(f"port {port.number} has TLS mode {tls.mode or 'DISABLE'}")
            if destination.keys or self._ready(service, "") == 0:
                resource = " and ".join(map(str, destination.keys)) or None
                yield DetailItem(f"{host}{self._health(service, '')}", resource, lines)

    def _of_listener(
        self, server: GatewayServer, protection: GatewayHostOwnership
    ) -> Iterator[DetailItem]:
        port = server.spec.port.number
        for route in server.routes:
            if isinstance(converted := route.converted, ConvertedRoute):
                lines = [*map(self._rule_in_words, converted.rules)]
            else:
                valid = [
                    RouteDestination(destination=x, weight=weight)
                    for x, weight in converted.backends
                    if x
                ]
                lines = [f"TLS -> {', '.join(self._targets(valid)) or 'NO VALID BACKEND'}"]
            if hosts := [x for x in route.hosts if protection.allows(server, route.namespace, x)]:
                yield DetailItem(f"{', '.join(hosts)} on port {port}", str(route.key), lines)

    def _rule_in_words(self, rule: RouteRule) -> str:
        actions = [*self._targets(rule.route.route), *extras_of(rule.route)]
        return f"{match_in_words(rule.match)} -> {', '.join(actions)}"

    def _http(
        self, resolved: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for rule in resolved.rules:
            if source.meets(rule.match, port or rule.match.port):
                yield self._rule_in_words(rule)

    def _tls(
        self, resolved: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for tls in resolved.tls:
            for match in (item for item in tls.match if source.meets(item, port or item.port)):
                names, targets = ", ".join(match.sni_hosts), ", ".join(self._targets(tls.route))
                yield f"TLS for {names} -> {targets}"

    def _tcp(
        self, resolved: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for tcp in resolved.tcp:
            if any(source.meets(item, port or item.port) for item in tcp.match or [TcpMatch()]):
                yield f"TCP -> {', '.join(self._targets(tcp.route))}"

    def _targets(self, targets: Sequence[RouteDestination]) -> Iterator[str]:
        for target in targets:
            host, subset, port = (
                target.destination.host,
                target.destination.subset,
                target.destination.port,
            )
            words = (
                host + (f":{port.number}" if port else "") + (f" subset {subset}" * bool(subset))
            )
            words += f" weight {target.weight}" * (len(targets) > 1)
            if not (service := self._scope.services.get(host)):
                yield f"{words} (NO SUCH SERVICE)"
            elif port and port.number not in {item.number for item in service.ports}:
                yield f"{words} (NO SUCH PORT)"
            elif subset and subset not in self._subsets_of(service):
                yield f"{words} (NO SUCH SUBSET)"
            else:
                yield words + self._health(service, subset)

    def _subsets_of(self, service: Service) -> dict[str, set[tuple[str, str]]]:
        subsets = self._rules.subsets_of(self._scope.scope_key, service)
        return {item.name: set(item.labels.items()) for item in subsets}

    def _health(self, service: Service, subset: str) -> str:
        ready = self._ready(service, subset)
        return "" if ready is None else f" ({ready} ready)" if ready else " (NO READY ENDPOINT)"

    def _ready(self, service: Service, subset: str) -> int | None:
        """Counts the ready endpoints, or returns None where discovery does not choose them."""
        if service.resolution != "STATIC" or service.alias_for or not service.ports:
            return None
        wanted = self._subsets_of(service)[subset] if subset else set()
        return len(
            {
                (item.address, item.labels)
                for item in self._catalog.endpoints_of(service.key)
                if item.is_healthy and wanted.issubset(item.labels)
            }
        )


def _has_http(resolved: ResolvedVirtualService, source: RouteSource) -> bool:
    return any(source.meets(rule.match, rule.match.port) for rule in resolved.rules)
