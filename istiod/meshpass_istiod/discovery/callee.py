"""A service under one DestinationRule. All scopes that see it so share what is built for it."""

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.destination_rules import Destination
from meshpass_istiod.discovery.domains import domains_of, is_neighbour
from meshpass_istiod.discovery.generators.http_routes import Backend
from meshpass_istiod.discovery.generators.routes import VirtualHost, virtual_host
from meshpass_istiod.discovery.generators.sharing import shared
from meshpass_istiod.discovery.outbound_clusters import Caller, assignments_of, clusters_of
from meshpass_istiod.discovery.rules import ConnectionRules
from meshpass_istiod.model.services import Endpoint, Service, cluster_name

_MOST_CALLERS = 16  # proxies choose their own localities


class Callee:
    def __init__(self, service: Service, destination: Destination, rules: ConnectionRules) -> None:
        self.service, self._destination, self._rules = service, destination, rules
        self._clusters: dict[tuple[int, ...], list[Resource]] = {}
        self._endpoints: tuple[Endpoint, ...] = ()
        self._assignments: dict[Caller, list[Resource]] = {}  # of those endpoints
        self._direct_hosts: dict[tuple[int, bool], VirtualHost] = {}

    def clusters(self, ip_versions: tuple[int, ...]) -> list[Resource]:
        if (found := self._clusters.get(ip_versions)) is None:
            found = clusters_of(self._rules, self._destination, self.service, ip_versions)
            self._clusters[ip_versions] = found
        return found

    def assignments(self, endpoints: tuple[Endpoint, ...], caller: Caller) -> list[Resource]:
        if endpoints is not self._endpoints or len(self._assignments) > _MOST_CALLERS:
            self._endpoints, self._assignments = endpoints, {}
        if (found := self._assignments.get(caller)) is None:
            found = assignments_of(self._rules, self._destination, self.service, endpoints, caller)
            self._assignments[caller] = found
        return found

    def direct_host(self, port: int, namespace: str, domain: str) -> VirtualHost:
        """For a client in `namespace` that has no VirtualService for it."""
        key = (port, is_neighbour(self.service, namespace, domain))
        if (found := self._direct_hosts.get(key)) is None:
            domains = domains_of(self.service, namespace, domain)
            found = virtual_host(f"{self.service.host}:{port}", domains, self.backend(port))
            self._direct_hosts[key] = found
        return found

    def backend(self, port: int, subset: str = "") -> Backend:
        balancer = self._destination.policy(port, subset).load_balancer
        hashing = balancer.consistent_hash if balancer else None
        return Backend(cluster_name(self.service.host, port, subset), hashing)


shared_callee = shared(Callee)
