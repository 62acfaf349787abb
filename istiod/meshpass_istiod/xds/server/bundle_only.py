"""Limits a stream to the trust bundle, for a certificate whose grant opens no xDS stream."""

from collections.abc import AsyncIterator

import grpc

from meshpass._internal import rpc
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request
from meshpass_istiod.translate.node import NodeError

_REFUSAL = (
    "this credential gets certificates and the trust bundle, and opens no xDS stream: "
    "a sidecar needs 'meshpass vm bundle', or a token that was made without --join"
)


async def bundle_requests(
    requests: AsyncIterator[Request], context: rpc.Context
) -> AsyncIterator[Request]:
    """Passes on the requests, and ends the call at the first one for anything else."""
    if (first := await anext(requests, None)) is None:
        return
    if first.type_url != type_urls.ROOT_BUNDLE:
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, _REFUSAL)
    yield first
    async for request in requests:
        if request.type_url not in (type_urls.ROOT_BUNDLE, type_urls.CONSUMER_REPORT):
            # By now the stream is being written to, and must be the one to end the call.
            raise NodeError(_REFUSAL, grpc.StatusCode.PERMISSION_DENIED)
        yield request
