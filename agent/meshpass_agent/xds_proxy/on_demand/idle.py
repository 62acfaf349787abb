"""Finds, from Envoy's statistics and with no I/O, the hosts and addresses that are long unused.

It looks for a cluster's name in the bytes of a host or listener, so the agent need not load their
protos. A name that matches inside a longer one only keeps a service for longer.
"""

from collections.abc import Mapping

from meshpass._internal.xds import type_urls
from meshpass_agent.xds_proxy.on_demand.loaded import LoadedResources

# Envoy counts a proxied TCP connection as an active request too.
STATS = r"^cluster\..*;\.upstream_(rq_active|cx_total|cx_tx_bytes_total)$"
_HTTP_FILTER = b"HttpConnectionManager"


class IdleNames:
    """Counts a cluster as used if it has a request open, or its counters have moved."""

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._stats: Mapping[str, int] = {}
        self._used_at: dict[tuple[str, str], float] = {}

    def take(
        self, loaded: LoadedResources, stats: Mapping[str, int], now: float
    ) -> dict[str, list[str]]:
        """Returns the names to drop now, by type."""
        busy = {
            name.removeprefix("cluster.").rpartition(";")[0].encode()
            for name, value in stats.items()
            if (value if name.endswith("_active") else value != self._stats.get(name))
        }
        is_used = _use_of(loaded, busy)
        self._stats = stats
        self._used_at = {x: now if is_used[x] else self._used_at.get(x, now) for x in is_used}
        idle: dict[str, list[str]] = {}
        for (type_url, name), used_at in self._used_at.items():
            if now - used_at >= self._idle_seconds:
                self._used_at[type_url, name] = now  # if it stays, it is tried again much later
                idle.setdefault(type_url, []).append(name)
        return idle


def _use_of(loaded: LoadedResources, busy: set[bytes]) -> dict[tuple[str, str], bool]:
    def is_busy(body: bytes) -> bool:
        return any(cluster in body for cluster in busy)

    hosts = {name: is_busy(body) for name, body in loaded.hosts.items()}
    busy_ports = {name.partition("/")[0] for name in hosts if hosts[name]} | loaded.whole_routes
    found = {(type_urls.VIRTUAL_HOST, name): is_used for name, is_used in hosts.items()}
    for name, body in loaded.listeners.items():
        own_routes = [item for key, item in loaded.routes.items() if key.encode() in body]
        # With the routes that a port shares, any of that port's requests may have come this way.
        is_shared = _HTTP_FILTER in body and not own_routes
        is_used = is_shared and name.rpartition("_")[2] in busy_ports
        found[type_urls.LISTENER, name] = is_used or any(map(is_busy, (body, *own_routes)))
    return found
