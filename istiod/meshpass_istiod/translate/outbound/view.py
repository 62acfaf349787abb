"""The outbound resources that all proxies of one scope share."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.in_use_cache import InUseCache
from meshpass_istiod.translate.name_table import name_table
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.listeners import Outbound, outbound_listeners
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE

_SPARE_LOCALITIES = 3


def table_of(resources: Iterable[Resource]) -> Table:
    return Table({resource.name: resource for resource in resources})


class OutboundView:
    """The outbound listeners, routes, clusters, endpoints and DNS names of one sidecar scope.

    Each table is built when the first proxy asks for it.
    """

    def __init__(
        self, scope: SidecarScope, catalog: Catalog, *, is_proxyless: bool, is_gateway: bool = False
    ) -> None:
        self._is_gateway = is_gateway
        self.scope = scope
        self._catalog = catalog
        self._is_proxyless = is_proxyless
        self._assignments: InUseCache[Assignments] = InUseCache(_SPARE_LOCALITIES)

    @property
    def services(self) -> Mapping[str, Service]:
        return self.scope.services

    @property
    def warnings(self) -> list[Diagnostic]:
        return [] if self._is_proxyless else self._listeners.warnings

    def table(self, type_url: str) -> Table:
        """Returns the resources of one type. Endpoints come from `assignments` instead."""
        return (
            self._names if type_url == type_urls.NAME_TABLE else self._tables.get(type_url, EMPTY)
        )

    def assignments(self, locality: str) -> Assignments:
        return self._assignments.get(
            locality,
            lambda: Assignments(
                self.scope, self._catalog, locality, is_proxyless=self._is_proxyless
            ),
        )

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        for assignments in self._assignments.all():
            assignments.move_endpoints(keys)

    @cached_property
    def _names(self) -> Table:
        return table_of([name_table(self.scope)])

    @cached_property
    def _listeners(self) -> Outbound:
        if self._is_gateway:  # its Gateways give it its listeners
            return Outbound([], [], [BLACK_HOLE], [])
        return outbound_listeners(self.scope)

    @cached_property
    def _tables(self) -> dict[str, Table]:
        scope = self.scope
        if self._is_proxyless:
            return {
                url: table_of(found) for url, found in proxyless.client_resources(scope).items()
            }
        outbound_services, ip_versions = (
            scope.outbound_services.values(),
            scope.scope_key.ip_versions,
        )
        clusters = [
            item
            for outbound_service in outbound_services
            for item in outbound_service.clusters(
                ip_versions, scope.ports_closed_to(outbound_service.service)
            )
        ]
        return {
            type_urls.CLUSTER: table_of([*self._listeners.clusters, *clusters]),
            type_urls.LISTENER: table_of(self._listeners.listeners),
            type_urls.ROUTES: table_of(self._listeners.routes),
        }
