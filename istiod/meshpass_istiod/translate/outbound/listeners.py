"""Plans a sidecar's outbound listeners, which take its application's connections."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.pacing import Steps
from meshpass._internal.sidecar import ports as proxy_ports
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol, protocol_named
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.ir.clusters import LocalSettings
from meshpass_istiod.ir.listeners import ChainMatch, OutboundPort, TcpUpstream
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.outbound.listen_addresses import (
    ListenAddress,
    canonical_ip,
    canonical_subnet,
    everywhere,
    places_of,
)
from meshpass_istiod.translate.outbound.unaddressed import TcpCandidate, settle
from meshpass_istiod.translate.ownership.shared_ports import PortUser, SharedPort, users_by_port
from meshpass_istiod.translate.routes import route_tables
from meshpass_istiod.translate.routes.route_tables import tcp_upstream
from meshpass_istiod.translate.sidecar_scope import Imports, SidecarScope
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE, passthrough_cluster
from meshpass_istiod.xds.generators.listeners.outbound import outbound_listener, virtual_outbound
from meshpass_istiod.xds.generators.routes.route_configurations import (
    VirtualHost,
    route_configuration,
)

_LOOPBACK = {4: "127.0.0.1", 6: "::1"}
_ANYTHING = ChainMatch()


class PortListeners(NamedTuple):
    """The outbound listeners and routes of one port number. No other port affects them."""

    listeners: dict[Address, Resource]
    routes: dict[str, Resource]
    warnings: list[Diagnostic]


class PortPlan(NamedTuple):
    """The same, before any resource is built."""

    listeners: dict[Address, OutboundPort]
    routes: dict[str, Callable[[], tuple[VirtualHost, ...]]]
    warnings: list[Diagnostic]


class OutboundListeners:
    """The outbound listeners and routes of one scope, which it plans one port at a time."""

    def __init__(self, scope: SidecarScope, only: Sequence[Service] | None = None) -> None:
        """With `only`, it plans as if the scope had no other services."""
        self._scope = scope
        mesh = scope.rules.mesh
        passthrough = passthrough_cluster(LocalSettings(mesh.connect_timeout, mesh.tcp_keepalive))
        self.unknown = passthrough if scope.passes_unknown else BLACK_HOLE
        self._imported = [_Imported.of(item, only) for item in scope.imports]
        self._ports: dict[int, PortListeners | None] = dict.fromkeys(
            number for item in self._imported for number in item.hosts_by_port
        )
        self._has_been_planned = False
        # The listeners and clusters that are no service's.
        self.own_listeners: list[Resource] = []
        self.own_clusters: list[Resource] = []
        if scope.scope_key.captured:
            ip_versions = scope.scope_key.ip_versions
            self.own_listeners.append(virtual_outbound(ip_versions, self.unknown.name))
            self.own_clusters += [passthrough, BLACK_HOLE]

    @property
    def numbers(self) -> Iterable[int]:
        return self._ports

    def ports(self) -> Iterator[PortListeners]:
        for number in list(self._ports):
            if (found := self._ports[number]) is None:
                found = self._ports[number] = self._plan(number)
            yield found

    def planning(self) -> Steps[None]:
        """Plans the ports that need it. A port with many routes takes several steps."""
        for number in list(self._ports):
            held = []
            if self._ports[number] is None and not self._has_been_planned:
                for item in self._imported:
                    hosts = item.hosts_by_port.get(number, ())
                    services = [item.imports.services[host] for host in hosts]
                    for host in route_tables.routed_hosts(
                        self._scope, item.imports, number, services
                    ):
                        held.append(host)
                        yield
            if self._ports[number] is None:
                self._ports[number] = self._plan(number)
                yield
        self._has_been_planned = True

    def forget(self, numbers: Set[int]) -> bool:
        """Has these ports planned again, if members' addresses matter there. Says if any do."""
        stale = [
            number
            for number in numbers & self._ports.keys()
            if any(number in item.mixed_ports for item in self._imported)
        ]
        self._ports |= dict.fromkeys(stale)
        return bool(stale)

    def _plan(self, number: int) -> PortListeners:
        listeners, routes, warnings = self.plan(number)
        return PortListeners(
            {bind: outbound_listener(port) for bind, port in listeners.items()},
            {name: route_configuration(name, hosts()) for name, hosts in routes.items()},
            warnings,
        )

    def plan(self, number: int) -> PortPlan:
        listeners, routes, warnings = found = PortPlan({}, {}, [])
        # Where two egress entries want one address or one name for their routes, the first has it.
        for imported in self._imported:
            if number not in imported.hosts_by_port:
                continue
            plan = _EgressPlan(self._scope, imported, number, warnings)
            if plan.is_bound and listeners:
                continue
            for bind, draft in plan.drafts.items():
                if bind in listeners:
                    continue
                if draft.routes and draft.routes not in routes:
                    routes[draft.routes] = partial(plan.http_hosts, draft.routes, number)
                listeners[bind] = draft.finish(bind, plan.is_bound, self.unknown.name, self._scope)
        return found


class _Imported(NamedTuple):
    """The services of one egress entry, by port."""

    imports: Imports
    hosts_by_port: dict[int, list[str]]
    mixed_ports: set[int]  # those that are not all HTTP
    aliases: dict[str, list[str]]  # by the host that they stand for

    @classmethod
    def of(cls, imports: Imports, only: Sequence[Service] | None) -> "_Imported":
        found = cls(imports, {}, set(), {})
        if port := imports.egress.port:
            found.hosts_by_port[port.number] = []
            found.mixed_ports.add(port.number)
        for service in imports.services.values() if only is None else only:
            if service.alias_for:
                found.aliases.setdefault(service.alias_for, []).append(service.host)
                continue
            for number in {item.number: None for item in service.ports}:
                found.hosts_by_port.setdefault(number, []).append(service.host)
            found.mixed_ports.update(x.number for x in service.ports if not x.protocol.is_http)
        return found


class _Draft:
    """One listener, while services are added to it."""

    def __init__(self) -> None:
        self.routes = ""
        self.chains: dict[ChainMatch, TcpUpstream] = {}
        self.authors: dict[ChainMatch, set[str]] = {}  # the namespaces that decided each chain
        self.candidates: list[TcpCandidate] = []  # for what nothing tells apart, by precedence

    def finish(
        self, bind: Address, is_bound: bool, unknown_cluster: str, scope: SidecarScope
    ) -> OutboundPort:
        # What reaches a bound port was meant for the proxy, so it has nowhere to be passed on to.
        unknown = None if is_bound else TcpUpstream(((unknown_cluster, 1),))
        otherwise = self.chains.pop(_ANYTHING, unknown)
        chains = tuple(self.chains.items())
        options = scope.rules.paths, scope.scope_key.counts_requests, scope.scope_key.is_on_demand
        return OutboundPort(bind, is_bound, self.routes, chains, otherwise, *options)


class _EgressPlan:
    """The listeners that one egress entry asks for on a port. The earlier service wins a clash."""

    def __init__(
        self, scope: SidecarScope, imported: _Imported, number: int, warnings: list[Diagnostic]
    ) -> None:
        imports, self._number = imported.imports, number
        self._scope, self._imports, self._warnings = scope, imports, warnings
        egress, self._ip_versions = imports.egress, scope.scope_key.ip_versions
        self.is_bound = egress.binds_its_port(scope.scope_key.captured)
        self.drafts: dict[Address, _Draft] = {}
        host = egress.bind or (_LOOPBACK[self._ip_versions[0]] if self.is_bound else "")
        self._fixed = [ListenAddress(host)] if host else []
        self._routed: dict[str, list[Service]] = {}  # by the name of the routes
        self._aliases = imported.aliases
        services = [imports.services[host] for host in imported.hosts_by_port[number]]
        if egress.port:
            self._add_egress_port(egress.port.number, egress.port.protocol, services)
        else:
            if any(item.claimed for item in services):  # one may have come to this port late
                own = scope.scope_key.namespace
                services.sort(
                    key=lambda x: (x.namespace != own, not x.short_name, x.port_since(number))
                )
            self._add_services(services)

    def http_hosts(self, name: str, port: int) -> tuple[VirtualHost, ...]:
        services = self._routed.get(name, [])
        return route_tables.http_hosts(self._scope, self._imports, name, port, services)

    def _add_egress_port(self, number: int, protocol_name: str, services: list[Service]) -> None:
        protocol = protocol_named(protocol_name)
        if protocol is not Protocol.SNIFFED:
            if not protocol.is_http:  # only one can have the port, so not one that is for HTTP
                services = sorted(services, key=lambda item: item.ports[0].protocol.is_http)
            services = [
                item._replace(ports=(item.ports[0]._replace(protocol=protocol),))
                for item in services
            ]
        self._add_services(services)
        if protocol.is_http or (protocol is Protocol.SNIFFED and not services):
            self._add_http(number)
        elif protocol is Protocol.UDP or not services:
            self._warn(f"egress port {number} has no TCP service among its hosts")

    def _add_services(self, services: list[Service]) -> None:
        http_ports: dict[int, None] = {}
        mixed_ports: set[int] = set()  # those that are not all HTTP
        for service in services:
            for _, number, protocol in service.ports:
                if number != self._number:
                    continue
                if is_http := protocol.is_http:
                    http_ports[number] = None
                else:
                    mixed_ports.add(number)
                if is_http or protocol is Protocol.SNIFFED:
                    self._routed.setdefault(str(number), []).append(service)
        users = users_by_port(services, mixed_ports)
        for number, found in users.items():
            self._add_mixed_port(number, found)
        for number in http_ports:
            if number not in users:
                self._add_http(number)

    def _add_mixed_port(self, number: int, users: list[PortUser]) -> None:
        shared = SharedPort(users, self._scope.reach, by_address=not self._fixed)
        opaque = [item for item in users if not item.port.protocol.is_http]
        for user in sorted(opaque, key=lambda item: shared.rank_of(item.service)):
            self._add_opaque(user, shared)
        for each in self.drafts.values():
            self._settle_candidates(each)
        http = [item for item in users if item.port.protocol.is_http]
        if http and not shared.holder_against_reading(http[0]):
            self._add_http(number)
        else:
            for place in (place for user in http for place in self._places_of(user, shared)):
                if draft := self._draft(place, number):
                    draft.routes = draft.routes or str(number)
        for place in [] if self._fixed else everywhere(self._ip_versions):
            if draft := self.drafts.get(Address(place.host, number)):
                self._set_owners_apart(draft, place, number)

    def _settle_candidates(self, draft: _Draft) -> None:
        if len(draft.candidates) > 1:
            draft.chains[_ANYTHING], warning = settle(self._scope, self._number, draft.candidates)
            if warning:
                self._warn(warning)

    def _add_http(self, number: int) -> None:
        """All of a port's HTTP services share a listener, and only its routes name them."""
        for place in self._fixed or everywhere(self._ip_versions):
            if draft := self._draft(place, number):
                draft.routes = str(number)

    def _places_of(self, user: PortUser, shared: SharedPort) -> list[ListenAddress]:
        """Returns its addresses, less those where it would take another namespace's traffic."""
        service, number = user.service, user.port.number
        places = self._fixed or places_of(service, number, self._ip_versions)
        if shared.holder_against_reading(user):
            places = [] if self._fixed else [item for item in places if not item.is_shared]
        if service.members and not self._fixed:
            allows, author = self._scope.reach.allows_address, service.namespace
            places = [x for x in places if x.is_shared or allows(author, x.host, number)]
        return places

    def _add_opaque(self, user: PortUser, shared: SharedPort) -> None:
        service, (_, number, protocol) = user
        routes = route_tables.opaque_routes(self._scope, self._imports, service, number)
        for place in self._places_of(user, shared):
            if not (draft := self._draft(place, number)):
                continue
            is_shared = bool(self._fixed) or place.is_shared
            if protocol is Protocol.SNIFFED:
                self._add_sniffing(draft, service, number, is_shared)
            names: Sequence[str] = [""]
            if protocol is Protocol.TLS and is_shared:
                names = [service.host, *self._aliases.get(service.host, ())]
            for match, (route, upstream) in self._chains(routes, place, names).items():
                if is_shared and not self._may_match(match, route, user, shared):
                    continue
                draft.authors.setdefault(match, {service.namespace, route.author} - {""})
                first = draft.chains.setdefault(match, upstream)
                if match == _ANYTHING and place.is_shared and not self.is_bound:
                    draft.candidates.append(TcpCandidate(service, upstream))
                elif first != upstream:
                    self._warn(
                        f"services share an address on port {number}, and its TCP goes to "
                        f"{first.clusters[0][0]} alone"
                    )
            if self._fixed and not (routes[-1].server_names or routes[-1].subnets):
                # The first service also takes TLS that names none of them.
                draft.chains.setdefault(_ANYTHING, tcp_upstream(self._scope, routes[-1].clusters))

    def _may_match(
        self, match: ChainMatch, route: route_tables.OpaqueRoute, user: PortUser, shared: SharedPort
    ) -> bool:
        """Whether a shared listener may have this chain, which could be for another's service."""
        reach, service = self._scope.reach, user.service
        if route.server_names and not reach.allows_host(route.author, match.server_name or "*"):
            return False
        if not match.subnet:
            return True
        author, entry = (route.author, None) if route.subnets else (service.namespace, service)
        return reach.allows_address(
            author, match.subnet, user.port.number
        ) and not shared.holder_against_subnets(author, entry)

    def _set_owners_apart(self, draft: _Draft, place: ListenAddress, number: int) -> None:
        """Gives a listener of its own to each owned address that another's chain would match."""
        reach, imported = self._scope.reach, self._imports.services
        limited = {match: found - reach.unrestricted for match, found in draft.authors.items()}
        subnets: dict[str, set[str]] = {}  # with their authors; empty for every address
        for (subnet, name), authors in limited.items():
            if authors and (subnet or not name or reach.owners.names.under(name)):
                subnets.setdefault(subnet, set()).update(authors)
        for subnet, authors in subnets.items():
            for claim in reach.owners.addresses.within(subnet or f"{place.host}/0", number):
                owner, bind = claim.service, Address(canonical_ip(claim.address), number)
                # An imported service without a listener has HTTP, and so a chain that is closer.
                # That is not true of a pod, whose port may not be its Service's.
                is_matched = subnet or claim.is_behind_cluster_ip or owner.host not in imported
                if is_matched and authors != {owner.namespace} and bind not in self.drafts:
                    own = self.drafts[bind] = _Draft()
                    own.routes = draft.routes
                    own.chains = {
                        match: upstream
                        for match, upstream in draft.chains.items()
                        if limited[match] == {owner.namespace}
                        or (not limited[match] and (match.subnet or not match.server_name))
                    }

    def _add_sniffing(self, draft: _Draft, service: Service, number: int, is_shared: bool) -> None:
        if is_shared:
            draft.routes = str(number)
        elif not draft.routes:
            draft.routes = f"{service.host}:{number}"
            self._routed[draft.routes] = [service]

    def _chains(
        self,
        routes: list[route_tables.OpaqueRoute],
        place: ListenAddress,
        default_names: Sequence[str],
    ) -> dict[ChainMatch, tuple[route_tables.OpaqueRoute, TcpUpstream]]:
        chains: dict[ChainMatch, tuple[route_tables.OpaqueRoute, TcpUpstream]] = {}
        for route in routes:
            upstream = tcp_upstream(self._scope, route.clusters)
            for subnet in [*map(canonical_subnet, route.subnets)] or [place.subnet]:
                for name in route.server_names or default_names:
                    match = ChainMatch(subnet, "" if name == "*" else name.lower())
                    chains.setdefault(match, (route, upstream))
        return chains

    def _draft(self, place: ListenAddress, number: int) -> _Draft | None:
        """Returns the listener for that address, or None if the proxy cannot listen there."""
        if (
            self.is_bound
            and number < proxy_ports.FIRST_UNPRIVILEGED
            and not self._imports.egress.port
        ):
            return None
        if number in (proxy_ports.BOUND if self.is_bound else proxy_ports.WILDCARD_LISTENERS) and (
            self.is_bound or place.is_shared
        ):
            if self._imports.egress.port:
                self._warn(f"egress port {number} is one of the proxy's own")
            return None
        bind = Address(place.host, number)
        if bind not in self.drafts:
            self.drafts[bind] = _Draft()
        return self.drafts[bind]

    def _warn(self, text: str) -> None:
        self._warnings.append(Code.PORT_UNUSABLE.at(None, (), text))
