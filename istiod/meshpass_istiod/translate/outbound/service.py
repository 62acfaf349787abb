"""Caches the resources of one service, so that all scopes share them."""

from collections.abc import Iterator

from meshpass._internal.pacing import Steps, listing
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.routes import Backend
from meshpass_istiod.model.services import Endpoint, Service, cluster_name
from meshpass_istiod.translate.outbound.clusters import (
    AssignmentKey,
    assignments_of,
    balances_by_locality,
    clusters_of,
)
from meshpass_istiod.translate.outbound.destination_rules import MergedDestinationRule
from meshpass_istiod.translate.ownership.control_ports import may_lead_to
from meshpass_istiod.translate.routes.domains import domains_of, is_neighbour
from meshpass_istiod.translate.rules import ConnectionRules
from meshpass_istiod.xds.generators.routes.route_configurations import VirtualHost, virtual_host
from meshpass_istiod.xds.generators.sharing import shared

_MOST_CALLERS = 16  # proxies choose their own localities
_Ports = tuple[int, ...]
_NO_PORTS: _Ports = ()
_ClustersKey = tuple[tuple[int, ...], _Ports, bool, AssignmentKey | None]
_Assignments = dict[tuple[AssignmentKey, _Ports], list[Resource]]


class OutboundService:
    """A service under one DestinationRule, with its clusters, endpoints and default routes.

    Each is built on first use. Every scope that sees the service under that rule shares them.
    """

    def __init__(
        self, service: Service, destination: MergedDestinationRule, rules: ConnectionRules
    ) -> None:
        self.service, self._destination, self._rules = service, destination, rules
        targets = (target for _, target in service.target_ports)
        self._dialled_ports = (*_ports_of(service.members), *targets)
        self._clusters: dict[_ClustersKey, list[Resource]] = {}
        self._depends_on_caller = balances_by_locality(rules, destination, service)
        self._endpoints: tuple[Endpoint, ...] = ()
        self._endpoint_ports = _NO_PORTS
        self._assignments: _Assignments = {}
        self._direct_hosts: dict[tuple[int, bool], VirtualHost] = {}

    def clusters(
        self,
        ip_versions: tuple[int, ...],
        closed: _Ports = _NO_PORTS,
        *,
        is_gateway: bool = False,
        caller: AssignmentKey | None = None,
    ) -> list[Resource]:
        """Returns its clusters, without endpoints that may lead to the proxy's `closed` ports."""
        key = self._clusters_key(ip_versions, closed, is_gateway, caller)
        if (found := self._clusters.get(key)) is None:
            found = self._clusters[key] = list(self._new_clusters(*key))
        return found

    def preparing_clusters(
        self,
        ip_versions: tuple[int, ...],
        closed: _Ports,
        *,
        is_gateway: bool,
        caller: AssignmentKey,
    ) -> Steps[None]:
        """Fills the cache of `clusters` in steps, as ports times subsets can be very many."""
        key = self._clusters_key(ip_versions, closed, is_gateway, caller)
        if key not in self._clusters:
            self._clusters.setdefault(key, (yield from listing(self._new_clusters(*key))))

    def _clusters_key(
        self,
        ip_versions: tuple[int, ...],
        closed: _Ports,
        is_gateway: bool,
        caller: AssignmentKey | None,
    ) -> _ClustersKey:
        caller = caller if self._depends_on_caller else None
        key = ip_versions, _among(closed, self._dialled_ports), is_gateway, caller
        if caller and len(self._clusters) >= _MOST_CALLERS and key not in self._clusters:
            self._clusters.clear()
        return key

    def _new_clusters(
        self,
        ip_versions: tuple[int, ...],
        closed: _Ports,
        is_gateway: bool,
        caller: AssignmentKey | None,
    ) -> Iterator[Resource]:
        service = self.service
        if closed:
            service = service._replace(
                members=_avoiding(closed, service.members),
                # With NONE the caller picks the address, which may be its own.
                target_ports=tuple(x for x in service.target_ports if x[1] not in closed),
            )
        return clusters_of(self._rules, self._destination, service, ip_versions, is_gateway, caller)

    def assignments(
        self, endpoints: tuple[Endpoint, ...], caller: AssignmentKey, closed: _Ports = _NO_PORTS
    ) -> list[Resource]:
        cache = self._assignments_at(endpoints)
        key = self._key_of(caller, closed)
        if (found := cache.get(key)) is None:
            found = cache[key] = list(self._new_assignments(endpoints, *key))
        return found

    def preparing_assignments(
        self, endpoints: tuple[Endpoint, ...], caller: AssignmentKey, closed: _Ports
    ) -> Steps[None]:
        """If the endpoints move between two steps, the result goes to a cache that nobody reads."""
        cache = self._assignments_at(endpoints)
        if (key := self._key_of(caller, closed)) not in cache:
            if len(cache) >= _MOST_CALLERS:
                cache.clear()  # or the look-up that follows would
            cache.setdefault(key, (yield from listing(self._new_assignments(endpoints, *key))))

    def _assignments_at(self, endpoints: tuple[Endpoint, ...]) -> _Assignments:
        if endpoints is not self._endpoints or len(self._assignments) > _MOST_CALLERS:
            self._endpoints, self._assignments = endpoints, {}
            self._endpoint_ports = _ports_of(endpoints)
        return self._assignments

    def _key_of(self, caller: AssignmentKey, closed: _Ports) -> tuple[AssignmentKey, _Ports]:
        if caller.node and not self.service.depends_on_node:
            caller = caller._replace(node="")
        return caller, _among(closed, self._endpoint_ports)

    def _new_assignments(
        self, endpoints: tuple[Endpoint, ...], caller: AssignmentKey, closed: _Ports
    ) -> Iterator[Resource]:
        usable = _avoiding(closed, endpoints) if closed else endpoints
        return assignments_of(self._rules, self._destination, self.service, usable, caller)

    def direct_host(self, port: int, namespace: str, domain: str) -> VirtualHost:
        """Returns the virtual host for a client in `namespace` with no VirtualService for it."""
        key = (port, is_neighbour(self.service, namespace, domain))
        if (found := self._direct_hosts.get(key)) is None:
            domains = domains_of(self.service, namespace, domain)
            found = virtual_host(f"{self.service.host}:{port}", domains, self.backend(port))
            self._direct_hosts[key] = found
        return found

    def backend(self, port: int, subset: str = "") -> Backend:
        balancer = self._destination.policy(port, subset).load_balancer
        hashing = balancer.consistent_hash if balancer else None
        name = cluster_name(self.service.host, port, subset)
        retries = self._rules.destination_rules.defaults.retries
        return Backend(name, hashing, takes_grpc_web(self.service, port), retries)


def takes_grpc_web(service: Service, port: int) -> bool:
    return any(x.protocol is Protocol.GRPC_WEB and x.number == port for x in service.ports)


def _ports_of(endpoints: tuple[Endpoint, ...]) -> _Ports:
    return tuple({item.port for item in endpoints})


def _among(closed: _Ports, used: _Ports) -> _Ports:
    """Returns the closed ports that are in use. Usually none is, so all proxies share a result."""
    return tuple(port for port in closed if port in used)


def _avoiding(closed: _Ports, endpoints: tuple[Endpoint, ...]) -> tuple[Endpoint, ...]:
    return tuple(item for item in endpoints if not may_lead_to(item, closed))


shared_outbound_service = shared(OutboundService)
