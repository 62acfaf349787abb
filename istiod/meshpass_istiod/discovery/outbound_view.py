"""The tables that all proxies of one scope share. Each is built when the first of them asks."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.discovery import proxyless
from meshpass_istiod.discovery.generators.local_clusters import BLACK_HOLE
from meshpass_istiod.discovery.name_table import name_table
from meshpass_istiod.discovery.outbound import Outbound, outbound_listeners
from meshpass_istiod.discovery.outbound_clusters import assignments_of, clusters_of
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Service, ServiceKey


def table_of(resources: Iterable[Resource]) -> Table:
    return Table({resource.name: resource for resource in resources})


class OutboundView:
    def __init__(
        self, scope: Scope, catalog: Catalog, *, is_proxyless: bool, is_gateway: bool = False
    ) -> None:
        self._is_gateway = is_gateway
        self.scope = scope
        self._catalog = catalog
        self._is_proxyless = is_proxyless
        self._assignments: dict[str, Table] = {}  # by the proxy's locality

    @property
    def services(self) -> Mapping[str, Service]:
        return self.scope.services

    @property
    def warnings(self) -> list[str]:
        return [] if self._is_proxyless else self._listening.warnings

    def table(self, type_url: str, locality: str) -> Table:
        if type_url == type_urls.NAME_TABLE:
            return self._names
        if type_url != type_urls.ENDPOINTS:
            return self._tables.get(type_url, EMPTY)
        if locality not in self._assignments:
            self._assignments[locality] = Table(
                self._assign(self.scope.services.values(), locality)
            )
        return self._assignments[locality]

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        services = (self.scope.services.get(host) for _, host in keys)
        if moved := [service for service in services if service and service.key in keys]:
            for locality, table in self._assignments.items():
                self._assignments[locality] = Table(table.resources | self._assign(moved, locality))

    def _assign(self, services: Iterable[Service], locality: str) -> dict[str, Resource]:
        assign = proxyless.client_assignments if self._is_proxyless else assignments_of
        return {
            resource.name: resource
            for service in services
            for resource in assign(
                self.scope, service, self._catalog.endpoints_of(service.key), locality
            )
        }

    @cached_property
    def _names(self) -> Table:
        return table_of([name_table(self.scope)])

    @cached_property
    def _listening(self) -> Outbound:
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
        clusters = [
            item for service in scope.services.values() for item in clusters_of(scope, service)
        ]
        return {
            type_urls.CLUSTER: table_of([*self._listening.clusters, *clusters]),
            type_urls.LISTENER: table_of(self._listening.listeners),
            type_urls.ROUTES: table_of(self._listening.routes),
        }
