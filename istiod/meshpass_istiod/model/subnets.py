"""Addresses and subnets as numbers, which are quick to compare and have one spelling."""

from functools import lru_cache
from ipaddress import ip_network
from typing import NamedTuple


class Subnet(NamedTuple):
    version: int
    first: int
    free_bits: int  # 0 for one address

    def widened(self, free_bits: int) -> "Subnet":
        return Subnet(self.version, self.first >> free_bits << free_bits, free_bits)

    def has(self, address: "Subnet") -> bool:
        return (
            self.version == address.version and not (self.first ^ address.first) >> self.free_bits
        )


@lru_cache(maxsize=2**16)
def subnet_of(text: str) -> Subnet | None:
    """Parses an address or a subnet. It returns None for a DNS name."""
    try:
        network = ip_network(text, strict=False)
    except ValueError:
        return None
    free_bits = network.max_prefixlen - network.prefixlen
    return Subnet(network.version, int(network.network_address), free_bits)
