"""Chooses which of a Gateway's labels and annotations each of its own objects gets."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from meshpass_istiod.config.fields import Labels, selects
from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME, Infrastructure
from meshpass_istiod.config.gateway_api.infrastructure import (
    SERVICE_TYPE,
    is_reserved_annotation,
    is_reserved_label,
    is_under,
)


class Copied(NamedTuple):
    labels: Labels
    annotations: Labels
    service_annotations: Labels
    pod_labels: Labels
    pod_annotations: Labels
    left_out: tuple[str, ...]  # the names that no pod gets


def copied_metadata(
    infrastructure: Infrastructure,
    gateway_annotations: Mapping[str, str],
    own_pod_labels: Labels,
    selectors: Iterable[Mapping[str, str]],
    pod_annotation_domains: Collection[str],
) -> Copied:
    """`selectors` are those of the Services in the Gateway's namespace."""
    labels = {
        name: text for name, text in infrastructure.labels.items() if not is_reserved_label(name)
    }
    annotations = _free_annotations(infrastructure.annotations)
    # No label may draw a Service's traffic, unless that Service also selects by the Gateway's name.
    selected = {
        name
        for selector in selectors
        if GATEWAY_NAME not in selector and selects(selector, labels | own_pod_labels)
        for name in selector
    }
    pod_labels = {name: text for name, text in labels.items() if name not in selected}
    # Injectors and network plugins act on annotations, each under its own domain.
    pod_annotations = {
        name: text
        for name, text in annotations.items()
        if "/" not in name or is_under(name, pod_annotation_domains)
    }
    left_out = (infrastructure.labels.keys() - pod_labels) | (
        infrastructure.annotations.keys() - pod_annotations - {SERVICE_TYPE}
    )
    # Istio copies a Gateway's own annotations too, and one may be what keeps its address private.
    for_service = annotations if infrastructure.annotations else gateway_annotations
    return Copied(
        labels,
        annotations,
        _free_annotations(for_service),
        pod_labels,
        pod_annotations,
        tuple(sorted(left_out)),
    )


def _free_annotations(given: Mapping[str, str]) -> Labels:
    return {name: text for name, text in given.items() if not is_reserved_annotation(name)}
