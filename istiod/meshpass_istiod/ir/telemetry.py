"""Access logs and tracing as hashable values, so that equal ones share their listeners."""

from typing import NamedTuple

from meshpass_istiod.config.mesh.log_formats import LogFormat
from meshpass_istiod.config.mesh.providers import Collector, LogCollector, Remote
from meshpass_istiod.config.telemetry.spec import CustomTag


class AccessLog(NamedTuple):
    """One access log: where it is written, in what format, and for which requests."""

    path: str  # empty if it goes to a collector
    format: LogFormat
    omits_empty: bool
    # Where these were set, for messages.
    path_field: str
    format_field: str
    condition: str = ""  # in CEL
    condition_field: str = ""
    provider: str = ""
    collector: LogCollector | None = None
    attributes: LogFormat | None = None  # of each record that the collector gets


class Tracer(NamedTuple):
    """The tracing settings of one workload, and the collector that gets its spans."""

    provider: str
    collector: Collector
    service_name: str
    percentage: float
    tags: tuple[tuple[str, CustomTag], ...]
    longest_path: int
    samples_by_request_id: bool
    spans_each_try: bool


class DirectionTelemetry(NamedTuple):
    """The access logs and tracer for either inbound or outbound traffic."""

    logs: tuple[AccessLog, ...]
    logs_unmatched: bool  # connections that no filter chain takes
    tracer: Tracer | None


class TelemetryConfig(NamedTuple):
    """All the access logs and tracing of one proxy."""

    client: DirectionTelemetry  # as in Istio, a gateway is a client
    server: DirectionTelemetry

    @property
    def collectors(self) -> list[Remote]:
        senders = (item for side in self for item in (side.tracer, *side.logs))
        return [item.collector for item in senders if item and item.collector]

    @property
    def collector_hosts(self) -> frozenset[str]:
        return frozenset(item.host for item in self.collectors)
