"""A client's requests, which can be read again from the first until someone has answered them."""

import asyncio
from collections import deque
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
        self.on_each: Callable[[bytes], None] | None = None  # once, however often it is read
        self._on_first = on_first
        self._context = context
        self._max_bytes = max_bytes
        self._kept: list[bytes] | None = []
        self._unread: deque[bytes] = deque()
        self._reading: asyncio.Task[bool] | None = None

    @property
    def can_restart(self) -> bool:
        return self._kept is not None

    def forget(self) -> None:
        self._kept = None

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._kept is not None:
            self._unread = deque(self._kept)
        while self._unread or await self._read():
            if self._unread:
                yield self._unread.popleft()

    async def read_ahead(self) -> None:
        """Reads for `on_each` while there may be no other reader, which is until an answer."""
        while self.can_restart and await self._read():
            pass

    async def _read(self) -> bool:
        """Returns false once the client has finished."""
        # A cancelled read would lose its message, so it outlives the reader that started it.
        self._reading = self._reading or asyncio.create_task(self._take_one())
        return await asyncio.shield(self._reading)

    async def _take_one(self) -> bool:
        if not isinstance(request := await self._context.read(), bytes):
            return False
        self._admit(request)
        self._unread.append(request)
        self._reading = None
        return True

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
        if self.on_each:
            self.on_each(request)
        if self._kept is not None:
            self._kept.append(request)
            if len(self._kept) > _MOST_KEPT or sum(map(len, self._kept)) > 2 * self._max_bytes:
                self.forget()
