"""A fleet of sidecars under an istiod on a real API server, with no Sidecar resource."""

import asyncio
import gc
import ipaddress
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

from benchmarks.report import Row
from benchmarks.sidecars import Sidecar
from benchmarks.usage import cpu_seconds, resident_mb
from meshpass._internal.xds.type_urls import ENDPOINTS, FILTERS, LISTENER, ROUTES
from tests.support import upstream, xds
from tests.support.cluster import Cluster, ClusterIstiod, core, path_of
from tests.support.crds import install_crds
from tests.support.manifests import manifest
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.world import World

ENDPOINTS_EACH, MOVES, ADDITIONS = 3, 7, 3
_REST_SECONDS, _PATIENCE_SECONDS = 1.5, 600
_BUDGETS = {
    200: {"join": 0.3, "move": 0.6, "addition": 0.5, "restart": 0.35},
    1000: {
        "join": 0.25,
        "move": 0.8,
        "addition": 0.4,
        "restart": 0.15,
        "resent": 0.002,
        "cpu": 0.2,
        "memory": 0.35,
    },
}
_POLICY = manifest(
    "AuthorizationPolicy",
    "lockdown",
    action="DENY",
    rules=[{"to": [{"operation": {"ports": ["1"]}}]}],
)
_ROWS = {
    "join": ("all join", "s"),
    "move": (f"an endpoint moves, median of {MOVES}", "s"),
    "addition": (f"a service is added, median of {ADDITIONS}", "s"),
    "policy": ("a policy is added", "s"),
    "restart": ("all current after a restart", "s"),
    "resent": ("sent again to each after that", "KB"),
    "cpu": ("istiod's CPU, before the policy", "s"),
    "memory": ("istiod resident", "MB"),
}


def measure(world: World, size: int) -> list[Row]:
    """`size` sidecars by `size` services."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    mesh = Mesh(Cluster(world), size)
    kinds = (ClusterIstiod, UpstreamClusterIstiod) if upstream.FOLDER else (ClusterIstiod,)
    found = [
        mesh.figures_of(world.keep(kind(world.new_folder("istiod"), mesh.cluster)))
        for kind in kinds
    ]
    return [
        Row(
            *_ROWS[name], *(figures[name] for figures in found), most_ratio=_BUDGETS[size].get(name)
        )
        for name in _ROWS
    ]


def _address(service: int, replica: int) -> str:
    return str(ipaddress.ip_address("10.128.0.100") + service * 256 + replica)


class Mesh:
    """Each service has an account and three pods. The first of them has a simulated sidecar."""

    def __init__(self, cluster: Cluster, size: int) -> None:
        self.cluster = cluster
        self._size = size
        install_crds(cluster, "AuthorizationPolicy")
        cluster.create_namespace("shop")
        with ThreadPoolExecutor(4) as pool:
            self._tokens = list(pool.map(self._create_pods, range(size + ADDITIONS)))[:size]
            list(pool.map(self._add_service, range(size)))
        for service in range(MOVES):
            self._create_pod(service, ENDPOINTS_EACH)

    def figures_of(self, istiod: ClusterIstiod) -> dict[str, float]:
        gc.disable()  # the load must not pause
        try:
            return asyncio.run(self._load(istiod.start().ready()))
        finally:
            gc.enable()
            istiod.stop()
            self.cluster.delete(_POLICY)
            for service in range(self._size, self._size + ADDITIONS):
                for item in (self._service(service), self._slice(service)):
                    self.cluster.delete(item)
            for service in range(MOVES):
                self.cluster.apply(self._slice(service))

    async def _load(self, istiod: ClusterIstiod) -> dict[str, float]:
        finished, is_ours = asyncio.Semaphore(0), not isinstance(istiod, UpstreamClusterIstiod)
        sidecars = [
            Sidecar(self._node(n), token, finished.release, has_slots=is_ours)
            for n, token in enumerate(self._tokens)
        ]

        async def seconds(
            begin: Callable[[], object], awaited: dict[str, bytes] | None = None
        ) -> float:
            await asyncio.sleep(_REST_SECONDS)
            for sidecar in sidecars:
                sidecar.await_responses(awaited)
            started = time.monotonic()
            begin()
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for _ in sidecars:
                    await finished.acquire()
            return time.monotonic() - started

        credentials, tasks = grpc.ssl_channel_credentials(istiod.root_pem), []
        used = cpu_seconds(istiod.pid)
        join = await seconds(
            lambda: tasks.extend(
                asyncio.create_task(s.run(istiod.address, credentials)) for s in sidecars
            )
        )
        assert all(sidecar.holds(ENDPOINTS) >= self._size for sidecar in sidecars)
        moves = [
            await seconds(
                lambda n=n: self._move(n), {ENDPOINTS: _address(n, ENDPOINTS_EACH).encode()}
            )
            for n in range(MOVES)
        ]
        additions = [
            await seconds(
                lambda n=n: self._add_service(n),
                {ENDPOINTS: _address(n, 0).encode(), ROUTES: f"s{n}.shop".encode()},
            )
            for n in range(self._size, self._size + ADDITIONS)
        ]
        cpu, memory = cpu_seconds(istiod.pid) - used, resident_mb(istiod.pid)
        policy = await seconds(
            lambda: self.cluster.apply(_POLICY), {FILTERS if is_ours else LISTENER: b"lockdown"}
        )
        restart = await seconds(lambda: (istiod.kill(), istiod.start()))
        await asyncio.sleep(_REST_SECONDS)
        resent = statistics.mean(sidecar.bytes_received for sidecar in sidecars) / 1000
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        values = (
            join,
            statistics.median(moves),
            statistics.median(additions),
            policy,
            restart,
            resent,
            cpu,
            memory,
        )
        return dict(zip(_ROWS, values, strict=True))

    def _create_pods(self, service: int) -> str:
        for replica in range(ENDPOINTS_EACH):
            self._create_pod(service, replica)
        return self.cluster.token("shop", f"s{service}", pod=f"s{service}-0")

    def _create_pod(self, service: int, replica: int) -> None:
        labels = {"app": f"s{service}", "security.istio.io/tlsMode": "istio"}
        self.cluster.create_pod(
            "shop", f"s{service}-{replica}", f"s{service}", _address(service, replica), labels
        )

    def _add_service(self, service: int) -> None:
        for item in (self._slice(service), self._service(service)):
            self.cluster.call("POST", path_of(item), item)

    def _move(self, service: int) -> None:
        moved = self._slice(service, (0, 1, ENDPOINTS_EACH))
        self.cluster.call("PATCH", f"{path_of(moved)}/s{service}", moved)

    def _service(self, service: int) -> dict[str, object]:
        ports = [{"name": "http", "port": 80, "targetPort": 8080}]
        return core(
            "Service",
            f"s{service}",
            "shop",
            spec={"selector": {"app": f"s{service}"}, "ports": ports},
        )

    def _slice(self, service: int, replicas: tuple[int, ...] = (0, 1, 2)) -> dict[str, object]:
        endpoints = [
            {
                "addresses": [_address(service, replica)],
                "conditions": {"ready": True},
                "targetRef": {"kind": "Pod", "namespace": "shop", "name": f"s{service}-{replica}"},
            }
            for replica in replicas
        ]
        labels = {"kubernetes.io/service-name": f"s{service}"}
        ports = [{"name": "http", "port": 8080}]
        item = core(
            "EndpointSlice",
            f"s{service}",
            "shop",
            labels,
            addressType="IPv4",
            endpoints=endpoints,
            ports=ports,
        )
        return item | {"apiVersion": "discovery.k8s.io/v1"}

    def _node(self, service: int) -> dict[str, object]:
        address = _address(service, 0)
        return xds.node(
            f"sidecar~{address}~s{service}-0.shop~shop.svc.cluster.local",
            NAMESPACE="shop",
            SERVICE_ACCOUNT=f"s{service}",
            INSTANCE_IPS=address,
            CLUSTER_ID="Kubernetes",
            ISTIO_VERSION="1.29.6",
            LABELS={"app": f"s{service}"},
        )
