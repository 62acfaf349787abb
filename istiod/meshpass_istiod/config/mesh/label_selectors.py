"""Kubernetes' label selectors, as `discoverySelectors` has them."""

from collections.abc import Mapping
from typing import Literal

from meshpass_istiod.config.fields import Labels, Model, require, selects


class Requirement(Model, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.operator.endswith("In"):
            require(self.values, "values", f"{self.operator} needs at least one")
        else:
            require(not self.values, "values", f"{self.operator} takes none")

    def matches(self, labels: Mapping[str, str]) -> bool:
        is_found = labels.get(self.key) in self.values if self.values else self.key in labels
        return is_found == (self.operator in ("In", "Exists"))


class LabelSelector(Model, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()

    def selects(self, labels: Mapping[str, str]) -> bool:
        return selects(self.match_labels, labels) and all(
            item.matches(labels) for item in self.match_expressions
        )
