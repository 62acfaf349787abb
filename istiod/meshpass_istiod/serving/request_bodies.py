"""Reads the bodies of HTTP requests, which anyone may send, within one memory limit."""

from aiohttp import web

from meshpass._internal.files import MIB
from meshpass_istiod.serving.limits import report_hit

MOST_BYTES = 32 * MIB


class RequestBodies:
    """When unfinished bodies are over the limit, the largest loses its connection."""

    def __init__(self) -> None:
        self._reading: dict[int, tuple[web.Request, bytearray]] = {}
        self._bytes = 0

    async def read(self, request: web.Request, most_bytes: int) -> bytes:
        self._reading[key := id(request)] = (request, body := bytearray())
        try:
            async for chunk in request.content.iter_any():
                if key not in self._reading:
                    break
                body += chunk
                self._bytes += len(chunk)
                if len(body) > most_bytes:
                    raise web.HTTPRequestEntityTooLarge(most_bytes, len(body))
                while self._bytes > MOST_BYTES:
                    self._drop_the_largest()
            if key not in self._reading:
                raise web.HTTPServiceUnavailable
            return bytes(body)
        finally:
            self._forget(key)

    def _drop_the_largest(self) -> None:
        request, _ = max(self._reading.values(), key=lambda item: len(item[1]))
        reason = f"unfinished requests hold {MOST_BYTES // MIB} MiB, which is the limit"
        report_hit("request_bytes", request.remote, reason)
        self._forget(id(request))
        if request.transport:
            request.transport.abort()

    def _forget(self, key: int) -> None:
        if key in self._reading:
            _, body = self._reading.pop(key)
            self._bytes -= len(body)
            body.clear()
