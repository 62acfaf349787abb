"""A client's requests, which can be read again from the first until someone has answered them."""

import asyncio
from collections.abc import AsyncIterator, Callable

import grpc

from meshpass._internal import rpc
from meshpass_agent.control_plane.ads_stream import StreamError

# Envoy sends a handful before its first answer.
_MOST_KEPT = 100


class Requests:
    """Buffers a client's requests until the first answer, so that they can be sent again."""

    def __init__(
        self, context: rpc.Context, max_bytes: int, on_first: Callable[[bytes], None] | None = None
    ) -> None:
        self._on_first = on_first
        self._context = context
        self._max_bytes = max_bytes
        self._kept: list[bytes] | None = []
        self._reading: asyncio.Task[object] | None = None

    @property
    def can_restart(self) -> bool:
        return self._kept is not None

    def forget(self) -> None:
        self._kept = None

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for kept in list(self._kept or ()):
            yield kept
        while isinstance(request := await self._read(), bytes):
            self._admit(request)
            yield request
            del request  # or a large one stays in memory until the next

    async def _read(self) -> object:
        # A cancelled read would lose its message, so it outlives the reader that started it.
        self._reading = self._reading or asyncio.create_task(self._context.read())
        request = await asyncio.shield(self._reading)
        if isinstance(request, bytes):
            self._reading = None
        return request

    def _admit(self, request: bytes) -> None:
        if len(request) > self._max_bytes:
            raise StreamError(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"a request of {len(request):,} bytes from the proxy to the agent is over the "
                f"agent's ISTIO_GPRC_MAXRECVMSGSIZE of {self._max_bytes:,}",
            )
        if on_first := self._on_first:
            self._on_first = None
            on_first(request)
        if self._kept is not None:
            self._kept.append(request)
            if len(self._kept) > _MOST_KEPT or sum(map(len, self._kept)) > 2 * self._max_bytes:
                self.forget()
