"""Relays each ADS stream to discovery as raw bytes, adding TLS and the token."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import Outage, get_logger
from meshpass._internal.tasks import first_of
from meshpass._internal.xds.variants import ADS_SERVICE, VARIANTS, Variant
from meshpass_agent import metrics
from meshpass_agent.control_plane.ads_stream import AdsStream, StreamError, open_ads
from meshpass_agent.control_plane.dialer import Dialer

log = get_logger("xds")


class Relay:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self.outage = Outage(log, "cannot relay xDS", "discovery answers again")

    def add_to(self, server: grpc.aio.Server) -> None:
        methods: rpc.Methods = {
            variant.ads_method: grpc.stream_stream_rpc_method_handler(partial(self._serve, variant))
            for variant in VARIANTS
        }
        rpc.add_service(server, ADS_SERVICE, methods)

    async def _serve(
        self, variant: Variant, requests: AsyncIterator[bytes], context: rpc.Context
    ) -> None:
        try:
            async with open_ads(self._dialer, variant) as upstream:
                # Each direction waits only for its own receiver, so neither can block the other.
                await first_of(
                    self._carry_up(requests, upstream), self._carry_down(upstream, context)
                )
        except StreamError as error:
            self.outage.report(error)
            await context.abort(error.code, error.details)
        except MeshpassError as error:
            self.outage.report(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))

    async def _carry_up(self, requests: AsyncIterator[bytes], upstream: AdsStream) -> None:
        async for request in requests:
            metrics.XDS_REQUESTS.add()
            await upstream.send(request)
        await upstream.finish_sending()
        await asyncio.Future()  # the server ends the stream

    async def _carry_down(self, upstream: AdsStream, context: rpc.Context) -> None:
        while (response := await upstream.receive()) is not None:
            metrics.XDS_RESPONSES.add()
            self.outage.clear()
            await context.write(response)
