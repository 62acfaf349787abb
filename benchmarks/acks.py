"""How long a real agent and Envoy take to ACK a response, against the simulated sidecars' model."""

import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest, DeltaDiscoveryResponse

from benchmarks.pod import idle_services
from benchmarks.report import Row
from benchmarks.sidecars import envoy_seconds
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, FILTERS, LISTENER, ROUTES
from meshpass._internal.xds.variants import ADS_SERVICE, DELTA
from tests.support import manifests, xds
from tests.support.ports import free_port
from tests.support.world import World

SERVICES, STARTS = (1, 200, 1000), 5
_NAMES = {CLUSTER: "CDS", ENDPOINTS: "EDS", LISTENER: "LDS", ROUTES: "RDS", FILTERS: "ECDS"}


def measure(world: World) -> list[Row]:
    return [row for services in SERVICES for row in _rows(world, services)]


def _rows(world: World, services: int) -> Iterator[Row]:
    plain, port = f"127.0.0.1:{free_port()}", free_port()
    istiod, entries = world.istiod(f"--grpcAddr={plain}"), idle_services()[:services]
    for entry in entries:
        entry["spec"]["ports"][0]["number"] = port
    istiod.apply(*entries, manifests.sidecar("web", egress=[manifests.egress(port)]))
    timer = world.keep(_TimingRelay(plain))
    istiod.start().ready()
    for _ in range(STARTS):
        agent = world.agent(istiod, envoy=True, CA_ADDR=istiod.address, MESHPASS_ON_DEMAND="false")
        agent.proxy_config |= {"discoveryAddress": timer.address, "controlPlaneAuthPolicy": "NONE"}
        agent.start().ready().stop()
    istiod.stop()
    for (type_url, size), times in timer.times.items():
        if type_url in _NAMES and len(times) >= STARTS:
            title = f"{services:,} services: {_NAMES[type_url]} of {size / 1000:.1f} KB"
            yield Row(title, "ms", statistics.median(times) * 1000)
            yield Row("  a simulated sidecar", "ms", envoy_seconds(type_url, size) * 1000)


class _TimingRelay:
    """Passes on one response at a time, so that none waits behind another in Envoy."""

    def __init__(self, upstream: str) -> None:
        self.times: dict[tuple[str, int], list[float]] = defaultdict(list)
        self._channel = grpc.insecure_channel(upstream, xds.UNLIMITED)
        self._server = grpc.server(ThreadPoolExecutor(4))
        methods = {DELTA.ads_method: grpc.stream_stream_rpc_method_handler(self._relay)}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(ADS_SERVICE, methods)]
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self) -> None:
        self._server.stop(None)
        self._channel.close()

    def _relay(self, requests: Iterator[bytes], _: object) -> Iterator[bytes]:
        acks: dict[tuple[str, str], threading.Event] = defaultdict(threading.Event)

        def noting() -> Iterator[bytes]:
            with suppress(grpc.RpcError):
                for payload in requests:
                    request = DeltaDiscoveryRequest.FromString(payload)
                    acks[request.type_url, request.response_nonce].set()
                    yield payload

        with suppress(grpc.RpcError):
            for payload in self._channel.stream_stream(f"/{ADS_SERVICE}/{DELTA.ads_method}")(
                noting()
            ):
                response = DeltaDiscoveryResponse.FromString(payload)
                ack, sent = acks[response.type_url, response.nonce], time.monotonic()
                yield payload
                if ack.wait(10):
                    self.times[response.type_url, len(payload)].append(time.monotonic() - sent)
