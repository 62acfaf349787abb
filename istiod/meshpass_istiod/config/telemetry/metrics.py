"""A Telemetry's `metrics`, which turn metrics off and drop their labels."""

from collections.abc import Iterator
from typing import Literal

from meshpass._internal.sidecar.traffic_records import LABELS
from meshpass_istiod.config.fields import Model, Name, require

PROVIDER = "prometheus"


class MetricSelector(Model, frozen=True):
    metric: Literal[
        "ALL_METRICS",
        "REQUEST_COUNT",
        "REQUEST_DURATION",
        "REQUEST_SIZE",
        "RESPONSE_SIZE",
        "TCP_OPENED_CONNECTIONS",
        "TCP_CLOSED_CONNECTIONS",
        "TCP_SENT_BYTES",
        "TCP_RECEIVED_BYTES",
        "GRPC_REQUEST_MESSAGES",
        "GRPC_RESPONSE_MESSAGES",
    ] = "ALL_METRICS"
    custom_metric: str = ""
    mode: Literal["CLIENT_AND_SERVER", "CLIENT", "SERVER"] = "CLIENT_AND_SERVER"

    def selects(self, metric: str, side: str) -> bool:
        is_named = self.metric in (metric, "ALL_METRICS") and not self.custom_metric
        return is_named and self.mode in (side, "CLIENT_AND_SERVER")


class TagOverride(Model, frozen=True):
    operation: Literal["UPSERT", "REMOVE"] = "UPSERT"
    value: str = ""

    def __post_init__(self) -> None:
        is_removal = self.operation == "REMOVE"
        require(is_removal != bool(self.value), "value", "give one for UPSERT, and none for REMOVE")


class MetricsOverride(Model, frozen=True):
    match: MetricSelector = MetricSelector()
    disabled: bool | None = None
    tag_overrides: dict[Name, TagOverride] = {}

    @property
    def dropped_labels(self) -> frozenset[str]:
        removed = (name for name, item in self.tag_overrides.items() if item.operation == "REMOVE")
        return frozenset(removed).intersection(LABELS)

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """No label can be added or rewritten, and one that no metric has cannot be dropped."""
        yield from super().ignored_fields()
        dropped = self.dropped_labels
        yield from (("tagOverrides", name) for name in self.tag_overrides if name not in dropped)


class MetricsProvider(Model, frozen=True):
    name: Name


class Metrics(Model, frozen=True):
    providers: tuple[MetricsProvider, ...] = ()
    overrides: tuple[MetricsOverride, ...] = ()
    reporting_interval: str = ""

    @property
    def is_for_prometheus(self) -> bool:
        return not self.providers or any(item.name.lower() == PROVIDER for item in self.providers)

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        yield from super().ignored_fields()
        for index, item in enumerate(self.providers):
            if item.name.lower() != PROVIDER:
                yield "providers", index
