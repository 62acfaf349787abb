"""Lists all that a sidecar could ask for, for the copy that its agent keeps.

Namespaces share the layers that list every service. A namespace's own layer goes over those, and
has only the names for which it may be sent something else. The endpoints that depend on the
caller's Node have a layer over that.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import answers, names
from meshpass._internal.xds.on_demand.references import references_of
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import table_of
from meshpass._proto.routing_pb2 import VirtualHost
from meshpass_istiod.ir.proxy_options import ProxyOptions
from meshpass_istiod.ir.routes import as_domain
from meshpass_istiod.ir.telemetry import TelemetryConfig
from meshpass_istiod.model.services import Service, end_of_aliases
from meshpass_istiod.translate.on_demand.differences import hosts_that_differ
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.listen_addresses import everywhere, places_of
from meshpass_istiod.translate.outbound.view import OutboundView
from meshpass_istiod.translate.routes.domains import domains_of
from meshpass_istiod.xds.generators.patches.patcher import Patcher
from meshpass_istiod.xds.generators.proxy_options import host_with_options, with_proxy_options
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.listeners import with_telemetry

_DEFAULT_HTTP_PORT = 80


class Entry(NamedTuple):
    """One resource and its names. With None, the layers below do not apply to those names."""

    group: str  # a host or an address, whose entries change together
    type_url: str
    names: tuple[str, ...]  # a virtual host has `<routes>/<domain>` for each of its domains
    resource: Resource | None

    @property
    def version(self) -> str:
        return self.resource.version if self.resource else ""


Entries = Iterator[Entry | None]  # None is a step with no result


class Layer(NamedTuple):
    """Entries that are built as they are read. Equal keys stand for one layer at any time."""

    key: Hashable
    entries: Callable[[], Entries]


class ScopeResources(NamedTuple):
    """A scope's resources for the proxies of one locality."""

    outbound: OutboundView
    assignments: Assignments

    @property
    def key(self) -> Hashable:
        scope = self.outbound.scope
        return scope.scope_key, repr(scope.sidecar), self.assignments.place

    def on_any_node(self) -> "ScopeResources":
        locality, node = self.assignments.place
        return self._replace(assignments=self.outbound.assignments(locality)) if node else self


def layers_of(
    own: ScopeResources,
    common: ScopeResources | None,
    options: ProxyOptions,
    telemetry: TelemetryConfig | None,
    patcher: Patcher | None = None,
) -> tuple[Layer, ...]:
    """Listeners have a layer to themselves, as a tracer names its workload in them."""
    on_node, own, common = own, own.on_any_node(), common and common.on_any_node()
    to_services = _if_it_touches(patcher, type_urls.CLUSTER, type_urls.ROUTES)
    to_listeners = _if_it_touches(patcher, type_urls.LISTENER, type_urls.ROUTES)
    of_services = options._replace(metrics=None)  # which change only listeners
    whole = _lister(common or own, of_services, None, to_services)
    listeners = _lister(common or own, options, telemetry, to_listeners)
    key = (common or own).key
    layers = []
    if on_node is not own:
        layers.append(Layer(("node", on_node.key), _lister(on_node, options, None, None).by_node))
    if common:
        patcher = to_services or to_listeners
        differences = partial(_lister(own, options, telemetry, patcher).differences, whole)
        layers.append(Layer(("differences", own.key, options, telemetry, patcher), differences))
    return (
        *layers,
        Layer(("services", key, of_services, to_services), whole.services),
        Layer(("listeners", key, options, telemetry, to_listeners), listeners.listeners),
    )


def _if_it_touches(patcher: Patcher | None, *types: str) -> Patcher | None:
    return patcher if patcher and any(map(patcher.touches, types)) else None


class _Lister:
    def __init__(
        self,
        of: ScopeResources,
        options: ProxyOptions,
        telemetry: TelemetryConfig | None,
        patcher: Patcher | None,
    ) -> None:
        self._patcher = patcher
        self._assignments, self._options, self._telemetry = of.assignments, options, telemetry
        self._has_usual_options = options._replace(metrics=None) == ProxyOptions()
        self._scope, self._lookup = of.outbound.scope, of.outbound.on_demand

    def services(self) -> Entries:
        scope, hosts, held = self._scope, self._lookup.hosts, []
        for service in filter(None, map(scope.services.get, list(scope.services))):
            yield from self._clusters(service)
            held.append(hosts.prepare(service))
        for port in sorted(self._lookup.ports.numbers):
            yield from self._all_hosts(port)

    def listeners(self) -> Entries:
        ports = self._lookup.ports
        for port in sorted(ports.numbers):
            for plan in (ports.passing_on(port) | ports.whole(port).listeners).values():
                yield from self._listener(plan.bind, self._lookup.built(plan))

    def by_node(self) -> Entries:
        for service in self._scope.among(self._scope.directory.index.depending_on_node):
            for item in self._clusters(service):
                yield item if item and item.type_url == type_urls.ENDPOINTS else None

    def differences(self, common: "_Lister") -> Entries:
        binds: set[Address] = set()
        ports: set[int] = set()
        shared_ports = common._lookup.ports.numbers
        hosts = hosts_that_differ(self._scope, common._scope)
        for host in sorted(hosts):
            own, other = (item._scope.services.get(host) for item in (self, common))
            yield from self._other_clusters(own, common._clusters(other) if other else ())
            # A service that neither sees still keeps its names from other namespaces' wildcards.
            services = [*filter(None, (own, other)), *self._scope.directory.with_hosts({host})]
            numbers = {port.number for item in services for port in item.ports}
            numbers |= self._ports_of(host) | common._ports_of(host)
            yield from self._virtual_hosts(host, services, numbers & shared_ports)
            ports |= numbers
            binds.update(bind for item in services for bind in self._binds_of(item))
        for port in sorted(ports):
            if port in self._lookup.ports.numbers and port not in shared_ports:
                yield from self._all_hosts(port)
            for each in (self, common):
                binds.update(each._lookup.ports.without_addresses(port))
            versions = self._scope.scope_key.ip_versions
            binds.update(Address(place.host, port) for place in everywhere(versions))
        for bind in sorted(binds):
            yield from self._listener(bind, self._lookup.listener(names.listener_name(bind)))

    def _all_hosts(self, port: int) -> Entries:
        for item in self._lookup.hosts.of_routes(str(port)):
            if resource := self._finished_host(item.resource, port):
                domains = _domains_in(resource) if self._patcher else item.domains
                yield _host_entry(port, domains, resource)
        for added in self._added_hosts(port):
            yield _host_entry(port, _domains_in(added), added)
        # The agent makes a port's routes itself, unless the copy has them with a patch.
        plain = answers.empty_routes(str(port), is_alternate=False)
        if self._patcher and (routes := self._patcher.outcome(plain).changed):
            yield Entry(str(port), type_urls.ROUTES, (routes.name,), routes)

    def _finished_host(self, plain: Resource, port: int) -> Resource | None:
        found = host_with_options(plain, self._options.routes)
        return self._patcher.host(found, str(port)) if self._patcher else found

    def _added_hosts(self, port: int) -> list[Resource]:
        return self._patcher.added_hosts(str(port)) if self._patcher else []

    def _clusters(self, service: Service) -> Entries:
        yield from self._assignments.preparing(service)
        for type_url, found in (
            (type_urls.CLUSTER, self._scope.clusters_of(service)),
            (type_urls.ENDPOINTS, self._assignments.of_service(service)),
        ):
            for item in found:
                yield Entry(service.host, type_url, (item.name,), self._finished(item))

    def _other_clusters(self, service: Service | None, common: Iterable[Entry | None]) -> Entries:
        """Leaves out what the layer below has too, which as a rule is all of it."""
        below = {(x.type_url, x.names): x for x in common if x}
        for item in self._clusters(service) if service else ():
            same = item and below.pop((item.type_url, item.names), None)
            yield None if item and same and same.version == item.version else item
        yield from (item._replace(resource=None) for item in below.values())

    def _ports_of(self, host: str) -> set[int]:
        """Returns the ports on which the host may have a virtual host or a listener."""
        scope = self._scope
        siblings = {x for item in scope.rules.virtual_services.naming(host) for x in item.hosts}
        if any(name.startswith("*") for name in siblings):
            return {*self._lookup.ports.numbers}
        hosts = {x for name in (host, *siblings) for x in (name, self._target_of(name))}
        ports = {port.number for item in scope.among(hosts) for port in item.ports}
        return ports | {_DEFAULT_HTTP_PORT} if siblings else ports

    def _target_of(self, host: str) -> str:
        return end_of_aliases(host, self._scope.services.get)

    def _virtual_hosts(self, host: str, services: list[Service], ports: Iterable[int]) -> Entries:
        namespace, suffix = self._scope.scope_key.namespace, self._scope.rules.domain
        domains = {as_domain(host)} | ({f"{host}."} if not services else set())
        domains.update(x.lower() for item in services for x in domains_of(item, namespace, suffix))
        ordered = sorted(domains)
        # No service has this label, so it matches the wildcard itself if anything does.
        asked = [domain.replace("*", "~") for domain in ordered]
        for port in sorted(ports):
            by_resource: dict[Resource | None, list[str]] = {}
            added = {x: item for item in self._added_hosts(port) for x in _domains_in(item)}
            matches = self._lookup.hosts.match_each(port, asked)
            for domain, (found, matched) in zip(ordered, matches, strict=True):
                key = self._finished_host(found.resource, port) if matched == domain else None
                by_resource.setdefault(key or added.get(domain), []).append(f"{port}/{domain}")
            for key, keys in by_resource.items():
                yield Entry(host, type_urls.VIRTUAL_HOST, tuple(keys), key)

    def _binds_of(self, service: Service) -> Iterator[Address]:
        for port in (item.number for item in service.ports if not item.protocol.is_http):
            places = places_of(service, port, self._scope.scope_key.ip_versions)
            yield from (Address(place.host, port) for place in places)

    def _listener(self, bind: Address, found: Resource | None) -> Entries:
        name = names.listener_name(bind)
        yield Entry(name, type_urls.LISTENER, (name,), found and self._finished(found))
        for routes in references_of(found).routes if found else ():
            if not names.is_shared_by_a_port(routes) and (own := self._lookup.routes(routes)):
                yield Entry(name, type_urls.ROUTES, (routes,), self._finished(own))

    def _finished(self, plain: Resource) -> Resource | None:
        found = self._with_settings(plain)
        return self._patcher.patched(found) if self._patcher else found

    def _with_settings(self, plain: Resource) -> Resource:
        type_url = plain.body.type_url
        has_telemetry = self._telemetry is not None and type_url == type_urls.LISTENER
        has_metrics = self._options.metrics is not None and type_url == type_urls.LISTENER
        if self._has_usual_options and not (has_telemetry or has_metrics):
            return plain
        table = with_proxy_options(table_of([plain]), type_url, self._options)
        if self._telemetry and has_telemetry:
            table = with_telemetry(table, self._telemetry)
        return table.resources[plain.name]


def _domains_in(host: Resource) -> Sequence[str]:
    return VirtualHost.FromString(host.body.value).domains


def _host_entry(port: int, domains: Sequence[str], host: Resource) -> Entry:
    keys = tuple(f"{port}/{domain.lower()}" for domain in domains)
    return Entry(domains[0], type_urls.VIRTUAL_HOST, keys, host)


_lister = shared(_Lister)
