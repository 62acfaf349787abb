"""The owners of the mesh's names and addresses: Services, and the oldest mesh-internal entries."""

from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from meshpass_istiod.model.pod_addresses import PodAddresses
from meshpass_istiod.model.services import Service, ServiceKey
from meshpass_istiod.translate.ownership.addresses import OwnedAddresses
from meshpass_istiod.translate.ownership.names import OwnedNames


class Overlap(NamedTuple):
    """A ServiceEntry's host or address that another namespace owns."""

    name: str
    owner: Service


class Owners:
    """Finds the service that owns a host or an address. Each index is built on first use."""

    def __init__(
        self,
        services: Sequence[Service],
        pods: PodAddresses,
        domain: str,
        allocated: Mapping[ServiceKey, str],
    ) -> None:
        self.allocated = allocated
        self._services, self._pods, self._domain = services, pods, domain
        self._of_host: dict[str, Service | None] = {}
        self._overlaps: dict[ServiceKey, list[Overlap]] = {}

    @cached_property
    def names(self) -> OwnedNames:
        return OwnedNames(self._claimants, self._domain)

    @cached_property
    def addresses(self) -> OwnedAddresses:
        entries = self._services if self.allocated else ()
        allocated = [(item, text) for item in entries if (text := self.allocated.get(item.key))]
        return OwnedAddresses(self._claimants, self._pods, allocated)

    def move_members(self, old: Service, new: Service) -> bool:
        """Returns False if more may change than the listeners of that service's ports.

        An owner that was found earlier keeps its old members, which nobody reads from an owner.
        """
        return "addresses" not in vars(self) or self.addresses.move_members(old, new)

    def forget_answers(self, ports: Set[int]) -> None:
        if "addresses" in vars(self):
            self.addresses.forget_answers(ports)

    def of_host(self, host: str) -> Service | None:
        """Returns the owner of a host, which may be an IP address, as a request's Host may."""
        if host not in self._of_host:
            may_be_ip = host[-1].isdigit() or ":" in host
            at_address = self.addresses.owner_of(host) if may_be_ip else None
            self._of_host[host] = at_address or self.names.owner_of(host)
        return self._of_host[host]

    def owns_its_host(self, service: Service) -> bool:
        owner = service if service.short_name else self.of_host(service.host)
        return owner is not None and owner.key == service.key

    def overlaps_of(self, entry: Service) -> list[Overlap]:
        """Returns the entry's host if another namespace owns it, or else each such address."""
        if (found := self._overlaps.get(key := entry.key)) is None:
            found = self._overlaps[key] = []
            if (owner := self.of_host(entry.host)) and owner.namespace != entry.namespace:
                found.append(Overlap(entry.host, owner))
                return found
            for text in entry.addresses:
                if (owner := self.addresses.owner_of(text)) and owner.namespace != entry.namespace:
                    found.append(Overlap(text, owner))
        return found

    @property
    def _claimants(self) -> list[Service]:
        return [item for item in self._services if item.in_mesh or item.short_name]
