"""The addresses of the pods behind Services that have a cluster IP.

Pods come and go too often for each to cause a new snapshot. So the look-ups that were made here
are remembered, and only a change to one of their answers counts.
"""

from collections.abc import Iterable
from typing import NamedTuple

from meshpass_istiod.model.index import Index
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.model.subnets import Subnet, subnet_of


class PodPort(NamedTuple):
    address: str
    port: int  # the pod's own, and not its Service's


_Listing = tuple[ServiceKey, PodPort]


class PodAddresses:
    """Says which services' pods have an address."""

    def __init__(self) -> None:
        self._services: dict[ServiceKey, tuple[Service, frozenset[PodPort]]] = {}
        self._by_address: Index[Subnet | None, _Listing] = Index()
        self._by_port: Index[int, _Listing] = Index()
        self._asked_addresses: set[Subnet] = set()
        self._asked_for_members: dict[int, set[Subnet]] = {}  # by port
        self._changed_ports: set[int] = set()
        self._asked_subnets: dict[int, set[Subnet]] = {}  # by port

    def put(self, key: ServiceKey, service: Service | None, ports: Iterable[PodPort] = ()) -> bool:
        """Whether an answer has changed, other than those that `take_changed_ports` reports."""
        (_, old), new = self._services.pop(key, (None, frozenset[PodPort]())), frozenset(ports)
        if service and new:
            self._services[key] = service, new
        for item in old ^ new:
            self._by_address.file((key, item), [subnet_of(item.address)] if item in new else [])
            self._by_port.file((key, item), [item.port] if item in new else [])
            if subnet_of(item.address) in self._asked_for_members.get(item.port, ()):
                self._changed_ports.add(item.port)
        return any(map(self._was_asked_about, old ^ new))

    def take_changed_ports(self) -> frozenset[int]:
        """The ports at which an answer of `at` about a member has changed since the last call."""
        ports, self._changed_ports = frozenset(self._changed_ports), set()
        return ports

    def forget_members(self, ports: Iterable[int]) -> None:
        """These ports' listeners will be planned again, and will ask again."""
        for port in ports:
            self._asked_for_members.pop(port, None)

    @property
    def has_lookups(self) -> bool:
        return bool(self._asked_for_members or self._asked_addresses or self._asked_subnets)

    def forget_lookups(self) -> None:
        self._asked_for_members.clear()
        self._asked_addresses.clear()
        self._asked_subnets.clear()

    def at(self, address: Subnet, member_port: int = 0) -> list[tuple[Service, PodPort]]:
        """With `member_port`, the caller uses the answer only for that port's listeners."""
        if member_port:
            self._asked_for_members.setdefault(member_port, set()).add(address)
        else:
            self._asked_addresses.add(address)
        return self._with_services(found) if (found := self._by_address[address]) else []

    def within(self, subnet: Subnet, port: int) -> list[tuple[Service, PodPort]]:
        self._asked_subnets.setdefault(port, set()).add(subnet)
        return self._with_services(x for x in self._by_port[port] if _is_in(subnet, x[1]))

    def _with_services(self, listings: Iterable[_Listing]) -> list[tuple[Service, PodPort]]:
        return [(self._services[key][0], item) for key, item in sorted(listings)]

    def _was_asked_about(self, item: PodPort) -> bool:
        return subnet_of(item.address) in self._asked_addresses or any(
            _is_in(subnet, item) for subnet in self._asked_subnets.get(item.port, ())
        )


def _is_in(subnet: Subnet, item: PodPort) -> bool:
    address = subnet_of(item.address)
    return address is not None and subnet.has(address)
