"""What a proxy records, as values. They are hashable, so equal ones share their listeners."""

from typing import NamedTuple

from meshpass_istiod.config.mesh.log_formats import LogFormat
from meshpass_istiod.config.mesh.providers import Collector
from meshpass_istiod.config.telemetry.spec import CustomTag


class AccessLog(NamedTuple):
    path: str
    format: LogFormat
    omits_empty: bool
    # Where these were set, for messages.
    path_field: str
    format_field: str
    condition: str = ""  # in CEL
    condition_field: str = ""


class Tracer(NamedTuple):
    provider: str
    collector: Collector
    service_name: str
    percentage: float
    tags: tuple[tuple[str, CustomTag], ...]
    longest_path: int
    samples_by_request_id: bool
    spans_each_try: bool


class DirectionTelemetry(NamedTuple):
    """For one direction of traffic."""

    logs: tuple[AccessLog, ...]
    logs_unmatched: bool  # connections that no filter chain takes
    tracer: Tracer | None


class TelemetryConfig(NamedTuple):
    client: DirectionTelemetry  # as in Istio, a gateway is a client
    server: DirectionTelemetry

    @property
    def collector_hosts(self) -> frozenset[str]:
        return frozenset(side.tracer.collector.host for side in self if side.tracer)
