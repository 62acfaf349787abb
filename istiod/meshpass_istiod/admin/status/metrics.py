"""The sums of `meshpass status`, for alerts."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from meshpass._internal.expiry import KINDS
from meshpass_istiod.admin.status.inspector import Inspector
from meshpass_istiod.connections.registry import (
    ConnectionRegistry,
)
from meshpass_istiod.xds.server.push_stream import Stream

_PATIENCE_SECONDS = 30  # for an answer; in a busy mesh some proxy always owes a fresh one


class StatusMetrics(Collector):
    def __init__(self, inspector: Inspector, connections: ConnectionRegistry[Stream]) -> None:
        self._inspector, self._connections = inspector, connections

    def collect(self) -> Iterator[Metric]:
        streams = (
            connection.stream for connection in self._connections if connection.stream.is_proxy
        )
        counts = Counter(state_of(stream, time.time()) for stream in streams)
        proxies = GaugeMetricFamily("meshpass_proxies", "Connected proxies.", labels=["state"])
        for state in ("synced", "stale", "rejecting"):
            proxies.add_metric([state], counts[state])
        yield proxies
        errors, _ = self._inspector.findings()
        yield GaugeMetricFamily("meshpass_errors", "Those of `meshpass status`.", len(errors))
        meaning = "Certificates in use that are near their end, or past it."
        expiring = GaugeMetricFamily("meshpass_certificates_expiring", meaning, labels=["kind"])
        for kind in KINDS:
            expiring.add_metric([kind], self._inspector.expiry.count(kind))
        yield expiring


def state_of(stream: Stream, now: float) -> str:
    if any(item.rejection is not None for item in stream.subscriptions.values()):
        return "rejecting"
    is_overdue = any(now > since + _PATIENCE_SECONDS for since in stream.owed_since.values())
    return "stale" if is_overdue else "synced"
