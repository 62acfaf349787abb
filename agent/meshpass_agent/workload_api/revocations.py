"""Streams the revoked identities to the Python API. SDS and the Workload API have no such field."""

import grpc

from meshpass._internal import revoked, rpc
from meshpass._internal.revoked import RevocationState
from meshpass._internal.watched import Watched
from meshpass._proto.root_bundle_pb2 import RevocationsResponse


class RevocationService:
    def __init__(self, current: Watched[RevocationState]) -> None:
        self._current = current

    def add_to(self, server: grpc.aio.Server) -> None:
        methods: rpc.Methods = {revoked.METHOD: grpc.unary_stream_rpc_method_handler(self._watch)}
        rpc.add_service(server, revoked.SERVICE, methods)

    async def _watch(self, _: bytes, context: rpc.Context) -> None:
        current = await self._current.wait_for(lambda current: not current.is_pending)
        while True:
            response = RevocationsResponse(revoked=current.revoked and current.revoked.fields())
            await context.write(response.SerializeToString())
            current = await self._current.changed_from(current)
