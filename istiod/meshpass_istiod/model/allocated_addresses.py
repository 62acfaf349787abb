"""Gives addresses to ServiceEntries that have none, for the proxies that capture DNS.

An address is a hash of the namespace and the host, so replicas agree on it with nothing stored.
The namespace alone picks the subnet, so no choice of a host can aim at another's address.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.model.services import Service, ServiceKey

# Istio allocates from these and we never do, so a status cannot name an address that is a hash.
_ISTIOS_RANGES = (ip_network("240.240.0.0/16"), ip_network("2001:2::/64"))
_FIRST_IPV4, _FIRST_IPV6 = IPv4Address("241.0.0.0"), IPv6Address("2001:2::")
_IPV4_SUBNETS = 14 * 256  # each a /16, up to 254.255.0.0
_MOST_ATTEMPTS = 16


def usable_status_addresses(texts: Iterable[str]) -> tuple[str, ...]:
    """Keeps those in Istio's ranges. Any other might be the real address of something else."""
    found = (ip_address(text) for text in texts if is_ip(text))
    return tuple(str(ip) for ip in found if any(ip in subnet for subnet in _ISTIOS_RANGES))


def allocate(services: Sequence[Service], ip_version: int) -> dict[ServiceKey, str]:
    """Returns an address for each service that wants one. No two get the same."""
    declared: dict[str, list[Service]] = {}
    for service in services:
        for text in service.addresses:
            declared.setdefault(_spelling_of(text), []).append(service)
    waiting = [
        (item, _candidates(item, ip_version, declared))
        for item in services
        if item.wants_address and not item.addresses
    ]
    allocated: dict[ServiceKey, str] = {}
    used: set[str] = set()
    while waiting:
        rivals: dict[str, list[Service]] = {}
        for service, candidates in waiting:
            if address := next((item for item in candidates if item not in used), None):
                rivals.setdefault(address, []).append(service)
        used.update(rivals)
        allocated |= {x.key: address for address, some in rivals.items() if (x := _winner(some))}
        losers = {item.key for some in rivals.values() for item in some} - allocated.keys()
        waiting = [pair for pair in waiting if pair[0].key in losers]
    return allocated


def _winner(rivals: list[Service]) -> Service | None:
    """Unless one is plainly first, none gets it: callers may still know it as another's address."""
    first, *others = sorted(rivals, key=lambda item: item.created)
    is_first = all(x.namespace == first.namespace and x.created > first.created for x in others)
    return first if is_first else None


def _candidates(
    service: Service, ip_version: int, declared: dict[str, list[Service]]
) -> Iterator[str]:
    def gives_way(holder: Service) -> bool:
        """Another namespace's entry loses the address, or it could chase the service away."""
        return not holder.short_name and holder.namespace != service.namespace

    for address in service.status_addresses:
        # Anyone can write a status, so it takes nothing from an entry that was there first.
        since = service.address_since(address)
        is_free = all(
            gives_way(item) and _declared_since(item, address) > since
            for item in declared.get(address, ())
        )
        if (":" in address) == (ip_version == 6) and is_free:
            yield address
    for attempt in range(_MOST_ATTEMPTS):
        address = _hashed(service.namespace, service.host, attempt, ip_version)
        if all(map(gives_way, declared.get(address, ()))):
            yield address


def _declared_since(service: Service, address: str) -> float:
    return min(service.address_since(x) for x in service.addresses if _spelling_of(x) == address)


@lru_cache(maxsize=2**15)
def _hashed(namespace: str, host: str, attempt: int, ip_version: int) -> str:
    subnet, place = _number_of(namespace), _number_of(f"{namespace}/{host}/{attempt}")
    if ip_version == 4:
        return str(_FIRST_IPV4 + (subnet % _IPV4_SUBNETS << 16) + place % 2**16)
    return str(_FIRST_IPV6 + (1 << 79) + (subnet % 2**39 << 40) + place % 2**40)


def _number_of(text: str) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:8])


@lru_cache(maxsize=2**15)
def _spelling_of(text: str) -> str:
    network = ip_network(text, strict=False)
    return str(network.network_address if network.num_addresses == 1 else network)
