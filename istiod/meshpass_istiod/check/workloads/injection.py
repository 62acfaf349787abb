"""Shows each pod template to the injector, and its settings to the agent."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from meshpass._internal.compatibility import Status, names
from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.annotations import INJECTION_STATUS, PROXY_CONFIG
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import list_at
from meshpass_istiod.check.target import AgentCheck
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.diagnostics import (
    NO_EFFECT,
    Code,
    Diagnostic,
    FieldPath,
)
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.names import annotation_warnings, is_istios
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.inject.containers import ANY_IMAGE
from meshpass_istiod.inject.injection import inject
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.plan import InjectionPlan, Site
from meshpass_istiod.inject.pod import PROXY, AdmittedPod
from meshpass_istiod.inject.selection import INJECT, is_exempt
from meshpass_istiod.inject.shapes import PodShape
from meshpass_istiod.kube.api import Json

# Neither changes what the injector makes of an annotation.
_SITE = Site("default", "istiod:15012", "cluster.local", "roots", "crls")
_OPTIONS = InjectorOptions(version=1, image="sidecar")
_WRITTEN_BY_THE_INJECTOR = {INJECTION_STATUS, REVISION}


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


class _Attempt(NamedTuple):
    """The result of running the injector and the agent on a pod with some set of annotations."""

    findings: list[Diagnostic]
    consulted: set[str]
    is_refused: bool = False
    is_exempt: bool = False


def may_get_a_sidecar(template: PodTemplate, namespace: Labels, *, is_sure: bool) -> bool:
    """Unless `is_sure`, its namespace may have more labels than those."""
    labels, annotations = template.labels, template.annotations
    if INJECTION_STATUS in annotations or INJECT in labels or REVISION in labels:
        return True
    if not is_sure and any(map(is_istios, annotations)):
        return True
    return namespace.get("istio-injection", "enabled" * (REVISION in namespace)) == "enabled"


def pod_problems(
    template: PodTemplate, mesh: MeshConfig, ask_agent: AgentCheck
) -> Iterator[Diagnostic]:
    item, path = template.item, template.path
    given = template.pod
    try:
        convert(given, PodShape)
    except InvalidError as error:
        fault = error.finding.recoded(Code.NOT_CHECKED, "it was not checked further")
        yield item.placed(fault._replace(path=(*path, *fault.path)))
        return

    def attempt(annotations: Labels) -> _Attempt:
        return _attempt(given, item.key.namespace, annotations, mesh, ask_agent)

    remaining = template.annotations
    while True:  # the injector stops at the first fault, so each is taken away in turn
        outcome = attempt(remaining)
        causes = _causes(outcome, remaining, attempt)
        found = []
        for finding in outcome.findings:
            name = causes.get(finding)
            where = ("metadata", "annotations", name) if name else ("spec",)
            found.append(item.placed(finding._replace(path=(*path, *where))))
        if not outcome.is_refused:
            break
        yield from found
        if not causes:
            return
        del remaining[causes[outcome.findings[0]]]
    if not outcome.is_exempt:
        unexplained = {x: value for x, value in remaining.items() if x not in causes.values()}
        for finding in _without_effect(unexplained, outcome.consulted):
            yield item.placed(finding._replace(path=(*path, *finding.path)))
    yield from found


def _without_effect(annotations: Labels, consulted: set[str]) -> Iterator[Diagnostic]:
    """An honoured annotation has no effect either if this pod's template has no use for it."""
    yield from annotation_warnings("Pod", annotations)
    for name in names("kubernetes", "annotations", "Pod").having(Status.HONOURED):
        if name in annotations and name not in consulted | _WRITTEN_BY_THE_INJECTOR:
            yield Code.UNSUPPORTED_FIELD.at(None, ("metadata", "annotations", name), NO_EFFECT)


def _attempt(
    given: Json, namespace: str, annotations: Labels, mesh: MeshConfig, ask_agent: AgentCheck
) -> _Attempt:
    pod, consulted = _as_written(given, namespace, annotations)
    try:
        if not (is_left_alone := is_exempt(pod)):
            inject(InjectionPlan(pod, _SITE, mesh, _OPTIONS, None))
    except MeshpassError as error:
        message, effect = str(error).rstrip("."), "the injector refuses the pod"
        refusal = Code.INJECTION_REFUSED.at(None, (), message, effect=effect)
        return _Attempt([refusal], consulted.names, is_refused=True)
    findings = [Code.INJECTION_WARNING.at(None, (), text) for text in pod.warnings]
    if not is_left_alone:
        findings += _from_agent(given, annotations, ask_agent)
    return _Attempt(findings, consulted.names, is_exempt=is_left_alone)


def _causes(
    outcome: _Attempt, annotations: Labels, attempt: Callable[[Labels], _Attempt]
) -> dict[Diagnostic, str]:
    """Finds the annotation behind each finding by experiment, and not from the finding's words.

    It is the one that brings the finding about alone, or else one without which the finding goes.
    """
    if not outcome.findings:
        return {}
    base = {name: annotations[name] for name in annotations.keys() & _WRITTEN_BY_THE_INJECTOR}
    read = [x for x in annotations if x not in base and (x in outcome.consulted or is_istios(x))]
    unexplained = set(outcome.findings).difference(attempt(base).findings)
    causes: dict[Diagnostic, str] = {}
    for name in read:
        if unexplained:
            alone = attempt(base | {name: annotations[name]}).findings
            causes |= dict.fromkeys(unexplained.intersection(alone), name)
            unexplained.difference_update(alone)
    for name in read:
        if unexplained and name in outcome.consulted:
            without = attempt({x: value for x, value in annotations.items() if x != name}).findings
            causes |= dict.fromkeys(unexplained.difference(without), name)
            unexplained.intersection_update(without)
    return causes


def own_proxy_problems(template: PodTemplate) -> Iterator[Diagnostic]:
    """Finds a proxy that is written out in a template, as in the gateways of istioctl."""
    if template.path and (found := _own_proxy(template.pod)):
        where, container = found
        if "proxyv2" in str(container.get("image")):
            yield template.item.problem(
                Code.NOT_CARRIED_OVER,
                (*template.path, *where, "image"),
                "this proxy is not injected, so it stays Istio's when its namespace moves",
                f"write image: {ANY_IMAGE}, and have the pod injected",
            )


def _as_written(given: Json, namespace: str, annotations: Labels) -> tuple[AdmittedPod, _Consulted]:
    """Returns the pod without the sidecar that it may have been given."""
    pod = AdmittedPod(given, namespace)
    pod.annotations = consulted = _Consulted(annotations)
    if consulted.pop(INJECTION_STATUS, None) is not None:
        for name in (PROXY, "istio-init", "istio-validation"):
            pod.take_container(name)
    return pod, consulted


def _own_proxy(pod: Json) -> tuple[FieldPath, Json] | None:
    for group in ("containers", "initContainers"):
        for index, container in enumerate(list_at(pod, "spec", group)):
            if isinstance(container, dict) and container.get("name") == PROXY:
                return ("spec", group, index), container
    return None


def _from_agent(given: Json, annotations: Labels, ask: AgentCheck) -> list[Diagnostic]:
    """An injected container's variables came from the mesh's settings, which are checked once."""
    proxy = None if INJECTION_STATUS in annotations else _own_proxy(given)
    entries = proxy[1].get("env", ()) if proxy else ()
    variables = {entry["name"]: entry["value"] for entry in entries if "value" in entry}
    fields = parse_mapping(annotations.get(PROXY_CONFIG, ""), PROXY_CONFIG)
    return list(ask(fields, variables, annotations))
