"""Finds the pods that have settings of their own which Meshpass 0.1.0 ignored."""

from collections.abc import Iterator

from meshpass._internal.sidecar.annotations import PROXY_CONFIG
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import list_at, value_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic

_IGNORED_BEFORE = ("ISTIO_META_HTTP10", "ISTIO_META_IDLE_TIMEOUT", "proxyHeaders")


def proxy_setting_problems(pod: PodTemplate) -> Iterator[Diagnostic]:
    variables = {
        str(value_at(entry, "name"))
        for field in ("containers", "initContainers")
        for container in list_at(pod.pod, "spec", field)
        for entry in list_at(container, "env")
    }
    annotation = pod.annotations.get(PROXY_CONFIG, "")
    if names := [name for name in _IGNORED_BEFORE if name in variables or name in annotation]:
        message = f"its {' and '.join(names)} will take effect"
        yield pod.item.problem(Code.UPGRADE_CHANGE, pod.path, message)
