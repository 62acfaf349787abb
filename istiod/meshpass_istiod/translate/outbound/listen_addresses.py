"""Decides at which addresses a captured connection is taken to be for a service."""

from functools import lru_cache
from ipaddress import ip_network
from typing import NamedTuple

from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.ir.listeners import WILDCARDS
from meshpass_istiod.model.services import Service


class ListenAddress(NamedTuple):
    """The destination address, or subnet, by which a listener recognises a service."""

    host: str  # a listener's address
    subnet: str = ""  # narrows a wildcard host

    @property
    def is_shared(self) -> bool:
        """Says whether the address alone does not tell which service is meant."""
        return self.host in WILDCARDS.values()


def everywhere(ip_versions: tuple[int, ...]) -> list[ListenAddress]:
    return [ListenAddress(WILDCARDS[version]) for version in ip_versions]


def places_of(service: Service, port: int, ip_versions: tuple[int, ...]) -> list[ListenAddress]:
    """Returns the addresses to listen at for a service's port that is not declared as HTTP."""
    addresses = service.addresses
    if service.has_lost_addresses and not addresses:
        return []
    if not addresses and service.resolution == "NONE":  # headless: callers dial its members
        addresses = tuple(item.address for item in service.members if item.service_port == port)
        if not addresses and service.short_name:
            return []
    if not addresses:
        return everywhere(ip_versions)
    return [place for version, place in map(_place_of, addresses) if version in ip_versions]


@lru_cache(maxsize=2**16)
def canonical_subnet(text: str) -> str:
    """Normalises a subnet, as Envoy compares them by value. One of all addresses gives ""."""
    network = ip_network(text, strict=False)
    return str(network) if network.prefixlen else ""


def canonical_ip(text: str) -> str:
    """Normalises one IP address, which may be written as a subnet of one."""
    return _place_of(text)[1].host


@lru_cache(maxsize=2**16)
def _place_of(address: str) -> tuple[int | None, ListenAddress]:
    """Returns the address's IP version, or None for a host name, and where to listen for it."""
    if not is_ip(address.partition("/")[0]):
        return None, ListenAddress(address)
    network = ip_network(address, strict=False)
    if network.num_addresses == 1:
        return network.version, ListenAddress(str(network.network_address))
    return network.version, ListenAddress(WILDCARDS[network.version], canonical_subnet(address))
