"""Finds the virtual host that a Host header would match in a scope's full routes."""

from collections.abc import Iterable, Set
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
            found = self._matches[port, host] = self.match_each(port, [host])[0]
        return found

    def match_each(self, port: int, hosts: Iterable[str]) -> list[tuple[VirtualHost, str]]:
        """Matches several names at about the cost of one, if they are one service's."""
        tries = [[*domains_for(host)] for host in hosts]
        near = self._near(port, tries) if self._scope.is_lazy else None
        found = near or self._whole_by_domain(port)
        return [next((found[x], x) for x in domains if x in found) for domains in tries]

    def of_routes(self, name: str) -> tuple[VirtualHost, ...]:
        """Returns all the virtual hosts of a port's routes, or of one service's."""
        if name not in self._all and (found := self._build(name)):
            self._all[name] = found
        return self._all.get(name, ())

    def prepare(self, service: Service) -> object:
        """Builds a service's virtual hosts, which `of_routes` finds while the result is held."""
        scope = self._scope
        return [
            RouteBuilder(scope, scope.imports[0], port.number).virtual_host(service)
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

    def _near(self, port: int, tries: list[list[str]]) -> ByDomain | None:
        """Returns None where a rule names a host that is no service, as any service may matter."""
        scope, imports = self._scope, self._scope.imports[0]
        every = {name for domains in tries for name in domains[:-1]}
        candidates = scope.among(filter(scope.directory.defines, self._hosts_called(every)))
        services = [item for item in candidates if _takes_http(item, port)]
        own = {item.host for item in services}
        for domains in tries if imports.virtual_services.resolved else ():
            if domains[0] not in own:
                named = {x for name in domains[:-1] for x in (name, name.removesuffix("."))}
                if any(imports.virtual_services.names(x.strip("[]")) for x in named - own):
                    return None
        aliases = [item for item in candidates if item.alias_for]
        builder = RouteBuilder(scope, imports, port)
        return _by_domain(builder.virtual_hosts(services, other_hosts(scope), aliases))

    def _hosts_called(self, names: Set[str]) -> list[str]:
        """Undoes `domains_of`: returns each host that could have one of these domains."""
        namespace, domain = self._scope.scope_key.namespace, self._scope.rules.domain
        found: list[str] = []
        for stem in {*names, *(name.removeprefix("*.") for name in names)}:
            found += (stem, stem.removesuffix("."), stem.strip("[]"), f"{stem}.{domain}")
            found += (f"{stem}.{namespace}.svc.{domain}", f"{stem}.svc.{domain}")
            found += self._index.by_domain.get(stem, ())
            found += self._allocated.get(stem, ())
        return found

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
