"""The outbound resources that all proxies of one scope share."""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from itertools import chain

from meshpass._internal.pacing import Steps, at_once, listing
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import EMPTY, Table, table_of
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.ir.credential_names import client_secret_names
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.in_use_cache import InUseCache
from meshpass_istiod.translate.name_table import name_table
from meshpass_istiod.translate.on_demand.lookup import OutboundLookup
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.destination_rules import MergedDestinationRule
from meshpass_istiod.translate.outbound.listeners import OutboundListeners, PortListeners
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE

_SPARE_LOCALITIES = 3
_TYPES = (type_urls.CLUSTER, type_urls.LISTENER, type_urls.ROUTES, type_urls.NAME_TABLE)


class OutboundView:
    """The outbound listeners, routes, clusters, endpoints and DNS names of one sidecar scope.

    Each table is built when the first proxy asks for it.
    """

    def __init__(
        self, scope: SidecarScope, catalog: Catalog, *, is_proxyless: bool, is_gateway: bool = False
    ) -> None:
        self._is_gateway = is_gateway
        self.scope = scope
        self._caller = scope.scope_key.caller_in(scope.scope_key.locality)
        self._catalog = catalog
        self._is_proxyless = is_proxyless
        self._assignments: InUseCache[Assignments] = InUseCache(_SPARE_LOCALITIES)
        self._tables: dict[str, Table] = {}  # by type URL
        self._moves = 0  # of members, by which a build in steps sees that it is out of date
        self.revision = 0  # counts each time that it was changed in place

    @property
    def services(self) -> Mapping[str, Service]:
        return self.scope.services

    @property
    def warnings(self) -> list[Diagnostic]:
        if self.scope.scope_key.is_on_demand:
            return self.on_demand.warnings
        return [*dict.fromkeys(item for port in self._ports() for item in port.warnings)]

    @cached_property
    def on_demand(self) -> OutboundLookup:
        return OutboundLookup(self.scope)

    @cached_property
    def clusters_with_credentials(self) -> list[Resource]:
        """A sidecar gets credentials only by a rule that selects it."""
        selected = (item for item, rule in self._with_credentials if rule.selector is not None)
        return [x for item in selected for x in self.scope.clusters_of(item)]

    @cached_property
    def secret_names(self) -> frozenset[str]:
        """The credentials that its clusters refer to."""
        ports = {(rule, x.number) for item, rule in self._with_credentials for x in item.ports}
        return frozenset(
            name
            for rule, port in ports
            for subset in ("", *rule.subsets)
            if (tls := rule.policy(port, subset).tls)
            for name in client_secret_names(tls)
        )

    @property
    def credential_refusals(self) -> list[Diagnostic]:
        return [*dict.fromkeys(x for _, rule in self._with_credentials for x in rule.refusals)]

    @cached_property
    def _with_credentials(self) -> list[tuple[Service, MergedDestinationRule]]:
        rules, scope_key = self.scope.rules.destination_rules, self.scope.scope_key
        if self._is_proxyless or not rules.name_credentials:
            return []
        hosts = rules.hosts_with_credentials
        is_few = self.scope.is_lazy and not any(host.startswith("*") for host in hosts)
        services = self.scope.among(hosts) if is_few else self.services.values()
        found = ((x, rules.destination(scope_key, x)) for x in services)
        return [(service, rule) for service, rule in found if rule.credentials]

    def table(self, type_url: str) -> Table:
        """Returns the resources of one type. Endpoints come from `assignments` instead."""
        if type_url in _TYPES and type_url not in self._tables:
            self._tables |= {url: table_of(found) for url, found in self._build(type_url).items()}
        return self._tables.get(type_url, EMPTY)

    def has_listener(self, name: str) -> bool:
        if self.scope.scope_key.is_on_demand:
            return self.on_demand.is_planned(name)
        return name in self.table(type_urls.LISTENER).resources

    def assignments(self, locality: str, node: str = "") -> Assignments:
        node = node if self._depends_on_node else ""  # or all of a locality's proxies share them
        return self._assignments.get(
            (locality, node),
            lambda: Assignments(
                self.scope, self._catalog, locality, node, is_proxyless=self._is_proxyless
            ),
        )

    def building(self, locality: str, node: str = "") -> Steps[Assignments]:
        """Builds, a service or a port at a time, what the tables will then find in the caches."""
        assignments = self.assignments(locality, node)
        if self.scope.scope_key.is_on_demand:
            yield from self.on_demand.planning()
            return assignments
        for host in () if assignments.is_prepared else list(self.services):
            yield from assignments.preparing(self.services[host])
            if not self._is_proxyless:
                yield from self._preparing_clusters(self.services[host])
            yield
        assignments.is_prepared = True
        if type_urls.LISTENER not in self._tables:
            if self._is_proxyless:
                moves = self._moves
                built = yield from proxyless.client_resources(self.scope)
                if moves == self._moves and type_urls.LISTENER not in self._tables:
                    self._tables |= {url: table_of(found) for url, found in built.items()}
            if self._listeners:
                yield from self._listeners.planning()
        return assignments

    def move_endpoints(self, keys: Set[ServiceKey]) -> Steps[list[Assignments]]:
        """Returns the assignments that have changed."""
        changed = []
        for item in self._assignments.all():
            if (yield from item.move_endpoints(keys)):
                changed.append(item)
        return changed

    def move_members(self, services: Iterable[Service], ports: Set[int]) -> Steps[bool]:
        """Takes in services' new members, which have come or gone at `ports`.

        It redoes only those services' clusters and those ports' listeners. Returns whether any
        resource may have changed.
        """
        self.revision += 1
        seen = [self.services[item.host] for item in services if self.scope.move_members(item)]
        if seen:
            self._moves += 1
            self._tables.pop(type_urls.NAME_TABLE, None)
        if self._is_proxyless:
            if seen and type_urls.CLUSTER in self._tables:
                clusters = yield from listing(proxyless.client_clusters(self.scope, seen))
                self._replace_clusters(clusters)
            return bool(seen)
        if seen and type_urls.CLUSTER in self._tables:
            for service in seen:
                yield from self._preparing_clusters(service)
            self._replace_clusters(item for x in seen for item in self.scope.clusters_of(x))
        if self.scope.scope_key.is_on_demand:
            self._tables.clear()
            for name in ("_listeners", "clusters_with_credentials", "_with_credentials"):
                vars(self).pop(name, None)
            self.on_demand.forget(ports)
            return True
        if has_new_listeners := bool(self._listeners and self._listeners.forget(ports)):
            self._tables.pop(type_urls.LISTENER, None)
            self._tables.pop(type_urls.ROUTES, None)
        return bool(seen) or has_new_listeners

    def _replace_clusters(self, clusters: Iterable[Resource]) -> None:
        old = self._tables[type_urls.CLUSTER].resources
        if new := {item.name: item for item in clusters if old.get(item.name) is not item}:
            self._tables[type_urls.CLUSTER] = Table(old | new)

    @cached_property
    def _depends_on_node(self) -> bool:
        if self.scope.is_lazy:
            return bool(self.scope.directory.index.depending_on_node)
        return any(item.depends_on_node for item in self.services.values())

    @cached_property
    def _listeners(self) -> OutboundListeners | None:
        """A gateway's listeners come from its Gateways."""
        return None if self._is_gateway or self._is_proxyless else OutboundListeners(self.scope)

    def _ports(self) -> Iterator[PortListeners]:
        return self._listeners.ports() if self._listeners else iter(())

    def _preparing_clusters(self, service: Service) -> Steps[None]:
        scope = self.scope
        closed, versions = scope.ports_closed_to(service), scope.scope_key.ip_versions
        return scope.outbound_service(service).preparing_clusters(
            versions, closed, is_gateway=self._is_gateway, caller=self._caller
        )

    def _build(self, type_url: str) -> dict[str, Iterable[Resource]]:
        """Returns the resources of that type, and of any other that is built along with it."""
        if type_url == type_urls.NAME_TABLE:
            return {type_url: [name_table(self.scope)]}
        if self._is_proxyless:
            return dict(at_once(proxyless.client_resources(self.scope)))
        if type_url == type_urls.CLUSTER:
            own = self._listeners.own_clusters if self._listeners else [BLACK_HOLE]
            return {type_url: chain(own, *map(self.scope.clusters_of, self.services.values()))}
        ports, own = list(self._ports()), self._listeners.own_listeners if self._listeners else []
        return {
            type_urls.LISTENER: chain(*(port.listeners.values() for port in ports), own),
            type_urls.ROUTES: chain(*(port.routes.values() for port in ports)),
        }
