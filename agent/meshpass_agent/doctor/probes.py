"""Asks a server whether it accepts the agent, by calls that go no further than authentication.

A real CSR would enter the CA's ledger as this workload's latest certificate, and a rotation would
then take it for one that the workload holds. A real xDS request would count as a proxy, and
register a VM. So the CA gets an empty CSR, and discovery a stream with no request.
"""

import asyncio
import math
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import IntEnum
from typing import NamedTuple

import grpc

from meshpass._internal import rpc
from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.variants import ADS_SERVICE, SOTW
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass_agent.control_plane import error_text
from meshpass_agent.control_plane.dialer import (
    REFUSALS,
    Dialer,
    UpstreamAddress,
    UpstreamConnection,
)
from meshpass_agent.control_plane.targets import DialTarget
from meshpass_agent.settings.identity import IdentitySettings

# The agent's own calls try again too, as a balancer may offer a dead replica.
_CONNECTIONS = 3


class Stage(IntEnum):
    """How far a call got."""

    UNSENT = 0
    UNREACHED = 1
    UNVERIFIED = 2
    UNSERVED = 3
    REFUSED = 4
    ACCEPTED = 5


class Probe(NamedTuple):
    target: DialTarget
    upstream: UpstreamAddress
    stage: Stage
    code: grpc.StatusCode = grpc.StatusCode.UNAVAILABLE
    fault: str = ""
    ahead: float | None = None  # the least that this clock is ahead of the server's; < 0: behind
    error: MeshpassError | None = None  # the cause of `fault`, for checks that go by its type


class ServerProber:
    """Calls the CA or discovery as the agent would, and reports how far the call got."""

    def __init__(self, dialer: Dialer, csr_settings: IdentitySettings | None) -> None:
        """Prepares a probe of the CA if `csr_settings` is given, and otherwise of discovery."""
        self._dialer = dialer
        self._csr_settings = csr_settings

    async def probe(self, address: Address, seconds: float) -> Probe:
        """Probes each of the agent's upstreams to `address`, and returns the best result."""
        upstreams = [upstream for upstream in self._dialer.upstreams if upstream.address == address]
        tried: list[Probe] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for upstream in upstreams * _CONNECTIONS:
                    tried.append(await self._try(upstream))
                    best = max(probe.stage for probe in tried)
                    if best is Stage.ACCEPTED or (
                        upstream == upstreams[-1] and best > Stage.UNREACHED
                    ):
                        break
        silence = f"{self._dialer.target.role} at {address} has not answered in {seconds:.3g} s"
        silent = Probe(self._dialer.target, upstreams[0], Stage.UNREACHED, fault=silence)
        return max(tried or [silent], key=lambda probe: probe.stage)

    async def _try(self, upstream: UpstreamAddress) -> Probe:
        target, sent = self._dialer.target, time.time()
        try:
            async with self._dialer.connect(upstream) as connection:
                call = await self._call(connection)
                code, details = await call.code(), await call.details() or ""
                ahead = _ahead_of(dict(list(await call.trailing_metadata() or ())), sent)
                is_connected = connection.channel.get_state() is grpc.ChannelConnectivity.READY
        except MeshpassError as error:
            return Probe(target, upstream, Stage.UNSENT, fault=str(error))
        stage = self._stage(code, details, is_connected)
        if stage is Stage.ACCEPTED:
            return Probe(target, upstream, stage, code, ahead=ahead)
        cause = await self._dialer.explain(upstream, code, details)
        return Probe(target, upstream, stage, code, str(cause), ahead, cause)

    async def _call(self, connection: UpstreamConnection) -> grpc.aio.Call:
        _, channel, headers = connection
        if settings := self._csr_settings:
            request = IstioCertificateRequest(validity_duration=math.ceil(settings.lifetime))
            request.metadata["CertSigner"] = settings.cert_signer
            create: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
                f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}"
            )
            return create(request.SerializeToString(), metadata=headers)
        call: grpc.aio.StreamStreamCall[bytes, bytes] = channel.stream_stream(
            f"/{ADS_SERVICE}/{SOTW.ads_method}"
        )(metadata=headers)
        with suppress(grpc.aio.AioRpcError, grpc.aio.InternalError):
            await call.done_writing()
        return call

    def _stage(self, code: grpc.StatusCode, details: str, is_connected: bool) -> Stage:
        is_about_csr = code is grpc.StatusCode.INVALID_ARGUMENT and self._csr_settings is not None
        if code is grpc.StatusCode.OK or (
            is_about_csr and not error_text.is_about_lifetime(details)
        ):
            return Stage.ACCEPTED
        if code in REFUSALS or is_about_csr:
            return Stage.REFUSED
        if is_connected or code is not grpc.StatusCode.UNAVAILABLE:
            return Stage.UNSERVED
        return Stage.UNVERIFIED if error_text.is_unverified(details) else Stage.UNREACHED


def _ahead_of(trailers: dict[str, object], sent: float) -> float | None:
    """The server read its clock, to the second, at some moment during the call."""
    try:
        stated = parsedate_to_datetime(str(trailers["date"])).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None
    return max(sent - (stated + 1), 0) + min(time.time() - stated, 0)
