"""The routes and destinations that one proxy has, and the resource behind each."""

from collections.abc import Iterator, Sequence

from meshpass_istiod.admin.status.facts import DetailItem
from meshpass_istiod.admin.status.wording import extras_of, match_in_words
from meshpass_istiod.config.virtual_service.matches import TcpMatch
from meshpass_istiod.config.virtual_service.spec import RouteDestination
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, Workload
from meshpass_istiod.translate.gateways.host_ownership import GatewayHostOwnership
from meshpass_istiod.translate.gateways.server_routes import ServerRoutes
from meshpass_istiod.translate.routes.resolved_virtual_service import (
    ResolvedVirtualService,
    RouteSource,
)
from meshpass_istiod.translate.sidecar_scope import SidecarScope


class ProxyRoutes:
    def __init__(self, scope: SidecarScope, catalog: Catalog, workload: Workload) -> None:
        self._scope, self._catalog, self._workload = scope, catalog, workload
        self._rules = scope.rules.destination_rules

    def of_sidecar(self) -> Iterator[DetailItem]:
        namespace, seen = self._workload.namespace, set()
        source = RouteSource(namespace, dict(self._workload.labels))
        for _, _, shelf in self._scope.imports:
            for book in (book for book in shelf.resolved if book not in seen):
                if not (hosts := shelf.hosts_of(book)):
                    continue
                seen.add(book)
                kinds = (self._http, self._tls, self._tcp)
                lines = [line for kind in kinds for line in kind(book, source, None)]
                for host in hosts if _has_http(book, source) else ():
                    used = (item for item in shelf.for_requests_to(host) if _has_http(item, source))
                    if (first := next(used)) is not book:
                        lines.append(f"requests to {host} go by {first.key}, and not by these")
                if lines:
                    yield DetailItem(", ".join(hosts), str(book.key), lines)

    def of_gateway(self) -> Iterator[DetailItem]:
        rules, labels = self._scope.rules, dict(self._workload.labels)
        servers = rules.gateways.servers_of(self._workload)
        protection = GatewayHostOwnership(servers, rules.virtual_services, self._scope.reach)
        for server in protection.servers:
            routes = ServerRoutes(self._scope, server, labels, protection)
            spec, port = server.spec, server.spec.port.number
            passes_tls = spec.is_tls and not spec.termination
            kind = self._http if spec.reads_http else self._tls if passes_tls else self._tcp
            for book, hosts in routes.bound:
                if lines := list(kind(book, routes.source, port)):
                    yield DetailItem(f"{', '.join(hosts)} on port {port}", str(book.key), lines)

    def destinations(self) -> Iterator[DetailItem]:
        """Those that have a rule, or that no request can reach."""
        for host, service in sorted(self._scope.services.items()):
            destination = self._rules.destination(self._scope.scope_key, service)
            lines = [f"subset {name}{self._health(service, name)}" for name in destination.subsets]
            for port in service.ports:
                if tls := destination.policy(port.number).tls:
                    lines.append(f"port {port.number} has TLS mode {tls.mode or 'DISABLE'}")
            if destination.keys or self._ready(service, "") == 0:
                resource = " and ".join(map(str, destination.keys)) or None
                yield DetailItem(f"{host}{self._health(service, '')}", resource, lines)

    def _http(
        self, book: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for choice in book.rules:
            if source.meets(choice.match, port or choice.match.port):
                actions = [*self._shares(choice.route.route), *extras_of(choice.route)]
                yield f"{match_in_words(choice.match)} -> {', '.join(actions)}"

    def _tls(
        self, book: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for tls in book.tls:
            for match in (item for item in tls.match if source.meets(item, port or item.port)):
                names, shares = ", ".join(match.sni_hosts), ", ".join(self._shares(tls.route))
                yield f"TLS for {names} -> {shares}"

    def _tcp(
        self, book: ResolvedVirtualService, source: RouteSource, port: int | None
    ) -> Iterator[str]:
        for tcp in book.tcp:
            if any(source.meets(item, port or item.port) for item in tcp.match or [TcpMatch()]):
                yield f"TCP -> {', '.join(self._shares(tcp.route))}"

    def _shares(self, shares: Sequence[RouteDestination]) -> Iterator[str]:
        for share in shares:
            host, subset, port = (
                share.destination.host,
                share.destination.subset,
                share.destination.port,
            )
            words = (
                host + (f":{port.number}" if port else "") + (f" subset {subset}" * bool(subset))
            )
            words += f" weight {share.weight}" * (len(shares) > 1)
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
        """None where discovery does not choose the endpoints."""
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


def _has_http(book: ResolvedVirtualService, source: RouteSource) -> bool:
    return any(source.meets(choice.match, choice.match.port) for choice in book.rules)
