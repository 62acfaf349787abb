"""The addresses of this pod or VM."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address

import ifaddr

# Envoy calls the application from these, by IP version. Capture puts the second on loopback.
PASSTHROUGH = {4: "127.0.0.6", 6: "::6"}

IpAddress = IPv4Address | IPv6Address


def local_addresses(excluded_interfaces: Collection[str] = ()) -> list[IpAddress]:
    return [
        ip_address(entry.ip if isinstance(entry.ip, str) else entry.ip[0])
        for adapter in ifaddr.get_adapters()
        if adapter.nice_name not in excluded_interfaces
        for entry in adapter.ips
    ]


def routable_addresses(excluded_interfaces: Collection[str] = ()) -> list[IpAddress]:
    """Returns the addresses by which other hosts can reach this one."""
    return [
        address
        for address in local_addresses(excluded_interfaces)
        if not (address.is_loopback or address.is_link_local or str(address) == PASSTHROUGH[6])
    ]
