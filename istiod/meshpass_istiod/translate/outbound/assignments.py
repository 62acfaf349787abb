"""The endpoints of one scope's services, as the proxies of one locality get them."""

from collections.abc import Iterable, Set

from meshpass._internal.pacing import Steps, at_once, listing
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
        self.place = locality, node
        self._is_proxyless = is_proxyless
        self._table: Table | None = None
        # A proxyless client's, by host, with the service and the endpoints that they were made of.
        self._for_grpc: dict[str, tuple[object, list[Resource]]] = {}
        self.is_prepared = False  # each service's resources are in the caches

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = Table(self._assign(self._scope.services.values()))
        return self._table

    def move_endpoints(self, keys: Set[ServiceKey]) -> Steps[bool]:
        """Rebuilds the assignments of these services alone. Returns whether any has changed."""
        if self._table is None:
            return False
        new: dict[str, Resource] = {}
        for service in (self._scope.services.get(host) for _, host in keys):
            if service and service.key in keys:
                yield from self.preparing(service)
                new |= self._assign([service])
                yield
        old = self._table.resources
        if all(name in old and old[name].version == item.version for name, item in new.items()):
            return False
        self._table = Table(old | new)
        return True

    def _assign(self, services: Iterable[Service]) -> dict[str, Resource]:
        return {item.name: item for service in services for item in self.of_service(service)}

    def preparing(self, service: Service) -> Steps[None]:
        """Puts the service's assignments in the caches."""
        if self._is_proxyless:
            yield from self._of_grpc_service(service)
            return
        scope, endpoints = self._scope, self._catalog.endpoints_of(service.key)
        outbound, closed = scope.outbound_service(service), scope.ports_closed_to(service)
        yield from outbound.preparing_assignments(endpoints, self._caller, closed)

    def _of_grpc_service(self, service: Service) -> Steps[list[Resource]]:
        inputs = service, self._catalog.endpoints_of(service.key)
        made_of, found = self._for_grpc.get(service.host, (None, []))
        if made_of != inputs:
            building = proxyless.client_assignments(self._scope, *inputs, self._caller)
            found = yield from listing(building)
            self._for_grpc[service.host] = inputs, found
        return found

    def of_service(self, service: Service) -> list[Resource]:
        if self._is_proxyless:
            return at_once(self._of_grpc_service(service))
        scope, endpoints = self._scope, self._catalog.endpoints_of(service.key)
        if scope.scope_key.is_gateway and service.resolution == "NONE":
            # A headless Service lists each of a pod's addresses, of either IP version.
            versions = scope.scope_key.ip_versions
            endpoints = tuple(x for x in endpoints if (6 if ":" in x.address else 4) in versions)
        closed = scope.ports_closed_to(service)
        return scope.outbound_service(service).assignments(endpoints, self._caller, closed)
