"""The outbound resources of one scope, each built when a proxy first asks for it."""

from collections.abc import Callable, Set
from functools import cached_property

from meshpass._internal.pacing import Steps
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.ir.listeners import OutboundPort
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.on_demand.hosts import ScopeHosts
from meshpass_istiod.translate.on_demand.ports import ScopePorts
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.listeners.on_demand import holding_virtual_outbound
from meshpass_istiod.xds.generators.listeners.outbound import outbound_listener
from meshpass_istiod.xds.generators.routes.route_configurations import route_configuration

_FEW = 8


class OutboundLookup:
    """Answers for one name what the scope's full tables hold. The scope's proxies share it."""

    def __init__(self, scope: SidecarScope) -> None:
        self._scope = scope
        # What is built stays alive here, so that the next snapshot finds it in the shared caches.
        self._built: dict[str, Resource] = {}
        self._by_name: dict[int, tuple[list[Resource], dict[str, Resource]]] = {}

    @cached_property
    def ports(self) -> ScopePorts:
        return ScopePorts(self._scope)

    @cached_property
    def hosts(self) -> ScopeHosts:
        return ScopeHosts(self._scope, self.ports)

    def planning(self) -> Steps[None]:
        """Does in steps what every sidecar of the scope needs."""
        if not self._scope.scope_key.is_gateway and "warnings" not in vars(self):
            for number in () if self._scope.is_lazy else self.ports.numbers:
                self.ports.whole(number)
                yield

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        return [*dict.fromkeys(x for plan in self.ports.with_conflicts for x in plan.warnings)]

    @cached_property
    def virtual_outbound(self) -> Resource:
        versions, unknown = self._scope.scope_key.ip_versions, self.ports.planner.unknown
        return holding_virtual_outbound(versions, unknown.name, tuple(sorted(self.ports.held)))

    @cached_property
    def with_grpc_web(self) -> frozenset[str]:
        """The routes that switch on a filter, which they can do only before a request begins."""
        return frozenset(
            str(number)
            for number, port in self._scope.directory.index.ports.items()
            for service in filter(None, map(self._scope.services.get, port.grpc_web))
            if any(item.protocol is Protocol.GRPC_WEB for item in service.ports)
        )

    def is_planned(self, listener: str) -> bool:
        return bool((bind := names.address_in(listener)) and self.ports.listener(bind))

    def listener(self, name: str) -> Resource | None:
        """On a port that holds connections there is always a wildcard listener."""
        if not (bind := names.address_in(name)):
            return None
        port = self.ports.listener(bind)
        if not port and names.is_wildcard(bind):
            port = self.ports.passing_on(bind.port).get(bind)
        return self.built(port) if port else None

    def listeners_on(self, number: int) -> list[Resource]:
        planned = self.ports.passing_on(number) | self.ports.whole(number).listeners
        return [*map(self.built, planned.values())]

    def routes(self, name: str) -> Resource | None:
        if not (hosts := self.hosts.of_routes(name)):
            return None
        found = self._built[name] = route_configuration(name, hosts)
        return found

    def of_cluster(
        self, name: str, resources_of: Callable[[Service], list[Resource]]
    ) -> Resource | None:
        """Finds a cluster or its assignment among those of the service that the name has."""
        if not (service := self._scope.services.get(names.service_of(name))):
            return None
        if len(resources := resources_of(service)) <= _FEW:
            return next((item for item in resources if item.name == name), None)
        if id(resources) not in self._by_name:
            if len(self._by_name) > _FEW:
                self._by_name.clear()
            self._by_name[id(resources)] = resources, {item.name: item for item in resources}
        return self._by_name[id(resources)][1].get(name)

    def forget(self, numbers: Set[int]) -> None:
        """Members have come or gone at these ports."""
        if "ports" in vars(self):
            self.ports.forget(numbers)
        vars(self).pop("warnings", None)

    def built(self, port: OutboundPort) -> Resource:
        found = outbound_listener(port)
        self._built[found.name] = found
        return found
