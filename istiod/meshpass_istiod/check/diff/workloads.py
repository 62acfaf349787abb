"""Finds the workload that `--diff` names, as `[NAMESPACE/]NAME` or `[NAMESPACE/]KEY=VALUE,...`."""

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.check.inputs.pod_templates import PodTemplate, templates_in
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.config.common.workload_names import (
    CANONICAL_NAME,
    CANONICAL_REVISION,
    canonical_name,
    canonical_revision,
)
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.model.services import Workload, pairs_of


def find_workload(mesh: CheckedMesh, wanted: str, namespace: str) -> tuple[Workload, str]:
    """Returns it with its service account, or raises MeshpassError."""
    first, slash, rest = wanted.partition("/")
    if slash and not {".", "="} & set(first):  # or it is the prefix of a label's key
        namespace, wanted = first, rest
    if "=" in wanted:
        pairs = [item.strip().partition("=") for item in wanted.split(",")]
        if not all(key and equals for key, equals, _ in pairs):
            raise MeshpassError("expected labels as KEY=VALUE,KEY=VALUE")
        return Workload(namespace, pairs_of({key: value for key, _, value in pairs})), ""
    known = {
        item.key.namespaced_name: (
            Workload(item.key.namespace, pairs_of(item.spec.labels | item.labels)),
            item.spec.service_account,
        )
        for item in mesh.config.all(WorkloadEntry)
    } | {x.item.key.namespaced_name: (_of_pod(x), x.account) for x in templates_in(mesh.inventory)}
    if found := known.get((namespace, wanted)):
        return found
    hint = Spellings(map("/".join, known)).did_you_mean(f"{namespace}/{wanted}")
    raise MeshpassError(
        f"no Pod, Pod template or WorkloadEntry is named {namespace}/{wanted}; "
        + (hint or f"give its labels instead, as in {namespace}/app={wanted}")
    )


def _of_pod(template: PodTemplate) -> Workload:
    key, labels = template.item.key, template.labels
    injected = {
        CANONICAL_NAME: canonical_name(labels, key.name),
        CANONICAL_REVISION: canonical_revision(labels),
    }
    return Workload(key.namespace, pairs_of(injected | labels), named_ports=template.named_ports)
