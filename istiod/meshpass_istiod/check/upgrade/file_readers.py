"""Finds the pods whose certificate files change form, or for which a rotation waits much longer."""

from collections.abc import Iterator

from meshpass._internal.sidecar import variables
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.objects import list_at, value_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic

_TELL_THE_TIME = ("MESHPASS_RELOAD_TIME", "MESHPASS_RELOAD_COMMAND", "MESHPASS_RELOAD_PID_FILE")


def file_reader_problems(pod: PodTemplate) -> Iterator[Diagnostic]:
    for field in ("containers", "initContainers"):
        for container in list_at(pod.pod, "spec", field):
            given = _variables_of(container) if value_at(container, "name") == "istio-proxy" else {}
            if _has_unknown_readers(given):
                yield pod.item.problem(
                    Code.UPGRADE_CHANGE,
                    (*pod.path, "spec", field),
                    "once this pod is upgraded, a root rotation waits 65 minutes in each of three "
                    "steps for the readers of its OUTPUT_CERTS",
                    "if they reload sooner, set MESHPASS_RELOAD_TIME",
                )
            if given.get(variables.OUTPUT_CERTS) and not given.get(variables.PKCS8_KEY):
                yield pod.item.problem(
                    Code.UPGRADE_NOTE,
                    (*pod.path, "spec", field),
                    "once this pod is upgraded, the key in its OUTPUT_CERTS is PKCS#8",
                    "if a program reads only PKCS#1 or SEC1, set PKCS8_KEY=false",
                )


def _variables_of(container: object) -> dict[str, object]:
    return {
        str(value_at(entry, "name")): value_at(entry, "value") or value_at(entry, "valueFrom")
        for entry in list_at(container, "env")
    }


def _has_unknown_readers(given: dict[str, object]) -> bool:
    output = given.get(variables.OUTPUT_CERTS)
    is_known = given.get(variables.GENERATOR) == "grpc" or any(map(given.get, _TELL_THE_TIME))
    return bool(output) and output != given.get("PROV_CERT") and not is_known
