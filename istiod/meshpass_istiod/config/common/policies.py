"""The selectors and targets by which a policy chooses workloads, and the deny placeholder."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import msgspec

from meshpass_istiod.config.fields import (
    Labels,
    Model,
    is_host,
    require,
    require_selector,
)

_GATEWAY_API = "gateway.networking.k8s.io"
GATEWAY_LABEL = f"{_GATEWAY_API}/gateway-name"
GATEWAY_CLASS_LABEL = f"{_GATEWAY_API}/gateway-class-name"


class PolicySelector(Model, frozen=True):
    match_labels: Labels = {}

    def __post_init__(self) -> None:
        require_selector(self.match_labels, "matchLabels")


class TargetRef(Model, frozen=True):
    kind: Literal["Gateway", "GatewayClass", "Service", "ServiceEntry"]
    name: str
    group: str = ""

    def __post_init__(self) -> None:
        is_known = self.kind != "Gateway" or self.group == _GATEWAY_API
        require(is_known, "group", f"expected {_GATEWAY_API}")
        is_name = is_host(self.name) and "*" not in self.name
        require(is_name, "name", f"{self.name!a} would select nothing: it is not an object's name")

    @property
    def labels(self) -> Labels:
        """The label by which it selects gateways. A target that is for waypoints has none."""
        if self.kind == "GatewayClass" and not self.name.endswith("waypoint"):
            return {GATEWAY_CLASS_LABEL: self.name}
        return {GATEWAY_LABEL: self.name} if self.kind == "Gateway" else {}


class TargetedPolicy(Model, frozen=True):
    """A policy that chooses its workloads by a selector or by targets."""

    selector: PolicySelector = PolicySelector()
    target_ref: TargetRef | None = None
    target_refs: tuple[TargetRef, ...] = ()

    def __post_init__(self) -> None:
        ways = (self.selector.match_labels, self.target_ref, self.target_refs)
        require(sum(map(bool, ways)) <= 1, "targetRefs", "give this or a selector, and not both")

    @property
    def selectors(self) -> list[Labels]:
        """The sets of labels that it selects. A target that is for waypoints selects nothing."""
        gateways = [item.labels for item in self.targets if item.labels]
        return gateways if self.targets else [self.selector.match_labels]

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        if not all(item.labels for item in self.targets):
            yield ("targetRef" if self.target_ref else "targetRefs",)
        yield from super().ignored_fields()

    @property
    def targets(self) -> tuple[TargetRef, ...]:
        return (self.target_ref,) if self.target_ref else self.target_refs


class AccessPolicy(TargetedPolicy, frozen=True):
    """A policy that decides who may call the workloads that it selects."""


class DenyPlaceholder(AccessPolicy, frozen=True):
    """Stands in for a policy that cannot be honoured: whatever it selects is denied."""

    @classmethod
    def in_place_of(cls, spec: Any) -> Self:
        try:
            given = {name: spec[name] for name in cls.__struct_encode_fields__ if name in spec}
            return msgspec.convert(given, cls)
        except (TypeError, msgspec.ValidationError):
            return cls()  # with no readable selector, the whole namespace
