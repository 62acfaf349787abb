"""Finds the virtual host that a Host header would match in a scope's full routes."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from meshpass._internal.xds.on_demand.names import CATCH_ALL, domains_for
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.routes import as_domain
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.on_demand.ports import ScopePorts
from meshpass_istiod.translate.routes.route_tables import http_hosts, other_hosts
from meshpass_istiod.translate.routes.virtual_service_to_routes import RouteBuilder
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.routes.route_configurations import VirtualHost

_MOST_CACHED = 8192  # callers choose the names

ByDomain = dict[str, VirtualHost]


class ScopeHosts:
    """A sidecar scope's virtual hosts.

    It runs the full view's `RouteBuilder` on just the services that could have the name.
    """

    def __init__(self, scope: SidecarScope, ports: ScopePorts) -> None:
        self._scope, self._ports = scope, ports
        self._index = scope.directory.index
        self._all: dict[str, tuple[VirtualHost, ...]] = {}
        self._by_domain: dict[int, ByDomain] = {}
        self._matches: dict[tuple[int, str], tuple[VirtualHost, str]] = {}

    def match(self, port: int, host: str) -> tuple[VirtualHost, str]:
        """Returns the virtual host, and its domain that matches."""
        if (found := self._matches.get((port, host))) is None:
            if len(self._matches) > _MOST_CACHED:
                self._matches.clear()
            domains = list(domains_for(host))
            near = self._near(port, domains) if self._scope.is_lazy else None
            hosts = near or self._whole_by_domain(port)
            found = self._matches[port, host] = next((hosts[x], x) for x in domains if x in hosts)
        return found

    def of_routes(self, name: str) -> tuple[VirtualHost, ...]:
        """Returns all the virtual hosts of a port's routes, or of one service's."""
        if name not in self._all and (found := self._build(name)):
            self._all[name] = found
        return self._all.get(name, ())

    def prepare(self, service: Service) -> object:
        """Builds a service's virtual hosts, which `of_routes` finds while the result is held."""
        scope, rest = self._scope, other_hosts(self._scope)
        return [
            RouteBuilder(scope, scope.imports[0], port.number).virtual_hosts([service], rest, [])
            for port in (service.ports if scope.is_lazy else ())
            if _takes_http(service, port.number)
        ]

    def _build(self, name: str) -> tuple[VirtualHost, ...]:
        scope = self._scope
        host, _, digits = name.rpartition(":")
        port = int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 6 else 0
        if not scope.is_lazy:
            build = self._ports.whole(port).routes.get(name)
            return build() if build else () if host else (other_hosts(scope),)
        hosts: Iterable[str] = [host]
        if not host and (known := self._index.ports.get(port)):
            hosts = (*known.http, *known.addressed, *known.unaddressed)
        services = [item for item in scope.among(hosts) if _takes_http(item, port)]
        if host and not services:
            return ()
        return http_hosts(scope, scope.imports[0], name, port, services)

    def _whole_by_domain(self, port: int) -> ByDomain:
        if port not in self._ports.numbers:
            return {CATCH_ALL: other_hosts(self._scope)}
        if (found := self._by_domain.get(port)) is None:
            found = self._by_domain[port] = _by_domain(self.of_routes(str(port)))
        return found

    def _near(self, port: int, domains: list[str]) -> ByDomain | None:
        """Returns None where a rule names a host that is no service, as any service may matter."""
        scope, imports = self._scope, self._scope.imports[0]
        candidates = scope.among(x for name in domains[:-1] for x in self._hosts_called(name))
        services = [item for item in candidates if _takes_http(item, port)]
        own = {item.host for item in services}
        if domains[0] not in own:
            named = {x for name in domains[:-1] for x in (name, name.removesuffix("."))}
            if any(imports.virtual_services.names(x.strip("[]")) for x in named - own):
                return None
        aliases = [item for item in candidates if item.alias_for]
        builder = RouteBuilder(scope, imports, port)
        return _by_domain(builder.virtual_hosts(services, other_hosts(scope), aliases))

    def _hosts_called(self, name: str) -> Iterator[str]:
        """Undoes `domains_of`: yields each host that could have this domain."""
        namespace, domain = self._scope.scope_key.namespace, self._scope.rules.domain
        for stem in {name, name.removeprefix("*.")}:
            yield from (stem, stem.removesuffix("."), stem.strip("[]"))
            yield from (f"{stem}.{x}{domain}" for x in (f"{namespace}.svc.", "svc.", ""))
            yield from self._index.by_domain.get(stem, ())
            yield from self._allocated.get(stem, ())

    @cached_property
    def _allocated(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for (_, host), address in self._scope.reach.owners.allocated.items():
            found.setdefault(as_domain(address), []).append(host)
        return found


def _takes_http(service: Service, port: int) -> bool:
    return not service.alias_for and any(
        number == port and (protocol.is_http or protocol is Protocol.SNIFFED)
        for _, number, protocol in service.ports
    )


def _by_domain(hosts: Iterable[VirtualHost]) -> ByDomain:
    return {domain.lower(): host for host in hosts for domain in host.domains}
