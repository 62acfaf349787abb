"""The labels and annotations that a Gateway may not give to its own objects.

A Gateway's author may have no right to create a pod, and these would choose a pod's image,
arguments or settings, or what selects it.
"""

from collections.abc import Iterable, Iterator

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.gateway_api.gateway import Infrastructure
from meshpass_istiod.config.gateway_api.references import GROUP

SERVICE_TYPE = "networking.istio.io/service-type"
SERVICE_TYPES = ("LoadBalancer", "ClusterIP", "NodePort")

_MESH_DOMAINS = ("istio.io", "meshpass.io", GROUP)
_LABEL_DOMAINS = (*_MESH_DOMAINS, "kubernetes.io", "k8s.io")
_ANNOTATION_DOMAINS = (*_MESH_DOMAINS, "deployment.kubernetes.io", "kubectl.kubernetes.io")
# Istio's Gateways select a proxy by the first, and a Deployment its pods by the second.
_LABELS = ("istio", "pod-template-hash")


def is_reserved_label(name: str) -> bool:
    is_listed = name in _LABELS or is_under(name, _LABEL_DOMAINS)
    return is_listed and not name.startswith("app.kubernetes.io/")


def is_reserved_annotation(name: str) -> bool:
    return is_under(name, _ANNOTATION_DOMAINS)


def is_under(name: str, domains: Iterable[str]) -> bool:
    """Says whether a label's or an annotation's prefix is one of these domains, or below one."""
    prefix = name.lower().rpartition("/")[0]
    return any(prefix == domain or prefix.endswith(f".{domain}") for domain in domains)


def service_type_fault(text: str) -> str:
    """Returns "" for a valid one."""
    expected = ", ".join(SERVICE_TYPES)
    return "" if text in SERVICE_TYPES else f"is {text[:80]!r}: expected {expected}"


def infrastructure_warnings(given: Infrastructure) -> Iterator[Diagnostic]:
    reserved = [("labels", name) for name in given.labels if is_reserved_label(name)]
    reserved += [
        ("annotations", name) for name in given.annotations if is_reserved_annotation(name)
    ]
    for field, name in reserved:
        path = ("spec", "infrastructure", field, name)
        if (field, name) != ("annotations", SERVICE_TYPE):
            yield Code.UNSUPPORTED_FIELD.at(None, path, "reserved, and is not copied")
        elif fault := service_type_fault(given.annotations[name]):
            yield Code.NOT_ACCEPTED.at(None, path, fault, is_predicate=True)
