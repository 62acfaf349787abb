"""The aggregated discovery service, in both variants."""

import asyncio
import logging
from collections.abc import AsyncIterator
from functools import partial
from typing import NoReturn

import grpc

from meshpass._internal import rpc
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.watched import Watched, at_each_change
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import ADS_SERVICE, VARIANTS, Variant
from meshpass_istiod.authn.caller import Identify
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.discovery.generators.root_bundle import root_bundle
from meshpass_istiod.discovery.node import ImpostorError, Node
from meshpass_istiod.discovery.session import Session
from meshpass_istiod.discovery.snapshot import Snapshot

log = get_logger("ads")


class DiscoveryService:
    def __init__(
        self,
        config: Watched[Config | None],
        mesh: Watched[MeshConfig],
        roots: Watched[Certificates],
    ) -> None:
        self._config = config
        self._mesh = mesh
        self._roots = roots
        self._snapshot: Watched[Snapshot | None] = Watched(None)

    def add_to(self, server: grpc.aio.Server, identify: Identify | None) -> None:
        """With no `identify`, each node is taken at its word."""
        methods: rpc.Methods = {
            variant.ads_method: grpc.stream_stream_rpc_method_handler(
                partial(self._serve, variant, identify), variant.parse_request
            )
            for variant in VARIANTS
        }
        rpc.add_service(server, ADS_SERVICE, methods)

    async def follow(self) -> NoReturn:
        await at_each_change(self._rebuild, self._config, self._mesh, self._roots)

    def _rebuild(self) -> None:
        config, mesh, roots = self._config.value, self._mesh.value, self._roots.value
        if config is not None and roots:
            self._snapshot.set(Snapshot(config, mesh, root_bundle(roots, mesh.extra_roots)))

    async def _serve(
        self,
        variant: Variant,
        identify: Identify | None,
        requests: AsyncIterator[Request],
        context: rpc.Context,
    ) -> None:
        caller = await identify(context) if identify else None
        if self._snapshot.value is None:
            await context.abort(
                grpc.StatusCode.UNAVAILABLE, "istiod has no configuration to serve: see its /ready"
            )
        first = await anext(requests, None)
        if first is None:
            return
        try:
            stream = _Stream(
                Node.of(first.node, caller, self._mesh.value.trust_domain), variant, self._snapshot
            )
            await stream.run(first, requests, context)
        except MeshpassError as error:
            log.warning(
                "refused a stream of %s: %s", caller.identity if caller else "anyone", error
            )
            denied = isinstance(error, ImpostorError)
            code = grpc.StatusCode.PERMISSION_DENIED if denied else grpc.StatusCode.INVALID_ARGUMENT
            await context.abort(code, str(error))


class _Stream:
    def __init__(self, node: Node, variant: Variant, snapshot: Watched[Snapshot | None]) -> None:
        self._node = node
        self._snapshot = snapshot
        self._session = Session(variant)
        self._wake = asyncio.Event()
        self._is_proxy = False
        self._seen: Snapshot | None = None
        self._warned: tuple[str, ...] = ()

    async def run(
        self, first: Request, requests: AsyncIterator[Request], context: rpc.Context
    ) -> None:
        # Each agent has a stream for the roots alone, which needs no view and is not worth a line.
        self._is_proxy = first.type_url != type_urls.ROOT_BUNDLE
        level = logging.INFO if self._is_proxy else logging.DEBUG
        log.log(level, "%s connected as %s", self._node, self._node.identity)
        self._receive(first)
        try:
            with self._snapshot.waking(self._wake):
                await rpc.converse(requests, self._receive, self._wake, self._responses, context)
        finally:
            log.log(level, "%s disconnected", self._node)

    def _receive(self, request: Request) -> None:
        if request.HasField("error_detail"):
            reason = request.error_detail.message
            log.warning("%s rejected %s: %.2000s", self._node, request.type_url, reason)
        if not self._is_proxy and request.type_url != type_urls.ROOT_BUNDLE:
            self._is_proxy, self._seen = True, None
        self._catch_up()
        self._session.receive(request)

    def _responses(self) -> list[bytes]:
        self._catch_up()
        return self._session.responses()

    def _catch_up(self) -> None:
        snapshot = self._snapshot.value
        if snapshot is None or snapshot is self._seen:
            return
        view = snapshot.view_for(self._node) if self._is_proxy else snapshot.roots_only
        self._session.update(view.resources)
        for warning in sorted(set(view.warnings).difference(self._warned)):
            log.warning("%s: %s", self._node, warning)
        self._seen, self._warned = snapshot, view.warnings
