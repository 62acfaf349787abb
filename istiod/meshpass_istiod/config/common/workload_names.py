"""What Istio calls a workload and its version."""

import re
from collections.abc import Mapping

from meshpass._internal.sidecar.workload_labels import CANONICAL_NAME as CANONICAL_NAME
from meshpass._internal.sidecar.workload_labels import CANONICAL_REVISION as CANONICAL_REVISION
from meshpass._internal.sidecar.workload_labels import canonical_name as canonical_name
from meshpass._internal.sidecar.workload_labels import canonical_revision as canonical_revision


def workload_behind(kind: str, name: str, labels: Mapping[str, str]) -> str:
    """Names a pod's workload. A Job stands for its CronJob, and a ReplicaSet for its Deployment."""
    if kind == "Job":
        return re.sub(r"-[0-9]{8,10}$", "", name)
    return name.removesuffix(f"-{labels.get('pod-template-hash')}")
