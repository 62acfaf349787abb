"""The mesh's services, indexed so that a small scope costs little in a large mesh."""

from collections.abc import Callable, Iterable, Set
from functools import cached_property
from operator import attrgetter

from meshpass_istiod.model.allocated_addresses import allocate
from meshpass_istiod.model.pod_addresses import PodAddresses
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.translate.ownership.owners import Owners
from meshpass_istiod.translate.service_index import ServiceIndex


class ServiceDirectory:
    """Finds services by namespace or host. Results keep the given order, which is precedence."""

    def __init__(self, services: Iterable[Service], pods: PodAddresses | None = None) -> None:
        self._services, self._pods = list(services), pods or PodAddresses()
        self._owners: dict[tuple[str, int | None], Owners] = {}

    def owners(self, domain: str, allocates: int | None = None) -> Owners:
        """`domain` is the cluster's DNS suffix. `allocates` is an IP version, under DNS capture."""
        if (key := (domain, allocates)) not in self._owners:
            allocated = allocate(self._services, allocates) if allocates else {}
            self._owners[key] = Owners(self._services, self._pods, domain, allocated)
        return self._owners[key]

    def find(self, key: ServiceKey) -> Service:
        return self._services[self.rank_of(key)]

    def move_members(self, new: Service) -> bool:
        """Replaces a service by one with other members. Returns False if a view must be rebuilt."""
        rank = self.rank_of(new.key)
        old, self._services[rank] = self._services[rank], new
        return all(owners.move_members(old, new) for owners in self._owners.values())

    def forget_answers(self, ports: Set[int]) -> None:
        """Members have come or gone at these ports."""
        self._pods.forget_members(ports)
        if "index" in vars(self):
            self.index.forget_members(ports)
        for owners in self._owners.values():
            owners.forget_answers(ports)

    def rank_of(self, key: ServiceKey) -> int:
        return next(rank for rank in self._by_host[key[1]] if self._services[rank].key == key)

    def in_namespaces(self, names: Set[str]) -> list[Service]:
        return self._services if "*" in names else self._under(names, self._by_namespace)

    def count_in(self, namespace: str) -> int:
        return len(self._services if namespace == "*" else self._by_namespace.get(namespace, ()))

    def defines(self, host: str) -> bool:
        return host in self._by_host

    def with_hosts(self, hosts: Set[str]) -> list[Service]:
        return self._under(hosts, self._by_host)

    @cached_property
    def index(self) -> ServiceIndex:
        return ServiceIndex(self._services)

    @cached_property
    def contested_hosts(self) -> set[str]:
        """The hosts that several namespaces define."""
        return {host for host, ranks in self._by_host.items() if len(ranks) > 1}

    @cached_property
    def with_dns_members(self) -> list[Service]:
        """The DNS entries whose endpoints may be ranked for each caller."""
        return [item for item in self._services if item.has_dns_members]

    @cached_property
    def _by_namespace(self) -> dict[str, list[int]]:
        return self._ranks_by(attrgetter("namespace"))

    @cached_property
    def _by_host(self) -> dict[str, list[int]]:
        return self._ranks_by(attrgetter("host"))

    def _ranks_by(self, term_of: Callable[[Service], str]) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for rank, term in enumerate(map(term_of, self._services)):
            index.setdefault(term, []).append(rank)
        return index

    def _under(self, terms: Set[str], index: dict[str, list[int]]) -> list[Service]:
        ranks = sorted(rank for term in terms for rank in index.get(term, ()))
        return [self._services[rank] for rank in ranks]
