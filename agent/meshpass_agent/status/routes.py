"""Which handler answers which path, and who may ask."""

from urllib.parse import unquote

from meshpass._internal.addresses import is_loopback
from meshpass_agent.http.server import Handler, HttpRequest, HttpResponse
from meshpass_agent.net.interfaces import PASSTHROUGH
from meshpass_agent.net.operators import REFUSAL, Operators


class StatusRoutes:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}

    def add(self, path: str, handler: Handler) -> None:
        self._handlers[path] = handler

    async def handle(self, request: HttpRequest) -> HttpResponse:
        if handler := self._handlers.get(unquote(request.path)):
            return await handler(request)
        if request.path.startswith(("/app-health/", "/app-lifecycle/")):
            return HttpResponse(400, b"ISTIO_KUBE_APP_PROBERS has no such probe\n")
        return HttpResponse(404, b"no such path\n")


def local_only(handler: Handler) -> Handler:
    async def guarded(request: HttpRequest) -> HttpResponse:
        peer = request.peer.removeprefix("::ffff:")
        # Envoy hands on remote callers' requests from the passthrough address.
        if peer == PASSTHROUGH[4] or not is_loopback(peer):
            return HttpResponse(403, b"only requests from localhost are allowed\n")
        return await handler(request)

    return guarded


def operators_only(handler: Handler, operators: Operators) -> Handler:
    async def guarded(request: HttpRequest) -> HttpResponse:
        if not (request.ends and await operators.admit(request.ends)):
            return HttpResponse(403, REFUSAL)
        return await handler(request)

    return guarded


def post_only(handler: Handler) -> Handler:
    async def guarded(request: HttpRequest) -> HttpResponse:
        if request.method != "POST":
            return HttpResponse(405, b"only POST is allowed\n", headers=(("allow", "POST"),))
        return await handler(request)

    return guarded
