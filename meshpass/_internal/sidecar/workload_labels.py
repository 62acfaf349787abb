"""What Istio calls a workload, its application and its version."""

from collections.abc import Mapping
from typing import NamedTuple, Self

CANONICAL_NAME = "service.istio.io/canonical-name"
CANONICAL_REVISION = "service.istio.io/canonical-revision"
WORKLOAD_NAME = "service.istio.io/workload-name"
UNKNOWN = "unknown"
_LONGEST = 253  # as a Kubernetes name. Peers in other namespaces repeat a value in every sample


class WorkloadLabels(NamedTuple):
    """One end of a request, as its metrics' labels have it after `source_` or `destination_`."""

    workload: str = UNKNOWN
    workload_namespace: str = UNKNOWN
    app: str = UNKNOWN
    version: str = UNKNOWN
    canonical_service: str = UNKNOWN
    canonical_revision: str = UNKNOWN

    @classmethod
    def of(cls, name: str, namespace: str, labels: Mapping[str, str]) -> Self:
        values = (
            name or UNKNOWN,
            namespace or UNKNOWN,
            _first_of(labels, "app", "app.kubernetes.io/name") or UNKNOWN,
            _first_of(labels, "version", "app.kubernetes.io/version") or UNKNOWN,
            canonical_name(labels, name or UNKNOWN),
            canonical_revision(labels),
        )
        return cls._make(value[:_LONGEST] for value in values)

    @classmethod
    def of_node(cls, metadata: Mapping[str, object], labels: Mapping[str, str]) -> Self:
        """Reads what a proxy says of itself in its xDS node."""
        name = metadata.get("WORKLOAD_NAME") or metadata.get("NAME") or ""
        return cls.of(str(name), str(metadata.get("NAMESPACE") or ""), labels)


def canonical_name(labels: Mapping[str, str], default: str) -> str:
    return _first_of(labels, CANONICAL_NAME, "app.kubernetes.io/name", "app") or default


def canonical_revision(labels: Mapping[str, str]) -> str:
    return _first_of(labels, CANONICAL_REVISION, "app.kubernetes.io/version", "version") or "latest"


def _first_of(labels: Mapping[str, str], *names: str) -> str | None:
    return next(filter(None, map(labels.get, names)), None)
