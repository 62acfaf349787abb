"""Shows each pod template to the injector, and its settings to the agent."""

from collections.abc import Iterator
from typing import Any

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.annotations import PROXY_CONFIG
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import Problem, list_at
from meshpass_istiod.check.target import AgentCheck
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.diagnostics import NO_EFFECT, FieldPath, Severity
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.config.suggestions import did_you_mean
from meshpass_istiod.inject.containers import ANY_IMAGE
from meshpass_istiod.inject.injection import STATUS, inject
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.plan import InjectionPlan, Site
from meshpass_istiod.inject.pod import PROXY, AdmittedPod
from meshpass_istiod.inject.selection import INJECT, is_exempt
from meshpass_istiod.inject.shapes import PodShape
from meshpass_istiod.kube.api import Json

# Neither changes what the injector makes of an annotation.
_SITE = Site("default", "istiod:15012", "cluster.local", "roots", "crls")
_OPTIONS = InjectorOptions(version=1, image="sidecar")
_WRITTEN_BY_ISTIO = {STATUS, REVISION, "proxy.istio.io/overrides", "ambient.istio.io/redirection"}
_READ_BY_THE_AGENT = {
    "sidecar.istio.io/discoveryAddress",
    *(f"sidecar.istio.io/statsInclusion{kind}" for kind in ("Prefixes", "Suffixes", "Regexps")),
}


class _Consulted(dict[str, str]):
    """Annotations that remember which names the injector looked for."""

    def __init__(self, annotations: Labels) -> None:
        super().__init__(annotations)
        self.names: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.names.add(str(name))
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def is_istios(name: str) -> bool:
    """Of an annotation or a label."""
    return f".{name.partition('/')[0]}".endswith(".istio.io")


def may_get_a_sidecar(template: PodTemplate, namespace: Labels, *, is_sure: bool) -> bool:
    """Unless `is_sure`, its namespace may have more labels than those."""
    labels, annotations = template.labels, template.annotations
    if STATUS in annotations or INJECT in labels or REVISION in labels:
        return True
    if not is_sure and any(map(is_istios, annotations)):
        return True
    return namespace.get("istio-injection", "enabled" * (REVISION in namespace)) == "enabled"


def pod_problems(
    template: PodTemplate, mesh: MeshConfig, ask_agent: AgentCheck
) -> Iterator[Problem]:
    item, path = template.item, template.path
    given = template.pod
    try:
        convert(given, PodShape)
    except InvalidError as error:
        fault = error.finding
        yield item.problem(Severity.WARNING, (*path, *fault.path), *fault[1:])._replace(
            effect="it was not checked further"
        )
        return
    remaining = template.annotations
    while True:  # the injector stops at the first fault, so each is taken away in turn
        pod, consulted = _as_written(given, item.key.namespace, remaining)
        try:
            if is_left_alone := is_exempt(pod):
                break
            inject(InjectionPlan(pod, _SITE, mesh, _OPTIONS, None))
            break
        except MeshpassError as error:
            problem = _about(template, Severity.ERROR, str(error).rstrip("."))
            yield problem._replace(effect="the injector refuses the pod")
            if remaining.pop(_named_in(str(error), remaining), None) is None:
                return
    said = [(Severity.WARNING, text) for text in pod.warnings]
    if not is_left_alone:
        said += _from_agent(given, remaining, ask_agent)
        known = consulted.names | _WRITTEN_BY_ISTIO | _READ_BY_THE_AGENT
        for name in filter(is_istios, sorted(remaining.keys() - known)):
            if not any(name in text for _, text in said):
                where = (*path, "metadata", "annotations", name)
                yield item.problem(Severity.WARNING, where, NO_EFFECT, did_you_mean(name, known))
    yield from (_about(template, severity, text) for severity, text in said)


def own_proxy_problems(template: PodTemplate) -> Iterator[Problem]:
    """As in the gateways that istioctl installs."""
    if template.path and (found := _own_proxy(template.pod)):
        where, container = found
        if "proxyv2" in str(container.get("image")):
            yield template.item.problem(
                Severity.WARNING,
                (*template.path, *where, "image"),
                "this proxy is not injected, so it stays Istio's when its namespace moves",
                f"write image: {ANY_IMAGE}, and have the pod injected",
            )


def _as_written(given: Json, namespace: str, annotations: Labels) -> tuple[AdmittedPod, _Consulted]:
    """Without the sidecar that it may have been given."""
    pod = AdmittedPod(given, namespace)
    pod.annotations = consulted = _Consulted(annotations)
    if consulted.pop(STATUS, None) is not None:
        for name in (PROXY, "istio-init", "istio-validation"):
            pod.take_container(name)
    return pod, consulted


def _own_proxy(pod: Json) -> tuple[FieldPath, Json] | None:
    for group in ("containers", "initContainers"):
        for index, container in enumerate(list_at(pod, "spec", group)):
            if isinstance(container, dict) and container.get("name") == PROXY:
                return ("spec", group, index), container
    return None


def _from_agent(given: Json, annotations: Labels, ask: AgentCheck) -> list[tuple[Severity, str]]:
    """An injected container's variables came from the mesh's settings, which are checked once."""
    proxy = None if STATUS in annotations else _own_proxy(given)
    entries = proxy[1].get("env", ()) if proxy else ()
    variables = {entry["name"]: entry["value"] for entry in entries if "value" in entry}
    fields = parse_mapping(annotations.get(PROXY_CONFIG, ""), PROXY_CONFIG)
    return list(ask(fields, variables, annotations))


def _about(template: PodTemplate, severity: Severity, text: str) -> Problem:
    annotations, labels = template.annotations, template.labels
    where: FieldPath = ("spec",)
    if INJECT in text and INJECT in labels:
        where = ("metadata", "labels", INJECT)
    elif name := _named_in(text, annotations):
        where = ("metadata", "annotations", name)
    elif text.partition(" ")[0].rpartition(".")[2] in annotations.get(PROXY_CONFIG, ""):
        where = ("metadata", "annotations", PROXY_CONFIG)
    return template.item.problem(severity, (*template.path, *where), text)


def _named_in(text: str, annotations: Labels) -> str:
    """The first, as a later one may be part of the advice."""
    named = (name for name in annotations if "/" in name and name in text)
    return min(named, key=lambda name: (text.index(name), -len(name)), default="")
