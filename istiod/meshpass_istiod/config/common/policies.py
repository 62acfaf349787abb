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
_GATEWAY = f"{_GATEWAY_API}/gateway-name"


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


class AccessPolicy(Model, frozen=True):
    """A policy that decides who may call the workloads that it selects."""

    selector: PolicySelector = PolicySelector()
    target_ref: TargetRef | None = None
    target_refs: tuple[TargetRef, ...] = ()

    def __post_init__(self) -> None:
        ways = (self.selector.match_labels, self.target_ref, self.target_refs)
        require(sum(map(bool, ways)) <= 1, "targetRefs", "give this or a selector, and not both")

    @property
    def selectors(self) -> list[Labels]:
        """Any other target than a Gateway is for waypoints, and selects no sidecar."""
        gateways = [{_GATEWAY: item.name} for item in self.targets if item.kind == "Gateway"]
        return gateways if self.targets else [self.selector.match_labels]

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        if any(item.kind != "Gateway" for item in self.targets):
            yield ("targetRef" if self.target_ref else "targetRefs",)

    @property
    def targets(self) -> tuple[TargetRef, ...]:
        return (self.target_ref,) if self.target_ref else self.target_refs


class DenyPlaceholder(AccessPolicy, frozen=True):
    """Stands in for a policy that cannot be honoured: whatever it selects is denied."""

    @classmethod
    def in_place_of(cls, spec: Any) -> Self:
        try:
            given = {name: spec[name] for name in cls.__struct_encode_fields__ if name in spec}
            return msgspec.convert(given, cls)
        except (TypeError, msgspec.ValidationError):
            return cls()  # with no readable selector, the whole namespace
