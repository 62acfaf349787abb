"""Pods, and the templates that make them."""

from collections.abc import Iterator
from typing import NamedTuple

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, list_at, texts_at, value_at
from meshpass_istiod.config.common.workload_names import workload_behind
from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.kube.api import Json

_TEMPLATE = ("spec", "template")
_TEMPLATES: dict[tuple[str, str], FieldPath] = {
    ("", "Pod"): (),
    ("", "ReplicationController"): _TEMPLATE,
    **{("apps", kind): _TEMPLATE for kind in ("Deployment", "StatefulSet", "DaemonSet")},
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("argoproj.io", "Rollout"): _TEMPLATE,
    ("apps.openshift.io", "DeploymentConfig"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


class PodTemplate(NamedTuple):
    item: CheckedObject
    path: FieldPath  # to the pod's metadata and spec
    is_copy: bool  # a pod that is checked through its controller, or another of its replicas

    @property
    def pod(self) -> Json:
        found = value_at(self.item.content, *self.path)
        assert isinstance(found, dict)
        return {"metadata": {}} | found

    @property
    def labels(self) -> Labels:
        return texts_at(self.item.content, *self.path, "metadata", "labels")

    @property
    def annotations(self) -> Labels:
        return texts_at(self.item.content, *self.path, "metadata", "annotations")

    @property
    def named_ports(self) -> tuple[tuple[str, int], ...]:
        ports = (
            (value_at(port, "name"), value_at(port, "containerPort"))
            for container in list_at(self.pod, "spec", "containers")
            for port in list_at(container, "ports")
        )
        return tuple((x, port) for x, port in ports if isinstance(x, str) and type(port) is int)

    @property
    def account(self) -> str:
        spec = value_at(self.item.content, *self.path, "spec")
        return str(
            value_at(spec, "serviceAccountName") or value_at(spec, "serviceAccount") or "default"
        )


def templates_in(inventory: Inventory) -> Iterator[PodTemplate]:
    items = [
        (item, path)
        for (group, kind), path in _TEMPLATES.items()
        for item in inventory.of(kind, group)
        if value_at(item.content, *path, "spec")
        and value_at(item.content, "status", "phase") not in ("Succeeded", "Failed")
    ]
    covered = {item.key.namespaced_name for item, _ in items if not _maker_of(item)}
    for item, path in items:
        maker = (item.key.namespace, _maker_of(item))
        yield PodTemplate(item, path, is_copy=bool(maker[1]) and maker in covered)
        covered.add(maker)


def _maker_of(item: CheckedObject) -> str:
    """Returns the name of the workload that a pod is a replica of."""
    for owner in list_at(item.content, "metadata", "ownerReferences"):
        if value_at(owner, "controller") and item.key.kind in ("Pod", "ReplicaSet", "Job"):
            kind, name = (str(value_at(owner, field)) for field in ("kind", "name"))
            return workload_behind(kind, name, item.labels)
    return ""
