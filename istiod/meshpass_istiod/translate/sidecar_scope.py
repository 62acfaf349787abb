"""Finds the services and VirtualServices that a proxy can see."""

from collections import Counter
from collections.abc import Iterable, MutableMapping
from functools import cached_property, partial
from typing import NamedTuple

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.fields import is_exported
from meshpass_istiod.config.sidecar import Egress, Sidecar
from meshpass_istiod.model.services import Pairs, Service, end_of_aliases
from meshpass_istiod.translate.gateway_api.backends import VisibleServices
from meshpass_istiod.translate.lazy_services import LazyServices
from meshpass_istiod.translate.outbound.clusters import AssignmentKey
from meshpass_istiod.translate.outbound.destination_rules import MergedDestinationRule, with_subsets
from meshpass_istiod.translate.outbound.service import OutboundService, shared_outbound_service
from meshpass_istiod.translate.ownership.control_ports import USUAL_CONTROL_PORTS
from meshpass_istiod.translate.ownership.reach import Reach
from meshpass_istiod.translate.routes.virtual_service_index import VirtualServiceIndex
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory

MOST_SUBSET_CLUSTERS = 10_000  # of one DestinationRule, unless routes name them
_EVERYTHING = Egress(hosts=("*/*",))


class ScopeKey(NamedTuple):
    """All of a proxy, besides its Sidecar, that its outbound configuration depends on."""

    namespace: str
    labels: Pairs  # only those that some rule mentions
    captured: bool
    ip_versions: tuple[int, ...]
    counts_requests: bool = False
    collectors: frozenset[str] = frozenset()  # hosts that the proxy itself sends spans to
    reads_locality_marks: bool = False
    control_ports: tuple[int, ...] = USUAL_CONTROL_PORTS
    is_gateway: bool = False
    captures_dns: bool = False  # so its application dials the addresses that istiod allocates
    is_on_demand: bool = False
    locality: str = ""  # set only where the clusters of some DNS service depend on it
    # Set only if BackendTLSPolicies bind the proxy: its client certificate's credential, or "".
    backend_key_pair: str | None = None

    def caller_in(self, locality: str, node: str = "") -> AssignmentKey:
        return AssignmentKey(locality, self.labels, self.reads_locality_marks, node)


class Imports(NamedTuple):
    """The services and VirtualServices that one egress entry of a Sidecar imports."""

    egress: Egress
    services: MutableMapping[str, Service]  # by host; with a port, each has that port alone
    virtual_services: VirtualServiceIndex


class SidecarScope:
    """The part of the mesh that a proxy sees, after its Sidecar, `exportTo` and ownership.

    Proxies with the same `ScopeKey` and Sidecar share one scope, and all that is built from it.
    """

    def __init__(
        self, scope_key: ScopeKey, sidecar: Sidecar, rules: Rules, directory: ServiceDirectory
    ) -> None:
        self.scope_key = scope_key
        self.sidecar = sidecar
        self.rules = rules
        policy = sidecar.outbound_traffic_policy or rules.mesh.outbound_traffic_policy
        namespace, self.directory = scope_key.namespace, directory
        # What a placeholder had no room for must not pass through in plain text.
        has_unlisted = any(item.is_partial for item in directory.in_namespaces({namespace}))
        # Without capture a connection has no original address to be passed on to.
        self.passes_unknown = scope_key.captured and policy.mode == "ALLOW_ANY" and not has_unlisted
        # One IP version is enough, and a pod's second one is not always captured.
        allocates = scope_key.ip_versions[0] if scope_key.captures_dns else None
        owners = directory.owners(rules.domain, allocates)
        self.reach = Reach(owners, rules.mesh, rules.domain, namespace)
        visible_in = partial(_visible, self.reach, rules.mesh.default_service_export_to)
        # An egress with a port comes before the one with none, which takes the ports that are left.
        egresses = sorted(sidecar.egress or [_EVERYTHING], key=lambda item: item.port is None)
        named = {name for egress in egresses for name in egress.namespaces(namespace)}
        # A scope of the whole mesh must not read every service for a proxy that calls a few.
        self.is_lazy = scope_key.is_on_demand and len(egresses) == 1 and _is_all(egresses[0])
        visible = [] if self.is_lazy else visible_in(directory.in_namespaces(named))
        self.imports = [
            Imports(
                egress,
                LazyServices(directory, visible_in)
                if self.is_lazy
                else _imported(egress, visible, namespace),
                rules.virtual_services.imported(namespace, egress).limited_by(
                    self.reach.allows_host
                ),
            )
            for egress in egresses
        ]
        self._outbound_services: dict[str, OutboundService] = {}  # by host, once asked for
        # By host. Each of these has clusters.
        self.services = self.imports[0].services if self.is_lazy else _merged(self.imports)
        needed = () if self.is_lazy else directory.with_hosts(self._needed_hosts())
        for service in visible_in(needed):
            if self.services.get(service.host, service).key == service.key:
                self.services[service.host] = service

    def move_members(self, new: Service) -> bool:
        """Takes in a service's new members. Returns whether the scope has that service."""
        for services in (*(item.services for item in self.imports), self.services):
            if (old := services.get(new.host)) and old.key == new.key:
                services[new.host] = new if old.ports == new.ports else old.with_members_of(new)
        if is_seen := bool((seen := self.services.get(new.host)) and seen.key == new.key):
            self._outbound_services.pop(new.host, None)
        return is_seen

    @cached_property
    def aliases(self) -> list[Service]:
        if self.is_lazy:
            return [item for item in self.among(self.directory.index.aliases) if item.alias_for]
        return [item for item in self.services.values() if item.alias_for]

    def among(self, hosts: Iterable[str]) -> list[Service]:
        """Returns the scope's services that have these hosts, by precedence."""
        found = [*filter(None, map(self.services.get, set(hosts)))]
        if len(found) <= 1:
            return found
        namespace, rank_of = self.scope_key.namespace, self.directory.rank_of
        return sorted(found, key=lambda item: (_precedence(item, namespace), rank_of(item.key)))

    @cached_property
    def contested_hosts(self) -> set[str]:
        """The hosts that several namespaces define, where it is not certain which one is meant.

        A ServiceEntry may have been made to outrank the right one. A Kubernetes Service cannot be.
        """
        contested = (self.services.get(host) for host in self.directory.contested_hosts)
        return {item.host for item in contested if item and not item.short_name}

    def outbound_service(self, service: Service) -> OutboundService:
        """Returns a service's cached resources, even for an egress's copy with fewer ports."""
        if self.services.get(service.host) is not service:
            return self._find_outbound_service(service)
        if (found := self._outbound_services.get(service.host)) is None:
            found = self._outbound_services[service.host] = self._find_outbound_service(service)
        return found

    def clusters_of(self, service: Service) -> list[Resource]:
        key, closed = self.scope_key, self.ports_closed_to(service)
        return self.outbound_service(service).clusters(
            key.ip_versions, closed, is_gateway=key.is_gateway, caller=key.caller_in(key.locality)
        )

    def ports_closed_to(self, service: Service) -> tuple[int, ...]:
        """Returns the proxy's own ports to which that service's endpoints must not lead it."""
        is_trusted = service.namespace in self.reach.unrestricted
        return () if is_trusted else self.scope_key.control_ports

    def _find_outbound_service(self, service: Service) -> OutboundService:
        destination = self.destination(service)
        if self.scope_key.is_gateway and service.resolution == "NONE":
            # No caller of a gateway has picked a member, so it balances over them.
            service = service._replace(resolution="STATIC", members=(), target_ports=())
        return shared_outbound_service(service, destination, self.rules.connections)

    def destination(self, service: Service) -> MergedDestinationRule:
        """Returns the service's rule. One with too many clusters keeps only routed subsets."""
        rule = self.rules.destination_rules.destination(self.scope_key, service)
        if not rule.subsets:
            return rule
        ports = self._ports_under[rule] if rule.is_wildcard else len(service.ports)
        if ports * len(rule.subsets) <= MOST_SUBSET_CLUSTERS:
            return rule
        return with_subsets(rule, frozenset(self._routed_subsets.get(service.host, ())))

    @cached_property
    def _ports_under(self) -> Counter[MergedDestinationRule]:
        found: Counter[MergedDestinationRule] = Counter()
        for item in self.services.values():
            found[self.rules.destination_rules.destination(self.scope_key, item)] += len(item.ports)
        return found

    @cached_property
    def _routed_subsets(self) -> dict[str, set[str]]:
        """By host. A route to an alias uses the subsets of the alias's target."""
        found: dict[str, set[str]] = {}
        for host, name in self.rules.virtual_services.routed_subsets:
            found.setdefault(end_of_aliases(host, self.services.get), set()).add(name)
        return found

    def _needed_hosts(self) -> set[str]:
        """Returns the hosts that aliases, routes and spans go to, imported or not."""
        hosts = {item.alias_for for item in self.services.values()} | self.scope_key.collectors
        return hosts.union(*(item.virtual_services.destination_hosts() for item in self.imports))


def services_visible_in(
    namespace: str, rules: Rules, directory: ServiceDirectory
) -> VisibleServices:
    """Finds the service that any scope in that namespace has for a route's host, with no scope."""
    reach = Reach(directory.owners(rules.domain), rules.mesh, rules.domain, namespace)

    def find(host: str) -> Service | None:
        found = _visible(reach, rules.mesh.default_service_export_to, directory.with_hosts({host}))
        return next(iter(found), None)

    return VisibleServices(namespace, reach.unrestricted, find)


def _is_all(egress: Egress) -> bool:
    return "*/*" in egress.hosts and not (egress.port or egress.bind or egress.binds_its_port(True))


def _visible(reach: Reach, default: tuple[str, ...], services: Iterable[Service]) -> list[Service]:
    """Returns the exported services by precedence: own namespace, Kubernetes, then oldest."""
    namespace = reach.namespace
    return sorted(
        (
            part
            for item in services
            if is_exported(item.exported_to or default, item.namespace, namespace)
            and (part := item if item.short_name else reach.visible_part(item))
        ),
        key=lambda item: _precedence(item, namespace),
    )


def _precedence(service: Service, namespace: str) -> tuple[bool, bool]:
    return service.namespace != namespace, not service.short_name


def _imported(egress: Egress, visible: list[Service], namespace: str) -> dict[str, Service]:
    found: dict[str, Service] = {}
    for service in visible:
        if egress is _EVERYTHING or egress.imports(service.namespace, service.host, namespace):
            if egress.port:
                ports = tuple(port for port in service.ports if port.number == egress.port.number)
                service = service._replace(ports=ports)
            if service.ports or not egress.port:
                found.setdefault(service.host, service)
    return found


def _merged(imports: list[Imports]) -> dict[str, Service]:
    found = dict(imports[0].services)
    for other in imports[1:]:
        for host, service in other.services.items():
            known = found.setdefault(host, service)
            if known is not service and known.key == service.key:
                found[host] = known._replace(
                    ports=tuple(dict.fromkeys(known.ports + service.ports))
                )
    return found
