"""What Istio calls a workload and its version."""

import re
from collections.abc import Mapping

CANONICAL_NAME = "service.istio.io/canonical-name"
CANONICAL_REVISION = "service.istio.io/canonical-revision"


def canonical_name(labels: Mapping[str, str], default: str) -> str:
    return _first_of(labels, CANONICAL_NAME, "app.kubernetes.io/name", "app") or default


def canonical_revision(labels: Mapping[str, str]) -> str:
    return _first_of(labels, CANONICAL_REVISION, "app.kubernetes.io/version", "version") or "latest"


def workload_behind(kind: str, name: str, labels: Mapping[str, str]) -> str:
    """Names a pod's workload. A Job stands for its CronJob, and a ReplicaSet for its Deployment."""
    if kind == "Job":
        return re.sub(r"-[0-9]{8,10}$", "", name)
    return name.removesuffix(f"-{labels.get('pod-template-hash')}")


def _first_of(labels: Mapping[str, str], *names: str) -> str | None:
    return next(filter(None, map(labels.get, names)), None)
