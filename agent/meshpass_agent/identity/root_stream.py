"""The agent's own stream to discovery, which brings roots and revocations, Envoy or not."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct

from meshpass._internal import pem, rpc
from meshpass._internal.backoff import Backoff
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import Federation
from meshpass._internal.jwks import checked_bundles
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.revoked import Revoked
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass._internal.xds.consumer_report import ConsumerReport
from meshpass._internal.xds.type_urls import ROOT_BUNDLE
from meshpass._internal.xds.variants import SOTW
from meshpass._proto.discovery_pb2 import DiscoveryRequest, DiscoveryResponse
from meshpass._proto.root_bundle_pb2 import RootBundle
from meshpass_agent.control_plane.ads_stream import AdsStream, StreamError, open_ads
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.control_plane.refusal_backoff import RefusedError
from meshpass_agent.identity.bundle_propagation import BundlePropagation
from meshpass_agent.pki.trust import Bundle
from meshpass_agent.plan.node import AgentNode

log = get_logger("roots")

# Enough to be let in. The rest would make Istio count this stream as a proxy, or register it.
_METADATA = ("NAMESPACE", "SERVICE_ACCOUNT", "CLUSTER_ID", "INSTANCE_IPS", "ISTIO_VERSION")
_STEADY_SECONDS = 10
_LONGEST_RETRY = 4  # a new root must arrive within 5 s of discovery's return


class RootStream:
    """Follows the trust bundle and revocations on an xDS stream of the agent's own."""

    def __init__(
        self,
        dialer: Dialer,
        node: AgentNode,
        learn: Callable[[Bundle], None],
        propagation: BundlePropagation,
        on_refusal: Callable[[], None],
    ) -> None:
        self._on_refusal = on_refusal
        self._dialer = dialer
        self._refusals = dialer.refusal_backoff()
        self._learn = learn
        self._propagation = propagation
        metadata = Struct()
        metadata[rpc.ANSWERS_FOR_CONSUMERS] = "true"
        metadata.update({name: node.metadata[name] for name in _METADATA if name in node.metadata})
        self._first = DiscoveryRequest(
            type_url=ROOT_BUNDLE, node={"id": node.id, "metadata": metadata}
        )
        self._takes_reports = Watched(False)  # of the server of the current stream
        self._sending = asyncio.Lock()  # gRPC takes one write at a time
        self._outage = Outage(log, "cannot follow the root bundle", "following the root bundle")

    async def run(self) -> NoReturn:
        backoff = Backoff(0.5, _LONGEST_RETRY)
        while True:
            started = time.monotonic()
            try:
                # Silence is no fault here, so the relay's streams are what tell a dead server.
                with self._refusals.attempt():
                    address = self._dialer.upstream.address
                    await first_of(self._follow(), self._dialer.until_moved_from(address))
            except MeshpassError as error:
                self._outage.report(error)
                if isinstance(error, RefusedError):
                    self._on_refusal()
            if time.monotonic() - started > _STEADY_SECONDS:
                backoff.reset()
            await asyncio.sleep(backoff.next_delay())

    async def _follow(self) -> None:
        latest: Watched[Any] = Watched(None)
        self._takes_reports.set(False)
        try:
            async with open_ads(self._dialer, SOTW) as stream:
                await stream.send(self._first.SerializeToString())
                await first_of(
                    self._read(stream, latest),
                    self._answer_each(stream, latest),
                    self._report(stream),
                )
        except DecodeError:
            raise MeshpassError("discovery sent a response that cannot be read") from None
        except StreamError as error:
            # A server that is only a CA has no bundle, and that is no fault.
            if error.code is not grpc.StatusCode.UNIMPLEMENTED:
                raise

    async def _read(self, stream: AdsStream, latest: Watched[Any]) -> None:
        while (payload := await stream.receive()) is not None:
            self._outage.clear()
            self._refusals.clear()
            response = DiscoveryResponse.FromString(payload)
            if response.type_url == ROOT_BUNDLE:
                answer, bundle = self._take(response)
                is_held_back = bundle and bundle.wants_propagation
                latest.set((answer, bundle) if is_held_back else None)
                if not is_held_back:
                    await self._send(stream, answer.SerializeToString())

    async def _answer_each(self, stream: AdsStream, latest: Watched[Any]) -> None:
        """A bundle that is replaced before all follow it is never acknowledged."""
        while True:
            if waiting := latest.value:
                answer, bundle = waiting
                await first_of(self._propagation.wait(bundle), latest.changed_from(waiting))
                if latest.value is waiting:
                    await self._send(stream, answer.SerializeToString())
            await latest.changed_from(waiting)

    async def _report(self, stream: AdsStream) -> NoReturn:
        await self._takes_reports.wait_for(bool)
        report = ConsumerReport()
        while True:
            report = await self._propagation.report.changed_from(report)
            await self._send(stream, report.as_request())

    async def _send(self, stream: AdsStream, request: bytes) -> None:
        async with self._sending:
            await stream.send(request)

    def _take(self, response: Any) -> tuple[Any, Bundle | None]:
        answer, bundle = DiscoveryRequest(type_url=ROOT_BUNDLE, response_nonce=response.nonce), None
        try:
            for resource in response.resources[:1]:
                message = RootBundle.FromString(resource.value)
                self._takes_reports.set(message.takes_reports)
                self._learn(bundle := _bundle_in(message))
            answer.version_info = response.version_info
        except (DecodeError, MeshpassError) as error:
            log.warning("rejected discovery's root bundle, and kept the last good one: %s", error)
            answer.error_detail.code = grpc.StatusCode.INTERNAL.value[0]
            answer.error_detail.message = str(error)
        return answer, bundle


def _bundle_in(message: RootBundle) -> Bundle:
    return Bundle(
        _parse(message.ca_certificates_pem),
        _parse(message.mesh_roots_pem),
        _parse(message.retired_roots_pem),
        _parse(message.signing_roots_pem),
        message.generation,
        message.wants_compliance,
        Revoked.in_message(message),
        checked_bundles((x.trust_domain, x.jwks) for x in message.jwt_bundles.bundles) or None,
        Federation.in_message(message),
    )


def _parse(texts: Iterable[str]) -> Certificates:
    return tuple(
        root
        for number, text in enumerate(texts, start=1)
        for root in pem.parse_certificates(text.encode(), f"entry {number}")
    )
