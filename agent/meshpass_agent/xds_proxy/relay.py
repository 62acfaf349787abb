"""Relays ADS streams to discovery, adding TLS and the token, over whichever upstream works."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

import grpc
from google.protobuf.message import DecodeError

from meshpass._internal import rpc
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass._internal.xds.variants import ADS_SERVICE, VARIANTS, Variant
from meshpass_agent.control_plane.ads_stream import AdsStream, StreamError, open_ads
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.runtime import metrics
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.xds_proxy.conversation import Conversation, Mediator, StreamObserver, Write
from meshpass_agent.xds_proxy.internal_subscriptions import (
    InternalSubscriptions,
    SubscriptionHandlers,
)
from meshpass_agent.xds_proxy.requests import Requests

log = get_logger("xds")

# A server that takes a stream and says nothing for this long gives way to the next.
ANSWER_SECONDS = 30
_NO_HANDLERS = SubscriptionHandlers(None, Watched(None), Watched(""))


@dataclass
class ClientStream:
    variant: Variant
    requests: Requests
    context: rpc.Context
    is_envoys: bool
    was_refused: bool = False
    upstream: AdsStream | None = None
    new_mediator: Callable[[Write], Mediator] | None = None
    connected: asyncio.Event = field(default_factory=asyncio.Event)
    answered: asyncio.Event = field(default_factory=asyncio.Event)


Handler = Callable[[ClientStream], Awaitable[None]]
Witnessing = Callable[[], AbstractContextManager[StreamObserver | None]]


class Relay:
    """The ADS service on the agent's xDS sockets. Each client gets its own stream to discovery."""

    def __init__(
        self,
        dialer: Dialer,
        handlers: SubscriptionHandlers,
        heap_trimmer: HeapTrimmer,
        max_bytes: int,
        note_grpc_client: Callable[[], None] = lambda: None,
    ) -> None:
        self.dialer = dialer
        self.outage = Outage(log, "cannot relay xDS", "discovery answers again")
        metrics.OUTAGE.read_from(lambda: int(bool(self.outage.reason)), of="discovery")
        self._refusals = dialer.refusal_backoff()
        self._handlers = handlers
        self._heap_trimmer = heap_trimmer
        self._max_bytes = max_bytes
        self._note_grpc_client = note_grpc_client
        self._envoys_streams = 0
        self._names_held: dict[str, str] = {}

    def add_to(self, server: grpc.aio.Server, envoys_handler: Handler | None = None) -> None:
        """A server with a handler is one that only the agent's own Envoy can reach."""
        methods: rpc.Methods = {
            variant.ads_method: grpc.stream_stream_rpc_method_handler(
                partial(self._serve, variant, envoys_handler)
            )
            for variant in VARIANTS
        }
        rpc.add_service(server, ADS_SERVICE, methods)

    async def carry(self, client: ClientStream, witnessing: Witnessing = nullcontext) -> None:
        """Relays one stream. Until the first answer, a failure moves it to the next upstream."""
        # Another client may be refused for its own node alone, which must not hold Envoy back.
        with self._refusals.attempt() if client.is_envoys else nullcontext():
            await self._try_each_upstream(client, witnessing)

    async def _try_each_upstream(self, client: ClientStream, witnessing: Witnessing) -> None:
        errors: list[StreamError] = []
        for _ in self.dialer.upstreams:
            try:
                with witnessing() as observer:
                    await self._converse(client, observer)
            except StreamError as error:
                errors.append(error)
                client.was_refused |= not error.is_outage
                _count_failure(client)
                if not (client.requests.can_restart and error.may_pass_elsewhere):
                    raise
            else:
                metrics.DISCOVERY_TERMINATIONS.add(type="cancelled")
                return
        raise next((error for error in errors if not error.is_outage), errors[-1])

    async def _serve(
        self, variant: Variant, envoys_handler: Handler | None, _: object, context: rpc.Context
    ) -> None:
        is_envoys = envoys_handler is not None
        self._envoys_streams += is_envoys
        on_first = None if is_envoys else partial(self._look_at_node, variant)
        try:
            with closing(Requests(context, self._max_bytes, on_first)) as requests:
                await (envoys_handler or self.carry)(
                    ClientStream(variant, requests, context, is_envoys)
                )
        except StreamError as error:
            is_retry = self.outage.reason is not None
            self.outage.report(error)
            # Envoy would log each error. It reconnects after a clean end too, at the same pace.
            if not (is_envoys and is_retry):
                await context.abort(error.code, error.details)
        except asyncio.CancelledError:
            metrics.CLIENT_TERMINATIONS.add(type="cancelled")
            raise
        finally:
            self._envoys_streams -= is_envoys

    def _look_at_node(self, variant: Variant, first: bytes) -> None:
        with suppress(DecodeError):  # discovery refuses such a request
            fields = variant.parse_request(first).node.metadata.fields
            if "GENERATOR" in fields and fields["GENERATOR"].string_value == "grpc":
                self._note_grpc_client()

    async def _converse(self, client: ClientStream, observer: StreamObserver | None) -> None:
        def answered() -> None:
            client.requests.forget()
            client.answered.set()
            self.outage.clear()
            self._refusals.clear()

        # With no Envoy of the agent's own, any proxy's stream takes its place.
        speaks_for_pod = client.is_envoys or not self._envoys_streams
        if speaks_for_pod and not client.is_envoys:
            self._names_held = {}  # the store will not have the table that this stream brings
        held = self._names_held if client.is_envoys else {}
        subscriptions = InternalSubscriptions(
            self._handlers if speaks_for_pod else _NO_HANDLERS, client.variant, held
        )
        async with open_ads(self.dialer, client.variant, ANSWER_SECONDS) as upstream:
            client.upstream = upstream
            client.connected.set()
            mediator = client.new_mediator(client.context.write) if client.new_mediator else None
            conversation = Conversation(
                client.variant, upstream, subscriptions, observer, self._heap_trimmer.note, mediator
            )
            await conversation.run(client.requests, client.context, answered)


def _count_failure(client: ClientStream) -> None:
    if client.answered.is_set():
        metrics.DISCOVERY_TERMINATIONS.add(type="error")
    else:
        metrics.CONNECTION_FAILURES.add()
