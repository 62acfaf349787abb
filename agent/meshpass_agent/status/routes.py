"""Which handler answers which path, and who may ask."""

from meshpass_agent.http.server import Handler, Request, Response


class Routes:
    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}

    def add(self, path: str, handler: Handler) -> None:
        self._handlers[path] = handler

    async def handle(self, request: Request) -> Response:
        if handler := self._handlers.get(request.path):
            return await handler(request)
        return Response(404, b"no such path\n")
