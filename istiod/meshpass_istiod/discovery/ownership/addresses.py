"""Which service owns an address or a subnet."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from ipaddress import ip_network
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from meshpass_istiod.model.services import Service

ANY_PORT = 0


class Subnet(NamedTuple):
    version: int
    first: int
    free_bits: int  # 0 for one address

    def widened(self, free_bits: int) -> "Subnet":
        return Subnet(self.version, self.first >> free_bits << free_bits, free_bits)


class Claim(NamedTuple):
    seniority: tuple[bool, float]
    service: Service
    address: str
    port: int = ANY_PORT  # a member may share its address with other services' members


@lru_cache(maxsize=2**16)
def subnet_of(text: str) -> Subnet | None:
    """None for a DNS name."""
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        return None
    free_bits = network.max_prefixlen - network.prefixlen
    return Subnet(network.version, int(network.network_address), free_bits)


class OwnedAddresses:
    def __init__(self, claimants: Sequence[Service]) -> None:
        self._claims: dict[Subnet, list[Claim]] = {}
        for claim in chain(_declared(claimants), _listed(claimants)):
            if subnet := subnet_of(claim.address):
                self._claims.setdefault(subnet, []).append(claim)
        self._widths = sorted({subnet.free_bits for subnet in self._claims} - {0})

    def owner_of(self, text: str, port: int = ANY_PORT) -> Service | None:
        """Of the whole of it. A Service comes first, then the oldest, then the narrowest."""
        if not (subnet := subnet_of(text)):
            return None
        found = self._claims.get(subnet, [])
        if len(found) == 1 and not (self._widths or found[0].port):
            return found[0].service
        for width in self._widths:
            if width > subnet.free_bits:
                found = found + self._claims.get(subnet.widened(width), [])
        if port:
            found = [claim for claim in found if claim.port in (ANY_PORT, port)]
        return min(found, key=itemgetter(0)).service if found else None

    def within(self, text: str, port: int) -> Iterator[Claim]:
        """The single addresses in that subnet at which their owners have that port."""
        if not (subnet := subnet_of(text)):
            return
        listed, (version, first, free_bits) = self._by_port.get(port, []), subnet
        start, end = (
            bisect_left(listed, (version, edge), key=itemgetter(0))
            for edge in (first, first + 2**free_bits)
        )
        for _, claim in (listed[index] for index in range(start, end)):
            if self.owner_of(claim.address, port) is claim.service:
                yield claim

    @cached_property
    def _by_port(self) -> dict[int, list[tuple[tuple[int, int], Claim]]]:
        found = defaultdict(list)
        for subnet in sorted(item for item in self._claims if not item.free_bits):
            for claim in self._claims[subnet]:
                ports = [claim.port] if claim.port else [x.number for x in claim.service.ports]
                for port in (ANY_PORT, *ports):
                    found[port].append(((subnet.version, subnet.first), claim))
        return found


def may_overlap(services: Sequence[Service]) -> bool:
    """A quick test, which spares most meshes the index."""
    texts = [text for item in services for text in item.addresses]
    listed = {x.address for item in services if item.members for x in item.dialled_members}
    subnets = {*map(subnet_of, chain(texts, listed))}
    return len(subnets) < len(texts) + len(listed) or any(x and x.free_bits for x in subnets)


def _declared(services: Sequence[Service]) -> list[Claim]:
    """A subnet of all addresses says no more than having none."""
    return [
        Claim(service.seniority, service, address)
        for service in services
        for address in service.addresses
        if not address.endswith("/0")
    ]


def _listed(services: Sequence[Service]) -> list[Claim]:
    """Anyone can list a member's address, and only the cluster can give one to a pod."""
    return [
        Claim((not item.is_pods_address, service.created), service, item.address, item.service_port)
        for service in services
        if service.members
        for item in service.dialled_members
    ]
