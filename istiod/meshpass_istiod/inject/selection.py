"""Which of the pods that reach the webhook get a sidecar."""

from collections.abc import Iterable

from meshpass_istiod.config.mesh.label_selectors import LabelSelector
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.pod import AdmittedPod

INJECT = "sidecar.istio.io/inject"
SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", "local-path-storage")


def is_exempt(pod: AdmittedPod) -> bool:
    """Whatever the settings are, or while there are none."""
    if pod.namespace in SYSTEM_NAMESPACES or _own_choice(pod) == "false":
        return True
    if pod.spec.get("hostNetwork"):
        pod.warnings.append("the pod gets no sidecar: with hostNetwork it would capture the node")
        return True
    return False


def is_selected(pod: AdmittedPod, options: InjectorOptions) -> bool:
    def is_in(selectors: Iterable[LabelSelector]) -> bool:
        # As in Istio, an empty selector selects nothing here.
        return any(item != LabelSelector() and item.selects(pod.labels) for item in selectors)

    if (choice := _own_choice(pod)) == "true":
        return True
    if choice:
        pod.warnings.append(f'{INJECT} is {choice!r}, with no effect: write "true" or "false"')
    if is_in(options.never_inject_selector):
        return False
    return is_in(options.always_inject_selector) or options.policy == "enabled"


def _own_choice(pod: AdmittedPod) -> str:
    return pod.labels.get(INJECT, pod.annotations.get(INJECT, ""))
