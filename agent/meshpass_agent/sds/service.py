"""SecretDiscoveryService: stream, delta and fetch."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from functools import partial

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secret_names import FEDERATION_HEADER, IDENTITY, ROOTS
from meshpass._internal.xds.subscription import Request, SotwSubscription, Subscription
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW, VARIANTS, Variant
from meshpass_agent.sds.catalog import SecretCatalog, WantedSecrets

log = get_logger("sds")


class SecretService:
    """Serves the catalog's secrets over SDS: state-of-the-world, delta and fetch."""

    def __init__(self, catalog: SecretCatalog) -> None:
        self.has_been_fetched = False
        self._catalog = catalog
        # For each open stream: what its client wants, and what it was last shown.
        self._shown: dict[Subscription, tuple[WantedSecrets, Mapping[str, Resource]]] = {}

    def why_behind(self) -> str | None:
        for subscription, (wanted, shown) in self._shown.items():
            current = wanted.secrets()
            for name in subscription.names & {IDENTITY, ROOTS}:
                if not (
                    subscription.is_accepted and _version(shown, name) == _version(current, name)
                ):
                    return f"an SDS client has not acknowledged {name}"
        return None

    def add_to(self, server: grpc.aio.Server, *, serves_files: bool) -> None:
        """Adds SDS to a server.

        With `serves_files`, its callers can have any key that the agent can read.
        """
        methods: rpc.Methods = {
            "FetchSecrets": grpc.unary_unary_rpc_method_handler(
                partial(self._fetch, serves_files), SOTW.parse_request
            ),
            **{
                variant.sds_method: grpc.stream_stream_rpc_method_handler(
                    partial(self._stream, variant, serves_files), variant.parse_request
                )
                for variant in VARIANTS
            },
        }
        rpc.add_service(server, SDS_SERVICE, methods)

    async def _stream(
        self,
        variant: Variant,
        serves_files: bool,
        requests: AsyncIterator[Request],
        context: rpc.Context,
    ) -> None:
        subscription = variant.subscription(type_urls.SECRET, patient=True)
        wake = asyncio.Event()

        def receive(request: Request) -> None:
            if request.HasField("error_detail"):
                log.warning("a client rejected a secret: %.2000s", request.error_detail.message)
            subscription.receive(request)
            wanted.set(subscription.names)

        async def send_due() -> None:
            secrets = wanted.secrets()
            self._shown[subscription] = wanted, secrets
            if response := subscription.respond(secrets):
                await context.write(response.payload)

        if (first := await anext(requests, None)) is None:
            return
        try:
            if not first.node.id:
                raise MeshpassError("the first request must give node.id")
            form = rpc.header(context, FEDERATION_HEADER)
            with (
                self._catalog.for_client(serves_files=serves_files, form=form) as wanted,
                self._catalog.secrets.waking(wake),
            ):
                receive(first)
                await rpc.converse(requests, receive, wake, send_due)
        except MeshpassError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            self._shown.pop(subscription, None)

    async def _fetch(self, serves_files: bool, request: Request, context: rpc.Context) -> bytes:
        """Waits, within the caller's deadline, for each secret that may come to exist."""
        self.has_been_fetched = True
        subscription = SotwSubscription(type_urls.SECRET)
        subscription.receive(request)
        try:
            with self._catalog.for_client(serves_files=serves_files) as wanted:
                wanted.set(subscription.names)
                coming = wanted.coming()
                await self._catalog.secrets.wait_for(lambda known: coming <= known.keys())
                secrets = wanted.secrets()
        except MeshpassError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        response = subscription.respond(secrets)
        return response.payload if response else b""


def _version(secrets: Mapping[str, Resource], name: str) -> str:
    return secrets[name].version if name in secrets else ""
