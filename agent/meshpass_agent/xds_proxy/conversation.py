"""Carries one client's stream over one upstream to discovery, as raw bytes."""

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, NoReturn, Protocol

import grpc
from google.protobuf.message import DecodeError

from meshpass._internal import rpc
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.xds import open_connections, peer_lookup, type_urls
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import Variant
from meshpass._proto.xds_headers_pb2 import ResponseHeader
from meshpass_agent.control_plane.ads_stream import AdsStream, StreamError
from meshpass_agent.runtime import metrics
from meshpass_agent.xds_proxy.internal_subscriptions import InternalSubscriptions
from meshpass_agent.xds_proxy.requests import Requests

# The rest, such as istiod's debug types, are not for whoever can reach the socket.
_FORWARDED = (type_urls.ENVOY, f"{type_urls.PREFIX}istio.workload.Workload")
_LONGEST_REASON = 2000

Write = Callable[[bytes], Awaitable[None]]


class Rejection(NamedTuple):
    reason: str
    time: float
    nonce: str
    is_last_answer: bool = True


# The latest of each type, by the agent's own Envoy, which keeps the reason only for listeners.
REJECTIONS: dict[str, Rejection] = {}


class StreamObserver(Protocol):
    """Sees what passes, and must not keep the relay waiting."""

    def request(self, request: Request) -> bool:
        """Returns whether it changed the request."""

    def response(self, type_url: str, nonce: str, payload: bytes) -> None: ...


class Mediator(Protocol):
    """Writes to the client in the relay's place. It may delay responses, and add its own."""

    def request(self, request: Request) -> bool:
        """Returns whether it took the answer to one of its own out of the request."""

    async def respond(self, type_url: str, payload: bytes) -> None: ...

    async def run(self) -> NoReturn: ...


class Conversation:
    """Copies requests and responses between one client and one stream to discovery."""

    def __init__(
        self,
        variant: Variant,
        upstream: AdsStream,
        subscriptions: InternalSubscriptions,
        observer: StreamObserver | None,
        passed: Callable[[int], None],
        mediator: Mediator | None,
    ) -> None:
        self._variant = variant
        self._upstream = upstream
        self._subscriptions = subscriptions
        self._observer = observer
        self._passed = passed
        self._mediator = mediator

    async def run(
        self, requests: Requests, context: rpc.Context, answered: Callable[[], None]
    ) -> None:
        """Each direction waits only for its own receiver, so neither can block the other."""
        await first_of(
            self._carry_up(requests),
            self._carry_down(context, answered),
            self._subscriptions.run(self._upstream, self._show),
            self._subscriptions.answer_queries(self._upstream),
            self._subscriptions.ask_about_peers(self._upstream),
            *([self._mediator.run()] if self._mediator else []),
        )

    async def _carry_up(self, requests: Requests) -> NoReturn:
        async for payload in requests:
            await self._forward_request(payload)
            del payload  # or a large one stays in memory until the next
        await self._upstream.finish_sending()
        await forever()  # the server ends the stream

    async def _forward_request(self, payload: bytes) -> None:
        request = parse_request(self._variant, payload)
        if self._mediator and self._mediator.request(request):
            if not (request.resource_names_subscribe or request.resource_names_unsubscribe):
                return
            payload = request.SerializeToString()
        await self._upstream.send(request.SerializeToString() if self._show(request) else payload)
        self._subscriptions.after(request)
        if self._observer:
            _note_answer(request)
        metrics.XDS_REQUESTS.add()
        self._passed(len(payload))

    def _show(self, request: Request) -> bool:
        return self._observer is not None and self._observer.request(request)

    async def _carry_down(self, context: rpc.Context, answered: Callable[[], None]) -> None:
        while (payload := await self._upstream.receive()) is not None:
            answered()
            try:
                await self._forward_response(payload, context)
            except DecodeError:
                raise StreamError(
                    grpc.StatusCode.INTERNAL, "discovery sent a response that cannot be read"
                ) from None
            del payload

    async def _forward_response(self, payload: bytes, context: rpc.Context) -> None:
        type_url, nonce = _header_of(payload)
        if type_url == open_connections.TYPE_URL:
            self._subscriptions.receive_query(nonce)
            return
        if type_url == peer_lookup.TYPE_URL:
            self._subscriptions.receive_peers(payload)
            return
        if self._observer:
            self._observer.response(type_url, nonce, payload)
        if type_url == type_urls.NAME_TABLE:
            self._subscriptions.receive_names(payload)
        elif type_url.startswith(_FORWARDED):
            mediator = self._mediator
            await (mediator.respond(type_url, payload) if mediator else context.write(payload))
        metrics.XDS_RESPONSES.add()
        self._passed(len(payload))


def parse_request(variant: Variant, payload: bytes) -> Request:
    try:
        return variant.parse_request(payload)
    except DecodeError:
        raise StreamError(grpc.StatusCode.INVALID_ARGUMENT, "the request cannot be read") from None


def _note_answer(request: Request) -> None:
    type_url, nonce = request.type_url, request.response_nonce
    if request.HasField("error_detail"):
        reason = request.error_detail.message[:_LONGEST_REASON]
        REJECTIONS[type_url] = Rejection(reason, time.time(), nonce)
    elif (last := REJECTIONS.get(type_url)) and nonce not in ("", last.nonce):
        REJECTIONS[type_url] = last._replace(is_last_answer=False)


def _header_of(payload: bytes) -> tuple[str, str]:
    header = ResponseHeader.FromString(payload)
    return header.type_url, header.nonce
