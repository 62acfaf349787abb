"""Asks istiod for JWT-SVIDs."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import NoReturn

import grpc

from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwt_svid import SIGN, SIGNER_SERVICE, Audiences, InvalidJwtError, JwtSvid
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.watched import Watched
from meshpass._proto.jwt_svid_pb2 import JWTSVID, JWTSVIDRequest
from meshpass_agent.control_plane.dialer import Dialer, UpstreamAddress, UpstreamConnection

_DEADLINE_SECONDS = 5
_REUSE_SECONDS = 10  # a connection keeps the trust bundle and the token that it began with


class NoSignerError(MeshpassError):
    """The CA is of a kind that signs no JWT-SVIDs."""


@dataclass(eq=False)
class _SharedConnection:
    connection: UpstreamConnection
    closing: AsyncExitStack
    calls: int = 0
    is_retired: asyncio.Event = field(default_factory=asyncio.Event)


class JwtClient:
    """Calls that come close together share a connection, as a handshake costs many tokens."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._refusals = dialer.refusal_backoff()
        self._current: Watched[_SharedConnection | None] = Watched(None)

    async def run(self) -> NoReturn:
        while True:
            if shared := await self._current.wait_for(bool):
                try:
                    await wait_at_most(_REUSE_SECONDS, shared.is_retired.wait())
                finally:
                    await self._retire(shared)

    async def sign(self, spiffe_id: str, audiences: Audiences) -> JwtSvid:
        request = JWTSVIDRequest(audience=audiences, spiffe_id=spiffe_id)
        reply = None
        # Choosing a credential reads files, which an open connection has no need of.
        if shared := self._current.value:
            with suppress(grpc.aio.AioRpcError):  # as when its replica has left
                reply = await self._call(shared, request)
        if reply is None:
            with self._refusals.attempt():
                reply = await self._call_each_upstream(request)
        try:
            svid = JwtSvid.parse(reply.svid if isinstance(reply, JWTSVID) else "")
        except InvalidJwtError as error:
            raise MeshpassError(f"the CA's reply is no JWT-SVID: {error}") from None
        if (svid.spiffe_id, set(svid.audiences)) != (spiffe_id, set(audiences)):
            raise MeshpassError("the CA signed a JWT-SVID for another identity or audience")
        return svid

    async def _call_each_upstream(self, request: JWTSVIDRequest) -> object:
        tried = set()
        while True:
            upstream = self._dialer.upstream
            try:
                return await self._call(await self._connection_to(upstream), request)
            except grpc.aio.AioRpcError as error:
                code, details = error.code(), error.details() or ""
            if code is grpc.StatusCode.UNIMPLEMENTED:
                raise NoSignerError(f"the server at {upstream.address} signs no JWT-SVIDs")
            fault = await self._dialer.explain(upstream, code, details)
            self._dialer.note_failure(upstream, code, details)
            tried.add(upstream)
            if self._dialer.upstream in tried:
                raise fault

    async def _connection_to(self, upstream: UpstreamAddress) -> _SharedConnection:
        while (shared := self._current.value) and shared.connection.upstream != upstream:
            await self._retire(shared)
        if not shared:
            closing = AsyncExitStack()
            connection = await closing.enter_async_context(self._dialer.connect(upstream))
            self._current.set(shared := _SharedConnection(connection, closing))
        return shared

    async def _call(self, shared: _SharedConnection, request: JWTSVIDRequest) -> object:
        _, channel, headers = shared.connection
        sign = channel.unary_unary(
            f"/{SIGNER_SERVICE}/{SIGN}", JWTSVIDRequest.SerializeToString, JWTSVID.FromString
        )
        shared.calls += 1
        has_failed = True
        try:
            reply = await sign(request, metadata=headers, timeout=_DEADLINE_SECONDS)
            has_failed = False
            return reply
        finally:
            shared.calls -= 1
            if has_failed or shared.is_retired.is_set():
                await self._retire(shared)

    async def _retire(self, shared: _SharedConnection) -> None:
        """It takes no new call, and its last call closes it."""
        shared.is_retired.set()
        if self._current.value is shared:
            self._current.set(None)
        if not shared.calls:
            await shared.closing.aclose()
