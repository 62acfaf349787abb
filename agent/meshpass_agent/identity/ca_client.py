"""One call to the CA."""

import asyncio
import math
import time
from collections.abc import Sequence
from functools import partial

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.revoked import SENDS_LIST_TRAILER
from meshpass._internal.watched import Watched
from meshpass._proto.ca_pb2 import IstioCertificateRequest, IstioCertificateResponse
from meshpass_agent.control_plane import error_text
from meshpass_agent.control_plane.dialer import (
    REFUSALS,
    Dialer,
    UpstreamAddress,
    may_be_credentials_fault,
)
from meshpass_agent.control_plane.refusal_backoff import RefusedError
from meshpass_agent.pki.reply import verify_grant_kept
from meshpass_agent.runtime import metrics
from meshpass_agent.settings.identity import IdentitySettings

DEADLINE_SECONDS = 10
# A call that is this late still runs, but the next one tries another upstream.
_SLOW_SECONDS = 2.5
# A balancer goes on offering a dead replica for some seconds, but picks anew for each connection.
# It also offers one that has lost the API server, and still shows a root that is retired by now.
_CONNECTIONS = 5


class CaClient:
    """Sends a CSR to the CA, and tries the agent's other credential if one is refused."""

    def __init__(
        self, dialer: Dialer, settings: IdentitySettings, node_id: str, sends_list: Watched[bool]
    ) -> None:
        """`sends_list` is set to whether the CA's server also sends the revoked identities."""
        self._sends_list = sends_list
        self._dialer = dialer
        self._refusals = dialer.refusal_backoff()
        self._settings = settings
        self._node_id = node_id

    async def sign(self, csr: str, is_renewal: bool, kept_in: str) -> Sequence[str]:
        """Each call has a connection of its own: hours pass between calls.

        `kept_in` is where the agent will keep this certificate to renew by it, or else is empty.
        """
        request = IstioCertificateRequest(
            csr=csr, validity_duration=math.ceil(self._settings.lifetime)
        )
        request.metadata["CertSigner"] = self._settings.cert_signer
        if self._settings.dns_names:
            request.metadata[rpc.CSR_DNS_NAMES] = ",".join(self._settings.dns_names)
        if self._settings.follow_root_bundle:
            request.metadata.update({rpc.CSR_NODE: self._node_id, rpc.CSR_IS_RENEWAL: is_renewal})
            if kept_in:
                request.metadata[rpc.CSR_KEEPS_CERTIFICATE] = kept_in
        started = time.monotonic()
        upstream = self._dialer.upstream
        move_on = partial(self._dialer.give_up_on, upstream, whole_address=True)
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, move_on)
        try:
            with self._refusals.attempt():
                reply = await self._call_with_each_credential(request, upstream, started)
        finally:
            slow.cancel()
            metrics.CSR_LATENCY.add((time.monotonic() - started) * 1000, request_type="csr")
        if not isinstance(reply, IstioCertificateResponse):
            raise MeshpassError(f"the reply of the CA at {upstream.address} cannot be read")
        return reply.cert_chain

    async def _call_with_each_credential(
        self, request: IstioCertificateRequest, upstream: UpstreamAddress, started: float
    ) -> object:
        """A certificate that is refused gives way to the token within the same attempt."""
        upstreams = self._dialer.upstreams
        spare = [
            other for other in upstreams if other.address == upstream.address and other != upstream
        ]
        while True:
            try:
                return await self._call(request, upstream, started + DEADLINE_SECONDS)
            except grpc.aio.AioRpcError as error:
                code, details = error.code(), error.details() or ""
                renews_expired = (error.trailing_metadata() or {}).get(rpc.RENEWS_EXPIRED_TRAILER)
            fault = await self._dialer.explain(upstream, code, details)
            is_slow = time.monotonic() - started >= _SLOW_SECONDS  # so the dialer has moved on
            if not is_slow:
                self._dialer.note_failure(upstream, code, details)
            if not (spare and may_be_credentials_fault(code, details)):
                break
            upstream = spare.pop(0)
        if renews_expired and code in REFUSALS and (pair := self._dialer.expired_pair()):
            return await self._renew_expired(request, upstream._replace(pair=pair), started, fault)
        raise fault

    async def _renew_expired(
        self,
        request: IstioCertificateRequest,
        upstream: UpstreamAddress,
        started: float,
        refusal: MeshpassError,
    ) -> object:
        """It is the last resort, so that a new token's names and limits replace the old ones."""
        try:
            return await self._call(request, upstream, started + DEADLINE_SECONDS)
        except grpc.aio.AioRpcError as error:
            details = self._dialer.without_token(error.details() or "")[:300]
        raise RefusedError(f"{refusal.cause}; nor did it renew the expired certificate: {details}")

    async def _call(
        self, request: IstioCertificateRequest, upstream: UpstreamAddress, deadline: float
    ) -> object:
        tries_left = _CONNECTIONS
        while True:
            async with self._dialer.connect(upstream) as (_, channel, headers):
                create_certificate = channel.unary_unary(
                    f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}",
                    IstioCertificateRequest.SerializeToString,
                    IstioCertificateResponse.FromString,
                )
                try:
                    call = create_certificate(
                        request, metadata=headers, timeout=deadline - time.monotonic()
                    )
                    reply = await call
                    trailers = await call.trailing_metadata()
                    self._sends_list.set(bool(trailers.get(SENDS_LIST_TRAILER)))
                    if upstream.pair and isinstance(reply, IstioCertificateResponse):
                        verify_grant_kept(upstream.pair.leaf, reply.cert_chain)
                    return reply
                except grpc.aio.AioRpcError as error:
                    tries_left -= 1
                    is_outage = error.code() is grpc.StatusCode.UNAVAILABLE
                    may_pass = is_outage and error_text.may_be_one_replicas_fault(
                        error.details() or ""
                    )
                    if not (tries_left and may_pass):
                        raise
