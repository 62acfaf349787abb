"""Keeps a shared listener working for the owned services that have no address of their own.

Such a service, a holder, is told from the others of its port by Host, by server name or not at
all. So another namespace could take its connections with a subnet, or change how they are read.
"""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.model.services import Port, Service
from meshpass_istiod.translate.outbound.listen_addresses import places_of
from meshpass_istiod.translate.ownership.reach import Reach

_IP_VERSIONS = (4, 6)


class PortUser(NamedTuple):
    """A service and one of its ports."""

    service: Service
    port: Port


class SharedPort:
    """Settles conflicts between the services that share one port of a wildcard listener."""

    def __init__(self, users: Sequence[PortUser], reach: Reach, *, by_address: bool) -> None:
        """Without `by_address` the proxy binds the port, and no service has an address there."""
        self._reach, self._by_address = reach, by_address
        self._number = users[0].port.number if users else 0
        holders = sorted(filter(self._is_holder, users), key=lambda item: self._since(item.service))
        self._holders = _two_oldest(holders)
        self._takers = _two_oldest(filter(self._takes_the_rest, holders))
        self._tcp = _two_oldest(item for item in holders if item.port.protocol is Protocol.TCP)
        # Whether nothing waits for a connection's first bytes, which a TCP client may never send.
        self._stays_unread = bool(self._tcp) and all(
            self._tcp_holder_over(item.service) for item in users if self._needs_reading(item)
        )

    def rank_of(self, service: Service) -> int:
        """Returns the service's precedence. Where several match a connection, the lowest wins."""
        if not self.holder_of_the_rest(service):
            return 0
        return 1 if self._reach.owners.owns_its_host(service) else 2

    def holder_of_the_rest(self, service: Service) -> Service | None:
        """Returns the holder that outranks this service for connections with no Host or SNI."""
        return self._holder_over(service, self._takers)

    def holder_against_reading(self, user: PortUser) -> Service | None:
        """Returns the TCP holder that sniffing for this service would stall, if there is one."""
        if self._stays_unread and self._needs_reading(user):
            return self._tcp_holder_over(user.service)
        return None

    def holder_against_subnets(self, author: str, service: Service | None) -> Service | None:
        """Returns the holder whose connections a subnet match of that namespace could take.

        Callers may dial a holder at any address, so only an older service may match on a subnet:
        an owner, or one whose connections would otherwise go to a holder.
        `service` is None where the subnet is a route's.
        """
        if author in self._reach.unrestricted:
            return None
        holder = next((item for item in self._holders if item.namespace != author), None)
        if not (holder and service):
            return holder
        if self._reach.owners.owns_its_host(service):
            return None if self._since(service) < self._since(holder) else holder
        return None if self._takers and self._yields_to(holder, service) else holder

    def _since(self, service: Service) -> float:
        return service.port_since(self._number)

    def _tcp_holder_over(self, service: Service) -> Service | None:
        if not self._by_address and self._reach.owners.owns_its_host(service):
            return None  # it has no other listener, so its calls would go to the holder
        holder = self._holder_over(service, self._tcp)
        return None if holder and self._yields_to(holder, service) else holder

    def _yields_to(self, holder: Service, service: Service) -> bool:
        """Anyone can come to own a new host, so that must not win an older service's traffic.

        The callers' own namespace and the exempt ones may send that traffic where they like.
        """
        is_trusted = holder.namespace in self._reach.unrestricted
        return self._by_address and not is_trusted and self._since(service) < self._since(holder)

    def _holder_over(self, service: Service, holders: list[Service]) -> Service | None:
        if not holders or service.namespace in self._reach.unrestricted:
            return None
        holder = next((item for item in holders if item.namespace != service.namespace), None)
        if holder and self._reach.owners.owns_its_host(service):
            return holder if self._since(holder) < self._since(service) else None
        return holder

    def _is_holder(self, user: PortUser) -> bool:
        service, port = user
        if self._by_address and not service.short_name:
            places = places_of(service, port.number, _IP_VERSIONS)
            is_http = port.protocol.is_http  # HTTP has no filter chain for its subnet
            shares = any(item.is_shared and (is_http or not item.subnet) for item in places)
        else:
            shares = not self._by_address
        return shares and self._reach.owners.owns_its_host(service)

    def _takes_the_rest(self, user: PortUser) -> bool:
        protocol = user.port.protocol
        return not (protocol.is_http or (protocol is Protocol.TLS and self._by_address))

    def _needs_reading(self, user: PortUser) -> bool:
        service, port = user
        if port.protocol is Protocol.TCP:
            return False
        if port.protocol.is_http or not self._by_address:
            return True
        return any(item.is_shared for item in places_of(service, port.number, _IP_VERSIONS))


def users_by_port(services: Iterable[Service], numbers: Set[int]) -> dict[int, list[PortUser]]:
    """Groups services by these port numbers, in the order given."""
    found: dict[int, list[PortUser]] = {}
    for service in services:
        for port in service.ports:
            if port.number in numbers and port.protocol is not Protocol.UDP:
                found.setdefault(port.number, []).append(PortUser(service, port))
    return found


def _two_oldest(holders: Iterable[PortUser]) -> list[Service]:
    """Returns the oldest holders of two namespaces, so that one is outside any given namespace."""
    found: dict[str, Service] = {}
    for service, _ in holders:
        found.setdefault(service.namespace, service)
        if len(found) == 2:
            break
    return [*found.values()]
