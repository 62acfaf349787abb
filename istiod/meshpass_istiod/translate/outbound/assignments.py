"""The endpoints of one scope's services, as the proxies of one locality get them."""

from collections.abc import Iterable, Set

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import ServiceKey
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.outbound.service import OutboundService
from meshpass_istiod.translate.sidecar_scope import SidecarScope


class Assignments:
    """The EDS resources of one scope for the proxies of one locality, built on first use."""

    def __init__(
        self, scope: SidecarScope, catalog: Catalog, locality: str, *, is_proxyless: bool
    ) -> None:
        self._scope = scope
        self._catalog = catalog
        self._caller = scope.scope_key.caller_in(locality)
        self._is_proxyless = is_proxyless
        self._table: Table | None = None

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = Table(self._assign(self._scope.outbound_services.values()))
        return self._table

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        """Rebuilds the assignments of the services whose endpoints have changed, and no others."""
        if self._table is None:
            return
        outbound_services = (self._scope.outbound_services.get(host) for _, host in keys)
        if moved := [
            outbound_service
            for outbound_service in outbound_services
            if outbound_service and outbound_service.service.key in keys
        ]:
            self._table = Table(self._table.resources | self._assign(moved))

    def _assign(self, outbound_services: Iterable[OutboundService]) -> dict[str, Resource]:
        return {
            item.name: item
            for outbound_service in outbound_services
            for item in self._generate(outbound_service)
        }

    def _generate(self, outbound_service: OutboundService) -> list[Resource]:
        service, caller = outbound_service.service, self._caller
        endpoints = self._catalog.endpoints_of(service.key)
        if self._is_proxyless:
            return proxyless.client_assignments(self._scope, service, endpoints, caller)
        return outbound_service.assignments(endpoints, caller, self._scope.ports_closed_to(service))
