"""Covers a list of hosts or addresses that is too long with a few wildcards or CIDRs."""

from collections.abc import Iterable
from ipaddress import ip_network

from meshpass_istiod.config.fields import is_ip_or_network, without_final_dot

_MOST_LABELS = 8  # each level costs a pass over the list


def covering_hosts(hosts: Iterable[object], most: int) -> list[str]:
    """Returns the hosts, or wildcards over them that are as narrow as `most` allows."""
    found = {without_final_dot(x).lower(): None for x in hosts if isinstance(x, str)}
    for labels in range(_MOST_LABELS, 0, -1):
        if len(found) <= most:
            break
        found = {_wildcard_over(host, labels): None for host in found}
    return [*found][:most]


def covering_networks(addresses: Iterable[object], most: int) -> list[str]:
    """Returns CIDRs over the addresses that are as narrow as `most`, at least 2, allows."""
    valid = (x for x in addresses if isinstance(x, str) and is_ip_or_network(x))
    found = {ip_network(text, strict=False): None for text in valid}
    for eighths in (6, 4, 2, 0):
        if len(found) <= most:
            break
        found = {
            item.supernet(new_prefix=min(item.prefixlen, item.max_prefixlen * eighths // 8)): None
            for item in found
        }
    return [*map(str, found)]


def _wildcard_over(host: str, labels: int) -> str:
    parts = host.rsplit(".", labels)
    return host if len(parts) <= labels else ".".join(["*", *parts[1:]])
