"""The Workload API's JWT calls."""

import asyncio
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from meshpass._internal import rpc
from meshpass._internal.certificates import spiffe_uri_of
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import encode_jwks
from meshpass._internal.jwt_svid import InvalidJwtError, checked_audiences
from meshpass._internal.tasks import first_of
from meshpass._proto import jwt_svid_pb2 as messages
from meshpass_agent.control_plane.refusal_backoff import RefusedError
from meshpass_agent.identity.jwt_cache import BusyError
from meshpass_agent.identity.jwt_client import NoSignerError
from meshpass_agent.identity.keeper import IdentityKeeper

M = TypeVar("M", bound=Message)

_SERVICE, _HEADER = "SpiffeWorkloadAPI", "workload.spiffe.io"
_START_SECONDS = 5  # that a call waits for an agent that has only just started
_DEEPEST_CLAIM = 24  # each level is three messages, and protobuf's readers stop at 100
_CODES = {
    InvalidJwtError: grpc.StatusCode.INVALID_ARGUMENT,
    RefusedError: grpc.StatusCode.PERMISSION_DENIED,
    BusyError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    NoSignerError: grpc.StatusCode.UNIMPLEMENTED,
}


class JwtWorkloadApi:
    """Serves FetchJWTSVID, FetchJWTBundles and ValidateJWTSVID."""

    def __init__(self, identity: IdentityKeeper) -> None:
        self._workload, self._tokens = identity.workload, identity.jwt_svids
        self._revocations = identity.revocations.state

    def add_to(self, server: grpc.aio.Server) -> None:
        methods: rpc.Methods = {
            "FetchJWTSVID": grpc.unary_unary_rpc_method_handler(self._fetch),
            "FetchJWTBundles": grpc.unary_stream_rpc_method_handler(self._stream_bundles),
            "ValidateJWTSVID": grpc.unary_unary_rpc_method_handler(self._validate),
        }
        rpc.add_service(server, _SERVICE, methods)

    async def _fetch(self, message: bytes, context: rpc.Context) -> bytes:
        request = await _request_of(messages.JWTSVIDRequest, message, context)
        try:
            audiences = checked_audiences(request.audience)
            own = await self._own_id(_START_SECONDS)
            if request.spiffe_id not in ("", own):
                raise RefusedError(f"this agent serves only {own}")
            svid = await self._tokens.fetch(own, audiences)
        except MeshpassError as error:
            await context.abort(_CODES.get(type(error), grpc.StatusCode.UNAVAILABLE), str(error))
        one = messages.JWTSVID(spiffe_id=own, svid=svid.text)
        return messages.JWTSVIDResponse(svids=[one]).SerializeToString()

    async def _stream_bundles(self, message: bytes, context: rpc.Context) -> None:
        await _request_of(messages.JWTBundlesRequest, message, context)
        try:
            own = (await self._own_id(None)).split("/")[2]
        except MeshpassError as error:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
        await self._until_keys_are_settled()
        learned, sent = self._tokens.learned.value, None
        while True:
            # The standard requires the workload's own trust domain, even if it has no keys.
            every = {own: encode_jwks(()), **dict(learned.jwt_bundles or ())}
            if every != sent:
                bundles = {f"spiffe://{name}": jwks for name, jwks in every.items()}
                sent = every
                response = messages.JWTBundlesResponse(bundles=bundles)
                await context.write(response.SerializeToString())
            learned = await self._tokens.learned.changed_from(learned)

    async def _validate(self, message: bytes, context: rpc.Context) -> bytes:
        request = await _request_of(messages.ValidateJWTSVIDRequest, message, context)
        try:
            checked_audiences([request.audience])
            async with asyncio.timeout(_START_SECONDS):
                await self._until_keys_are_settled()
            svid = self._tokens.validate(request.svid, request.audience)
            return _validated(svid.spiffe_id, svid.claims)
        except InvalidJwtError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except TimeoutError:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the agent has no JWT keys yet")

    async def _own_id(self, patience: float | None) -> str:
        served = self._workload.served.value
        try:
            if not served.credential:
                async with asyncio.timeout(patience):
                    served = await self._workload.served.wait_for(lambda served: served.credential)
        except TimeoutError:
            reason = self._workload.why_unready()
            raise MeshpassError(f"the agent has no identity yet: {reason}") from None
        assert served.credential
        try:
            return spiffe_uri_of(served.credential.pair.leaf)
        except MeshpassError as error:
            raise RefusedError(str(error)) from None

    async def _until_keys_are_settled(self) -> None:
        """They come with the revocations, so they are worth waiting for just as long."""

        async def until_known() -> None:
            await self._tokens.learned.wait_for(lambda learned: learned.jwt_bundles is not None)

        async def until_not_expected() -> None:
            await self._revocations.wait_for(lambda state: not state.is_pending)

        if self._tokens.learned.value.jwt_bundles is None:
            await first_of(until_known(), until_not_expected())


async def _request_of(kind: type[M], message: bytes, context: rpc.Context) -> M:
    invalid = grpc.StatusCode.INVALID_ARGUMENT
    if rpc.header(context, _HEADER) != "true":
        await context.abort(invalid, f"the header '{_HEADER}: true' is missing")
    try:
        return kind.FromString(message)
    except DecodeError:
        await context.abort(invalid, "the request cannot be read")


def _validated(spiffe_id: str, claims: dict[str, object]) -> bytes:
    level: list[object] = [claims]
    for _ in range(_DEEPEST_CLAIM):
        nested = (
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)
        )
        level = [item for items in nested for item in items]
    if level:
        raise InvalidJwtError(f"the token's claims are more than {_DEEPEST_CLAIM} levels deep")
    response = messages.ValidateJWTSVIDResponse(spiffe_id=spiffe_id)
    try:
        response.claims.update(claims)  # type: ignore[arg-type]
    except (ValueError, OverflowError, TypeError, SystemError):
        raise InvalidJwtError("a claim is too large a number, or is not Unicode") from None
    return response.SerializeToString()
