"""The endpoints of one scope's services, as the proxies of one locality get them."""

from collections.abc import Iterable, Set

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.discovery import proxyless
from meshpass_istiod.discovery.callee import Callee
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import ServiceKey


class Assignments:
    def __init__(
        self, scope: Scope, catalog: Catalog, locality: str, *, is_proxyless: bool
    ) -> None:
        self._scope = scope
        self._catalog = catalog
        self._caller = scope.viewpoint.caller_in(locality)
        self._is_proxyless = is_proxyless
        self._table: Table | None = None

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = Table(self._assign(self._scope.callees.values()))
        return self._table

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        if self._table is None:
            return
        callees = (self._scope.callees.get(host) for _, host in keys)
        if moved := [callee for callee in callees if callee and callee.service.key in keys]:
            self._table = Table(self._table.resources | self._assign(moved))

    def _assign(self, callees: Iterable[Callee]) -> dict[str, Resource]:
        return {item.name: item for callee in callees for item in self._generate(callee)}

    def _generate(self, callee: Callee) -> list[Resource]:
        service, caller = callee.service, self._caller
        endpoints = self._catalog.endpoints_of(service.key)
        if self._is_proxyless:
            return proxyless.client_assignments(self._scope, service, endpoints, caller)
        return callee.assignments(endpoints, caller, self._scope.ports_closed_to(service))
