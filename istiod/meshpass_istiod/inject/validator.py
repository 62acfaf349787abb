"""Refuses, as it is applied, a resource that discovery would refuse."""

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.inject.admission import AdmissionRequest, Admitted
from meshpass_istiod.inject.shapes import verify_shape
from meshpass_istiod.kube.api import Json
from meshpass_istiod.sources.parsing import ParseResult, parse_cluster_object

# By this annotation istiod learns that the API server can reach the webhook.
CHECK = "meshpass.io/webhook-check"
# The API server passes on only this text, so it is a marker between replicas. Never reword it.
CHECK_ANSWERED = "the webhook has answered istiod's check"


class _ReviewedMetadata(msgspec.Struct):
    name: str
    namespace: str = ""
    annotations: Labels = {}


class _Object(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _ReviewedMetadata


def validate(request: AdmissionRequest) -> Admitted:
    if CHECK in verify_shape(request.object, _Object).metadata.annotations:
        raise MeshpassError(CHECK_ANSWERED)
    verdict = parse_cluster_object(request.object)
    if not verdict.error:
        return Admitted([str(warning) for warning in verdict.warnings])
    if request.old_object and _is_as_before(request.object, verdict, request.old_object):
        # Or nobody could take a finalizer off it, and so delete it.
        return Admitted([str(verdict.error)])
    raise MeshpassError(str(verdict.error))


def _is_as_before(new: Json, verdict: ParseResult, old: Json) -> bool:
    verify_shape(old, _Object)
    is_same_fault = parse_cluster_object(old).error == verdict.error
    return is_same_fault and old.get("spec") == new.get("spec")
