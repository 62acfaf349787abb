"""One ADS stream to discovery, in raw bytes, on a connection of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import grpc

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.variants import ADS_SERVICE, Variant
from meshpass_agent.control_plane.dialer import Connection, Dialer

# When a write meets the stream's end, grpcio reports this until the real status arrives.
_PLACEHOLDER = "Internal error from Core"
_STATUS_LOOKS, _STATUS_LOOK_SECONDS = 100, 0.01


class StreamError(MeshpassError):
    def __init__(self, code: grpc.StatusCode, details: str, explanation: str) -> None:
        super().__init__(explanation)
        self.code = code
        self.details = details  # in the server's own words


class AdsStream:
    def __init__(self, dialer: Dialer, connection: Connection, variant: Variant) -> None:
        self._dialer = dialer
        self._route = connection.route
        self._call: grpc.aio.StreamStreamCall[bytes, bytes] = connection.channel.stream_stream(
            f"/{ADS_SERVICE}/{variant.ads_method}"
        )(metadata=connection.headers)
        self._responses: AsyncIterator[bytes] = aiter(self._call)

    async def send(self, request: bytes) -> None:
        """Does nothing once the stream has ended: `receive` tells how it did."""
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._call.write(request)

    async def finish_sending(self) -> None:
        await self._call.done_writing()

    async def receive(self) -> bytes | None:
        """None once the server has ended the stream in good order."""
        with suppress(grpc.aio.AioRpcError):
            return await anext(self._responses, None)
        for _ in range(_STATUS_LOOKS):
            if await self._call.details() == _PLACEHOLDER:
                await asyncio.sleep(_STATUS_LOOK_SECONDS)
        code, details = await self._call.code(), await self._call.details() or ""
        if code is grpc.StatusCode.OK:
            return None
        self._dialer.give_up_on(self._route)
        explanation = await self._dialer.explain(self._route, code, details)
        raise StreamError(code, self._dialer.without_token(details), explanation)


@asynccontextmanager
async def open_ads(dialer: Dialer, variant: Variant) -> AsyncIterator[AdsStream]:
    async with dialer.connect() as connection:
        yield AdsStream(dialer, connection, variant)
