"""Plans one port of a scope from just the services that can affect the listener in question."""

from collections.abc import Iterable, Set
from functools import cached_property

from meshpass._internal.addresses import Address
from meshpass._internal.sidecar import ports as proxy_ports
from meshpass._internal.xds.on_demand.names import is_wildcard
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.listeners import OutboundPort, TcpUpstream
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.outbound.listen_addresses import everywhere
from meshpass_istiod.translate.outbound.listeners import OutboundListeners, PortPlan
from meshpass_istiod.translate.sidecar_scope import SidecarScope

_MOST_UP_FRONT = 32  # ports whose one listener spares their first connections the wait
_MOST_CACHED = 4096


class ScopePorts:
    """A sidecar scope's ports. A scope that a Sidecar limits is small, and is planned in full."""

    def __init__(self, scope: SidecarScope) -> None:
        self._scope, self._index = scope, scope.directory.index
        self.planner = OutboundListeners(scope, [] if scope.is_lazy else None)
        self._plans: dict[int, dict[tuple[str, ...] | None, PortPlan]] = {}

    @cached_property
    def numbers(self) -> frozenset[int]:
        if not self._scope.is_lazy:
            return frozenset(self.planner.numbers)
        return frozenset(
            number
            for number, item in self._index.ports.items()
            if any(self._first(x, number) for x in (item.http, item.addressed, item.unaddressed))
        )

    @cached_property
    def held(self) -> frozenset[int]:
        """The ports on which a connection can wait for its listener: it reaches virtualOutbound."""
        key = self._scope.scope_key
        if not key.captured:
            return frozenset()
        fixed = {*proxy_ports.WILDCARD_LISTENERS, *key.control_ports}
        for egress in (item.egress for item in self._scope.imports):
            if egress.bind or egress.binds_its_port(key.captured):
                fixed.update([egress.port.number] if egress.port else self.numbers)
        return self.numbers - fixed

    @cached_property
    def up_front(self) -> frozenset[int]:
        found = set(self.numbers - self.held)
        candidates = [x for x in self._index.busiest_ports if x in self.held][:_MOST_UP_FRONT]
        return frozenset(found.union(x for x in candidates if not self.has_address_listeners(x)))

    @property
    def with_conflicts(self) -> list[PortPlan]:
        """The plans that may have warnings."""
        if not self._scope.is_lazy:
            return [self.whole(number) for number in sorted(self.numbers)]
        sharing, ports = self._index.sharing_an_address, self._index.ports
        return [
            self._plan(number, tuple(sorted(sharing.get(number, ()))))
            for number in sorted(self.numbers)
            if number in sharing or ports[number].unaddressed or not self._scope.scope_key.captured
        ]

    def has_address_listeners(self, number: int) -> bool:
        if number not in self.numbers:
            return False
        if self._scope.is_lazy and self._first(self._index.ports[number].addressed, number):
            return True
        return not all(map(is_wildcard, self._plan(number, ()).listeners))

    def listener(self, bind: Address) -> OutboundPort | None:
        if bind.port not in self.numbers:
            return None
        hosts = self._index.hosts_at(*bind) if self._scope.is_lazy else ()
        return self._plan(bind.port, tuple(hosts)).listeners.get(bind)

    def without_addresses(self, number: int) -> Iterable[Address]:
        """Returns the listeners that the port has, whichever services with addresses it has."""
        return self._plan(number, ()).listeners if number in self.numbers else ()

    def whole(self, number: int) -> PortPlan:
        return self._plan(number, None) if number in self.numbers else PortPlan({}, {}, [])

    def passing_on(self, number: int) -> dict[Address, OutboundPort]:
        """Returns wildcard listeners that do what virtualOutbound does on a port it ignores."""
        unknown, paths = TcpUpstream(((self.planner.unknown.name, 1),)), self._scope.rules.paths
        places = everywhere(self._scope.scope_key.ip_versions) if number in self.held else ()
        binds = (Address(place.host, number) for place in places)
        return {bind: OutboundPort(bind, False, "", (), unknown, paths) for bind in binds}

    def forget(self, numbers: Set[int]) -> None:
        for number in numbers:
            self._plans.pop(number, None)

    def _plan(self, number: int, addressed: tuple[str, ...] | None) -> PortPlan:
        """Plans with those of the services that have listeners of their own, or with None all."""
        plans = self._plans.setdefault(number, {})
        if not (self._scope.is_lazy and self._scope.scope_key.captured):
            addressed = None
        if (found := plans.get(addressed)) is None:
            if len(plans) > _MOST_CACHED:
                plans.clear()
            planner = self.planner
            if self._scope.is_lazy:
                planner = OutboundListeners(self._scope, self._services(number, addressed))
            found = plans[addressed] = planner.plan(number)
        return found

    def _services(self, number: int, addressed: tuple[str, ...] | None) -> list[Service]:
        port = self._index.ports[number]
        hosts = list(port.addressed if addressed is None else addressed)
        if port.unaddressed or (hosts and not self._scope.scope_key.captured):
            hosts += (*port.unaddressed, *port.http, *self._index.aliases)
        elif one := self._first(port.http, number, is_http=True):
            hosts.append(one.host)  # all HTTP services ask for the same listener
        return self._scope.among(hosts)

    def _first(self, hosts: Iterable[str], number: int, *, is_http: bool = False) -> Service | None:
        for service in filter(None, map(self._scope.services.get, hosts)):
            for _, own, protocol in () if service.alias_for else service.ports:
                if own == number and (
                    protocol.is_http if is_http else protocol is not Protocol.UDP
                ):
                    return service
        return None
