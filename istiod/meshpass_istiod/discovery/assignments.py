"""The endpoints of one scope's services, as the proxies of one locality get them."""

from collections.abc import Iterable, Set

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.discovery import proxyless
from meshpass_istiod.discovery.outbound_clusters import assignments_of
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, ServiceKey


class Assignments:
    def __init__(
        self, scope: Scope, catalog: Catalog, locality: str, *, is_proxyless: bool
    ) -> None:
        self._scope = scope
        self._catalog = catalog
        self._locality = locality
        self._generate = proxyless.client_assignments if is_proxyless else assignments_of
        self._table: Table | None = None
        self._by_host: dict[str, list[Resource]] = {}  # held, so that other scopes find them

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = Table(self._assign(self._scope.services.values()))
        return self._table

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        services = (self._scope.services.get(host) for _, host in keys)
        moved = [service for service in services if service and service.key in keys]
        if moved and self._table is not None:
            self._table = Table(self._table.resources | self._assign(moved))

    def _assign(self, services: Iterable[Service]) -> dict[str, Resource]:
        assigned = {
            service.host: self._generate(
                self._scope, service, self._catalog.endpoints_of(service.key), self._locality
            )
            for service in services
        }
        self._by_host |= assigned
        return {item.name: item for resources in assigned.values() for item in resources}
