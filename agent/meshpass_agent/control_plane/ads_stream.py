"""One ADS stream to discovery, in raw bytes, on a connection of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc

from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass._internal.xds.variants import ADS_SERVICE, Variant
from meshpass_agent.control_plane import error_text
from meshpass_agent.control_plane.dialer import Dialer, UpstreamAddress, UpstreamConnection
from meshpass_agent.control_plane.refusal_backoff import RefusedError

CONNECT_SECONDS = 10
_CONNECTING = (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING)


class StreamError(MeshpassError):
    def __init__(self, code: grpc.StatusCode, explanation: str, details: str = "") -> None:
        super().__init__(explanation)
        self.code = code
        self.details = details or explanation  # what the client is told

    @property
    def is_outage(self) -> bool:
        """Whether the server is unreachable, as opposed to refusing the call."""
        return self.code is grpc.StatusCode.UNAVAILABLE

    @property
    def may_pass_elsewhere(self) -> bool:
        """Whether the call may succeed at another address, or with the other credential."""
        return self.is_outage or self.code is grpc.StatusCode.UNAUTHENTICATED


class _StreamUnreachableError(StreamError, UnreachableError):
    pass


class _StreamRefusedError(StreamError, RefusedError):
    pass


class AdsStream:
    """Sends and receives serialised xDS messages, and tells the dialer of each failure."""

    def __init__(
        self,
        dialer: Dialer,
        connection: UpstreamConnection,
        variant: Variant,
        answer_seconds: float | None,
    ) -> None:
        self.upstream = connection.upstream
        self._dialer = dialer
        self._answer_seconds = answer_seconds
        self._answered = self._is_released = False
        self._call: grpc.aio.StreamStreamCall[bytes, bytes] = connection.channel.stream_stream(
            f"/{ADS_SERVICE}/{variant.ads_method}"
        )(metadata=connection.headers)
        self._writing = asyncio.Lock()

    def release(self) -> None:
        """Frees the call, which errors' tracebacks would keep until the next garbage collection.

        A closed channel goes on resolving, dialling and holding its connection while it has a call.
        """
        self._is_released = True
        del self._call

    async def send(self, request: bytes) -> None:
        """Does nothing once the stream has ended: `receive` tells how it did."""
        async with self._writing:
            if self._is_released:
                return
            with suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
                await (call := self._call).wait_for_connection()
                # When `write` meets the stream's end, it replaces the server's status with its
                # own, and a refusal is lost: https://github.com/grpc/grpc/issues/36066
                # grpcio has no public way around that, so pyproject.toml bounds its version.
                core = call._cython_call  # type: ignore[attr-defined]
                await core.send_serialized_message(request)

    async def finish_sending(self) -> None:
        async with self._writing:
            await self._call.done_writing()

    async def receive(self) -> bytes | None:
        """Returns the next response, or None once the server has ended the stream with OK."""
        response: object = None
        patience = asyncio.timeout(None if self._answered else self._answer_seconds)
        # As the context of a later error, either of these would keep the call past its release.
        with suppress(TimeoutError, grpc.aio.AioRpcError):
            async with patience:
                response = await self._call.read()
        if patience.expired():
            raise _silence(
                self._dialer, self.upstream, f"has not answered in {self._answer_seconds} s"
            )
        if isinstance(response, bytes):
            self._answered = True
            return response
        await self._raise_for_status()
        return None

    async def _raise_for_status(self) -> None:
        code, details = await self._call.code(), await self._call.details() or ""
        if code is grpc.StatusCode.OK:
            return
        # An upstream that has worked gets the next try too, unless it has stopped carrying packets.
        if error_text.is_unanswered_ping(details):
            self._dialer.give_up_on(self.upstream, whole_address=True)
        elif not self._answered:
            self._dialer.note_failure(self.upstream, code, details)
        fault = await self._dialer.explain(self.upstream, code, details)
        kind = _StreamUnreachableError if isinstance(fault, UnreachableError) else StreamError
        if isinstance(fault, RefusedError):
            kind = _StreamRefusedError
        too_large = code is grpc.StatusCode.RESOURCE_EXHAUSTED
        raise kind(code, str(fault), "" if too_large else self._dialer.without_token(details))


@asynccontextmanager
async def open_ads(
    dialer: Dialer, variant: Variant, answer_seconds: float | None = None
) -> AsyncIterator[AdsStream]:
    """Enters once the connection is up. Every failure is a StreamError."""
    async with AsyncExitStack() as stack:
        try:
            connection = await stack.enter_async_context(dialer.connect())
        except MeshpassError as error:
            raise StreamError(grpc.StatusCode.UNAVAILABLE, str(error)) from None
        stream = AdsStream(dialer, connection, variant, answer_seconds)
        stack.callback(stream.release)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                while (state := connection.channel.get_state(try_to_connect=True)) in _CONNECTING:
                    await connection.channel.wait_for_state_change(state)
        except TimeoutError:
            raise _silence(
                dialer, stream.upstream, f"has not connected in {CONNECT_SECONDS} s"
            ) from None
        if state is grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            await stream.receive()  # raises, with the cause
        yield stream


def _silence(dialer: Dialer, upstream: UpstreamAddress, fault: str) -> StreamError:
    dialer.give_up_on(upstream, whole_address=True)
    return _StreamUnreachableError(
        grpc.StatusCode.UNAVAILABLE, f"discovery at {upstream.address} {fault}"
    )
