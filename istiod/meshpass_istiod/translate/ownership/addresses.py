"""Which service owns an address or a subnet."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from math import inf
from operator import itemgetter
from typing import NamedTuple

from meshpass_istiod.config.claims import listed_endpoint
from meshpass_istiod.model.pod_addresses import PodAddresses, PodPort
from meshpass_istiod.model.services import Service
from meshpass_istiod.model.subnets import Subnet, subnet_of

ANY_PORT = 0
_BEFORE_EVERY_ENTRY = (False, inf)  # and after every Kubernetes Service


class Claim(NamedTuple):
    """A service's claim to an address or a subnet. Of several, the lowest `seniority` wins."""

    seniority: tuple[bool, float]
    service: Service
    address: str
    port: int = ANY_PORT  # a member may share its address with other services' members

    @property
    def is_behind_cluster_ip(self) -> bool:
        return bool(self.port and self.service.addresses)


class OwnedAddresses:
    """An index of the addresses of services and their pods, which gives each one's owner."""

    def __init__(
        self,
        claimants: Sequence[Service],
        pods: PodAddresses,
        allocated: Sequence[tuple[Service, str]] = (),
    ) -> None:
        """An `allocated` address is its service's, even if that is outside the mesh."""
        self._pods = pods
        self._allocated = {
            subnet: Claim(_BEFORE_EVERY_ENTRY, service, text)
            for service, text in allocated
            if (subnet := subnet_of(text))
        }
        # Each change of services builds this anew, so a claim is made only when it is asked for.
        self._declared: dict[Subnet, list[tuple[Service, str]]] = {}
        self._listed: dict[Subnet, list[Claim]] = {}
        self._ranks = {service.key: rank for rank, service in enumerate(claimants)}
        self._asked_at_any_port: set[Subnet] = set()
        for service in claimants:
            for text in service.addresses:
                # A subnet of all addresses says no more than having none.
                if not text.endswith("/0") and (subnet := subnet_of(text)):
                    self._declared.setdefault(subnet, []).append((service, text))
            for claim in _listed(service) if service.members else ():
                if subnet := subnet_of(claim.address):
                    self._listed.setdefault(subnet, []).append(claim)
        self._widths = sorted({subnet.free_bits for subnet in self._declared} - {0})
        self._within: dict[tuple[Subnet, int], list[Claim]] = {}

    def move_members(self, old: Service, new: Service) -> bool:
        """Returns False if more may change than the listeners of that service's ports."""
        before, after = _claims_by_address(old), _claims_by_address(new)
        is_contained = True
        for subnet in before.keys() | after.keys():
            if _terms_of(before.get(subnet, [])) == _terms_of(after.get(subnet, [])):
                continue
            is_contained &= subnet not in self._asked_at_any_port
            others = [item for item in self._listed.pop(subnet, ()) if item.service.key != old.key]
            if claims := others + after.get(subnet, []):
                self._listed[subnet] = sorted(claims, key=lambda x: self._ranks[x.service.key])
            vars(self).pop("_singles", None)
        return is_contained

    def forget_answers(self, ports: Set[int]) -> None:
        """Members have come or gone at these ports."""
        for subnet, port in list(self._within):
            if port == ANY_PORT or port in ports:
                del self._within[subnet, port]

    def owner_of(self, text: str, port: int = ANY_PORT) -> Service | None:
        """Returns the service that owns the whole address or subnet.

        A Kubernetes Service comes first, then the oldest claim, then the narrowest.
        """
        if not (subnet := subnet_of(text)):
            return None
        if port == ANY_PORT:
            self._asked_at_any_port.add(subnet)
        member_port = port if subnet in self._listed else ANY_PORT
        pods, declared = self._pods.at(subnet, member_port), self._declared.get(subnet, ())
        has_rivals = pods or self._widths or subnet in self._listed or subnet in self._allocated
        if len(declared) == 1 and not has_rivals:
            return declared[0][0]
        found = self._claims_to(subnet) + [_pods_claim(*pair) for pair in pods]
        for width in self._widths:
            if width > subnet.free_bits:
                found += self._claims_to(subnet.widened(width))
        if port:
            found = [claim for claim in found if claim.port in (ANY_PORT, port)]
        return min(found, key=itemgetter(0)).service if found else None

    def within(self, text: str, port: int) -> list[Claim]:
        """The single addresses in that subnet at which their owners have that port.

        Pods behind a cluster IP are left out where no port is given.
        """
        if not (subnet := subnet_of(text)):
            return []
        if (subnet, port) not in self._within:
            self._within[subnet, port] = [
                claim
                for claim in self._candidates_within(subnet, port)
                if (owner := self.owner_of(claim.address, port)) and owner.key == claim.service.key
            ]
        return self._within[subnet, port]

    def _candidates_within(self, subnet: Subnet, port: int) -> Iterator[Claim]:
        version, first, free_bits = subnet
        start, end = (
            bisect_left(self._singles, (version, bound, 0))
            for bound in (first, first + 2**free_bits)
        )
        for address in self._singles[start:end]:
            for claim in self._claims_to(address):
                ports = [claim.port] if claim.port else [x.number for x in claim.service.ports]
                if port in (ANY_PORT, *ports):
                    yield claim
        yield from (_pods_claim(*pair) for pair in self._pods.within(subnet, port))

    def _claims_to(self, subnet: Subnet) -> list[Claim]:
        declared = self._declared.get(subnet, ())
        claims = [Claim((not x.short_name, x.address_since(text)), x, text) for x, text in declared]
        if subnet in self._allocated:
            claims.append(self._allocated[subnet])
        return claims + self._listed.get(subnet, [])

    @cached_property
    def _singles(self) -> list[Subnet]:
        claimed = {*self._declared, *self._listed, *self._allocated}
        return sorted(item for item in claimed if not item.free_bits)


def _listed(service: Service) -> Iterator[Claim]:
    """Yields claims to members' addresses. A pod's ranks first, as anyone can list any other."""
    for item in service.dialled_members:
        address, port, since = item.address, item.service_port, service.created
        if not item.is_pods_address:
            since = service.members_claimed.get(listed_endpoint(address, port), since)
        yield Claim((not item.is_pods_address, since), service, address, port)


def _claims_by_address(service: Service) -> dict[Subnet, list[Claim]]:
    found: dict[Subnet, list[Claim]] = {}
    for claim in _listed(service):
        if subnet := subnet_of(claim.address):
            found.setdefault(subnet, []).append(claim)
    return found


def _terms_of(claims: list[Claim]) -> set[object]:
    return {(claim.seniority, claim.address, claim.port) for claim in claims}


def _pods_claim(service: Service, pod: PodPort) -> Claim:
    return Claim(service.seniority, service, pod.address, pod.port)
