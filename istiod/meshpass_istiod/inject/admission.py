"""Kubernetes' AdmissionReview, as both webhooks speak it."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple

import msgspec
from aiohttp import web

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB
from meshpass._internal.logs import printable
from meshpass._internal.pacing import take_turn
from meshpass_istiod.kube.api import Json
from meshpass_istiod.serving.request_bodies import RequestBodies

# The API server takes objects of 3 MiB, and an update carries two.
MAX_REVIEW_BYTES = 8 * MIB
_VERSION = "admission.k8s.io/v1"


class AdmissionRequest(msgspec.Struct, rename="camel"):
    uid: str
    object: Json
    namespace: str = ""
    old_object: Json | None = None
    dry_run: bool | None = None


class _Review(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    request: AdmissionRequest


class Admitted(NamedTuple):
    warnings: Sequence[str] = ()  # kubectl prints them
    patch: Sequence[Json] = ()


# Raises MeshpassError to refuse the object.
Judge = Callable[[AdmissionRequest], Admitted]


def reviewing(judge: Judge) -> Callable[[web.Request], Awaitable[web.Response]]:
    bodies = RequestBodies()

    async def handle(call: web.Request) -> web.Response:
        if call.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="expected application/json\n")
        body = await bodies.read(call, MAX_REVIEW_BYTES)
        await take_turn()
        try:
            request = msgspec.json.decode(body, type=_Review).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"expected an AdmissionReview: {error}\n") from None
        await take_turn()
        response = {"uid": request.uid, **_verdict(judge, request)}
        review = {"apiVersion": _VERSION, "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(review), content_type="application/json")

    return handle


def _verdict(judge: Judge, request: AdmissionRequest) -> Json:
    try:
        warnings, patch = judge(request)
    except MeshpassError as error:
        return {"allowed": False, "status": {"code": 400, "message": printable(str(error))}}
    verdict: Json = {"allowed": True, "warnings": [printable(line) for line in warnings]}
    if patch:
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        verdict |= {"patchType": "JSONPatch", "patch": encoded}
    return verdict
