"""The endpoints of one scope's services, as the proxies of one locality get them."""

from collections.abc import Iterable, Set

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.sidecar_scope import SidecarScope


class Assignments:
    """The EDS resources of one scope for the proxies of one locality, built on first use."""

    def __init__(
        self, scope: SidecarScope, catalog: Catalog, locality: str, node: str, *, is_proxyless: bool
    ) -> None:
        self._scope = scope
        self._catalog = catalog
        self._caller = scope.scope_key.caller_in(locality, node)
        self._is_proxyless = is_proxyless
        self._table: Table | None = None
        self.is_prepared = False  # each service's resources are in the caches

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = Table(self._assign(self._scope.services.values()))
        return self._table

    def move_endpoints(self, keys: Set[ServiceKey]) -> bool:
        """Rebuilds the assignments of these services alone. Returns whether any has changed."""
        if self._table is None:
            return False
        services, old = (self._scope.services.get(host) for _, host in keys), self._table.resources
        new = self._assign(item for item in services if item and item.key in keys)
        if all(name in old and old[name].version == item.version for name, item in new.items()):
            return False
        self._table = Table(old | new)
        return True

    def _assign(self, services: Iterable[Service]) -> dict[str, Resource]:
        return {item.name: item for service in services for item in self.of_service(service)}

    def of_service(self, service: Service) -> list[Resource]:
        scope, endpoints = self._scope, self._catalog.endpoints_of(service.key)
        if self._is_proxyless:
            return proxyless.client_assignments(scope, service, endpoints, self._caller)
        if scope.scope_key.is_gateway and service.resolution == "NONE":
            # A headless Service lists each of a pod's addresses, of either IP version.
            versions = scope.scope_key.ip_versions
            endpoints = tuple(x for x in endpoints if (6 if ":" in x.address else 4) in versions)
        closed = scope.ports_closed_to(service)
        return scope.outbound_service(service).assignments(endpoints, self._caller, closed)
