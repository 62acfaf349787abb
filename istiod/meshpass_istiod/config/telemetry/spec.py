"""Telemetry, which switches access logs and tracing for a mesh, a namespace or a workload."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from meshpass_istiod.config.common.header_variables import require_known_variables
from meshpass_istiod.config.common.headers import require_token
from meshpass_istiod.config.common.policies import TargetedPolicy
from meshpass_istiod.config.fields import Model, Name, Percentage, checked, require
from meshpass_istiod.config.telemetry import cel
from meshpass_istiod.config.telemetry.metrics import Metrics

Side = Literal["CLIENT", "SERVER"]


class Text(Model, frozen=True):
    value: Name


class Lookup(Model, frozen=True):
    name: Name
    default_value: str = ""


class CustomTag(Model, frozen=True):
    literal: Text | None = None
    environment: Lookup | None = None
    header: Lookup | None = None
    formatter: Text | None = None

    def __post_init__(self) -> None:
        is_one = sum(map(bool, msgspec.structs.astuple(self))) == 1
        require(is_one, "literal", "give one of this, environment, header and formatter")
        if self.header:
            require_token(self.header.name.removeprefix(":"), "header")
        if self.formatter:
            require_known_variables(self.formatter.value, "formatter", "its value")


class TracingDefaults(msgspec.Struct, frozen=True, rename="camel"):
    """A proxy's `tracing`. Its other fields are for Envoy's bootstrap: the agent reports them."""

    sampling: Percentage = 0  # as in Istio, 0 is unset
    custom_tags: dict[Name, CustomTag] = {}
    max_path_tag_length: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    enable_istio_tags: bool = True

    def __hash__(self) -> int:
        return hash(self.sampling)  # one field is a dict


class ProviderRef(Model, frozen=True):
    name: Name


class TelemetryMatch(Model, frozen=True):
    mode: Literal["CLIENT_AND_SERVER", "CLIENT", "SERVER"] = "CLIENT_AND_SERVER"


class TelemetryEntry(Model, frozen=True):
    match: TelemetryMatch = TelemetryMatch()
    providers: tuple[ProviderRef, ...] = ()

    def applies_to(self, side: Side) -> bool:
        return self.match.mode in (side, "CLIENT_AND_SERVER")


class LogFilter(Model, frozen=True):
    expression: str = ""

    def __post_init__(self) -> None:
        if self.expression:
            checked(cel.check_syntax, "expression", self.expression)


class AccessLogging(TelemetryEntry, frozen=True):
    disabled: bool = False
    filter: LogFilter | None = None


class Tracing(TelemetryEntry, frozen=True):
    """Tracing settings, in which a field that is None is inherited."""

    random_sampling_percentage: Percentage | None = None
    disable_span_reporting: bool | None = None
    custom_tags: dict[Name, CustomTag] | None = None
    use_request_id_for_trace_sampling: bool | None = None
    enable_istio_tags: bool | None = None

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """Spans go to one provider only."""
        return (("providers", index) for index in range(1, len(self.providers)))


class Telemetry(TargetedPolicy, frozen=True):
    access_logging: tuple[AccessLogging, ...] = ()
    tracing: tuple[Tracing, ...] = ()
    metrics: tuple[Metrics, ...] = ()
