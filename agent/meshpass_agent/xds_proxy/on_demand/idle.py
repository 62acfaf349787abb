"""Finds, from Envoy's statistics, the hosts and addresses that are long unused.

It looks for a cluster's name in the bytes of a host or listener, so the agent need not load their
protos. A name that matches inside a longer one only keeps a service for longer.
"""

import re
from collections.abc import Mapping

from meshpass._internal.xds import type_urls
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.xds_proxy.on_demand.loaded import LoadedResources

# Envoy counts a proxied TCP connection as an active request too.
STATS = r"^cluster\..*;\.upstream_(rq_active|cx_total|cx_tx_bytes_total)$"


def may_hide_counters(config: Configuration) -> bool:
    """Says whether the bootstrap's override filters statistics. Then all would seem unused."""
    if (override := config.proxy.bootstrap_override) is None:
        return False
    try:
        return re.search(b"stats_matcher|statsMatcher", override.read_bytes()) is not None
    except OSError:
        return True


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
        bodies = {type_urls.VIRTUAL_HOST: loaded.hosts, type_urls.LISTENER: loaded.listeners}
        is_used = {
            (type_url, name): any(cluster in body for cluster in busy)
            for type_url, found in bodies.items()
            for name, body in found.items()
        }
        self._stats = stats
        self._used_at = {x: now if is_used[x] else self._used_at.get(x, now) for x in is_used}
        idle: dict[str, list[str]] = {}
        for (type_url, name), used_at in self._used_at.items():
            if now - used_at >= self._idle_seconds:
                self._used_at[type_url, name] = now  # if it stays, it is tried again much later
                idle.setdefault(type_url, []).append(name)
        return idle
