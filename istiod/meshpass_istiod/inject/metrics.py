"""Istio's `sidecar_injection_*` and `galley_validation_*` metrics."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter, Histogram

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.kinds import find_kind
from meshpass_istiod.inject.admission import AdmissionRequest, Admitted, Judge, reviewing
from meshpass_istiod.kube.api import Json
from meshpass_istiod.serving.metrics import Count

_REQUESTS = Counter("sidecar_injection_requests", "Calls to the injector.")
_SUCCEEDED = Counter("sidecar_injection_success", "Pods admitted, with or without a sidecar.")
_FAILED = Counter("sidecar_injection_failure", "Pods refused, and calls that could not be read.")
SKIPPED = Counter("sidecar_injection_skip", "Pods that were not meant to get a sidecar.")
_SECONDS = Histogram(
    "sidecar_injection_time_seconds",
    "Seconds to answer a call to the injector.",
    buckets=(0.1, 1, 3, 5, 10, 20, 30, 60),
)
_KIND = ("group", "version", "resource")
_PASSED = Count("galley_validation_passed", "Resources admitted.", _KIND)
_REFUSED = Count("galley_validation_failed", "Resources refused.", (*_KIND, "reason"))
_UNREADABLE = Count("galley_validation_http_error", "Calls that could not be read.", ["status"])
_UNKNOWN = ("unknown",) * len(_KIND)


def counting_injections(judge: Judge) -> Handler:
    def counted(request: AdmissionRequest) -> Admitted:
        with _FAILED.count_exceptions():
            admitted = judge(request)
        _SUCCEEDED.inc()
        return admitted

    review = reviewing(counted)

    async def handle(call: web.Request) -> web.Response:
        _REQUESTS.inc()
        with _SECONDS.time(), _FAILED.count_exceptions(web.HTTPError):
            return await review(call)

    return handle


def counting_validations(judge: Judge) -> Handler:
    def counted(request: AdmissionRequest) -> Admitted:
        labels = _kind_labels(request.object)
        try:
            admitted = judge(request)
        except MeshpassError:
            if not request.dry_run:  # istiod tests its own webhook with an invalid dry run
                _REFUSED.add(*labels, "unknown_type" if labels is _UNKNOWN else "invalid_resource")
            raise
        _PASSED.add(*labels)
        return admitted

    review = reviewing(counted)

    async def handle(call: web.Request) -> web.Response:
        try:
            return await review(call)
        except web.HTTPError as error:
            _UNREADABLE.add(str(error.status))
            raise

    return handle


def _kind_labels(item: Json) -> tuple[str, ...]:
    """Anyone can call the webhook, so only the kinds that istiod knows get series of their own."""
    api_version, name = item.get("apiVersion"), item.get("kind")
    if not (isinstance(api_version, str) and isinstance(name, str)):
        return _UNKNOWN
    group, _, version = api_version.partition("/")
    kind = find_kind(group, name)
    if not kind or version not in kind.versions:
        return _UNKNOWN
    stem = re.sub(r"(?<=s)$", "e", re.sub(r"(?<!a)y$", "ie", name.lower()))
    return group, version, f"{stem}s"
