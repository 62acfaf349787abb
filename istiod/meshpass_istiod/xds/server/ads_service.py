"""The aggregated discovery service, in both variants."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from functools import partial
from typing import NamedTuple

import grpc

from meshpass._internal import rpc
from meshpass._internal.clock import SystemClock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.tls_front import FrontConnection, TlsFront
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import ADS_SERVICE, SOTW, VARIANTS, Variant
from meshpass_istiod.authn.caller import VOIDED, Caller, Identify
from meshpass_istiod.autoregistration.registration import AutoRegistration
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.ledger import Ledger
from meshpass_istiod.connections.registry import (
    Connection,
    ConnectionRegistry,
    instances_of,
)
from meshpass_istiod.serving.connection_limiter import ConnectionLimiter
from meshpass_istiod.translate.node import NodeError, ProxyNode
from meshpass_istiod.xds.server import metrics
from meshpass_istiod.xds.server.bundle_only import bundle_requests
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_stream import Stream
from meshpass_istiod.xds.server.push_writer import PushBudgets, PushWriter
from meshpass_istiod.xds.server.reconnect_pacer import ReconnectPacer
from meshpass_istiod.xds.server.stream_admission import StreamAdmission
from meshpass_istiod.xds.server.stream_limiter import StreamLimiter

log = get_logger("ads")

_DEBUG = "istio.io/debug"
_LINGER_SECONDS = 10


class _Port(NamedTuple):
    """What one port's streams share. Anyone may use the plain-text port, so it has its own."""

    front: TlsFront
    identify: Identify | None
    connections: ConnectionLimiter
    streams: StreamLimiter
    budgets: PushBudgets
    admission: StreamAdmission
    pacer: ReconnectPacer


class DiscoveryService:
    """Authenticates each ADS stream, registers its connection, and runs it until it ends."""

    def __init__(
        self,
        publisher: Publisher,
        registration: AutoRegistration,
        vms_are_back: asyncio.Event,
        connections: ConnectionRegistry[Stream],
        ledger: Ledger,
        debug: Callable[[Request, Caller], bytes],
    ) -> None:
        self._debug = debug
        self._publisher = publisher
        self._registration = registration
        self._vms_are_back = vms_are_back
        self._connections = connections
        self._ledger = ledger
        self._refusals = LimitedLog(log, "refusals")

    def add_to(
        self,
        server: grpc.aio.Server,
        front: TlsFront,
        limiter: ConnectionLimiter,
        identify: Identify | None,
    ) -> None:
        """With no `identify`, each node is taken at its word, and none is registered."""
        streams, budgets = StreamLimiter(limiter.most), PushBudgets.of_one_port(SystemClock())
        port = _Port(
            front, identify, limiter, streams, budgets, StreamAdmission(), ReconnectPacer()
        )
        methods: rpc.Methods = {
            variant.ads_method: grpc.stream_stream_rpc_method_handler(
                partial(self._serve, variant, port), variant.parse_request
            )
            for variant in VARIANTS
        }
        rpc.add_service(server, ADS_SERVICE, methods)

    async def _serve(
        self, variant: Variant, port: _Port, requests: AsyncIterator[Request], context: rpc.Context
    ) -> None:
        caller = await port.identify(context) if port.identify else None
        if caller and not caller.grant.opens_xds:
            requests = bundle_requests(requests, context)
        if (transport := port.front.connection_of(context.peer())) is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the connection is closed")
        if not caller:
            port.connections.authenticate(transport.socket, None)
        if self._publisher.snapshot is None:
            await self._publisher.until_settled()  # the first one may be under way
        if self._publisher.snapshot is None:
            await context.abort(
                grpc.StatusCode.UNAVAILABLE, "istiod has no configuration to serve: see its /ready"
            )
        identity = caller.identity if caller else None
        if refusal := port.streams.refusal(identity, transport.address):
            # Not RESOURCE_EXHAUSTED: an agent should try elsewhere, and serve what it has stored.
            await context.abort(grpc.StatusCode.UNAVAILABLE, refusal)
        with port.streams.holding(identity), ExitStack() as on_end:
            await self._converse(variant, port, caller, transport, requests, context, on_end)

    async def _converse(
        self,
        variant: Variant,
        port: _Port,
        caller: Caller | None,
        transport: FrontConnection,
        requests: AsyncIterator[Request],
        context: rpc.Context,
        on_end: ExitStack,
    ) -> None:
        if (first := await anext(requests, None)) is None:
            return None
        client = (caller and caller.identity, first.node.id, first.type_url)
        name, is_newcomer = first.node.id[:200], not port.pacer.endings[client]
        writer = PushWriter(context.write, transport, port.budgets, name, is_newcomer=is_newcomer)

        @on_end.callback
        def note_end() -> None:
            port.pacer.endings.add(client)
            if not writer.has_answered:
                port.connections.handshakes.note_failure(transport.address)

        if delay := port.pacer.delay_for(client):
            await asyncio.sleep(delay)
        # Clients in a loop would look like a burst that never ends, and hold up every newcomer.
        if is_newcomer:
            await port.admission.enter()
        if caller and caller.is_voided_by(self._publisher.roots.compromised_at):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, VOIDED)
        if first.type_url.startswith(_DEBUG):
            return await self._answer(first, variant, caller, requests, context, writer)
        try:
            node = ProxyNode.of(first.node, caller, self._publisher.trust_domain)
            is_proxy = first.type_url != type_urls.ROOT_BUNDLE
            registration = (
                self._registration.connected(node) if caller and is_proxy else nullcontext(_ignore)
            )

            def report_roots(roots: MeshRoots) -> None:
                connection.acknowledge(roots, self._ledger)

            async with AsyncExitStack() as held:
                report_health = await held.enter_async_context(registration)
                level = logging.INFO if is_proxy else logging.DEBUG
                log.log(level, "%s connected as %s", node, node.claims.identity)
                stream = Stream(node, variant, self._publisher, report_health, report_roots, caller)
                connection = Connection(
                    stream,
                    "proxy" if is_proxy else "root",
                    instances_of(caller, first.node.id),
                    acks_for_consumers=node.answers_for_consumers and not is_proxy,
                    transport=transport,
                )
                stream.hold_if_resumed(self._vms_are_back)
                stream.receive(first)
                del first  # after a reconnect it lists the whole mesh
                held.enter_context(self._connections.registered(connection))
                connected = metrics.PROXIES.labels(metrics.version_label(node.version))
                try:
                    with connected.track_inprogress() if is_proxy else nullcontext():
                        await stream.run(connection.taking_reports(requests), writer)
                finally:
                    log.log(level, "%s disconnected", node)
        except MeshpassError as error:
            self._refusals.warning(
                "refused a stream of %s: %s", caller.identity if caller else "anyone", error
            )
            code = error.code if isinstance(error, NodeError) else grpc.StatusCode.INVALID_ARGUMENT
            await context.abort(code, str(error))

    async def _answer(
        self,
        request: Request,
        variant: Variant,
        caller: Caller | None,
        requests: AsyncIterator[Request],
        context: rpc.Context,
        writer: PushWriter,
    ) -> None:
        if not caller:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, f"{_DEBUG} needs a credential")
        if variant is not SOTW:
            await context.abort(grpc.StatusCode.UNIMPLEMENTED, f"{_DEBUG} has no delta variant")
        await writer.write([self._debug(request, caller)])
        # istioctl takes an end that comes at once for a failure.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                async for _ in requests:
                    pass


def _ignore(_: object) -> None:
    pass
