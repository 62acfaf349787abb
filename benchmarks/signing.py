"""A fleet's start: CSRs to an istiod on a real API server, each with a token not seen before."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc

from benchmarks.report import Row
from benchmarks.usage import cpu_seconds
from meshpass._internal import rpc
from meshpass._proto.ca_pb2 import IstioCertificateRequest, IstioCertificateResponse
from meshpass_istiod.kube import kinds
from tests.support import pki, upstream
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.programs import save
from tests.support.upstream_cluster import TunedClusterIstiod, UpstreamClusterIstiod
from tests.support.world import World

CSRS, CALLERS, PODS, ACCOUNTS = 2000, 16, 100, 10
_OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]


class Cost(NamedTuple):
    seconds: float
    cpu_ms_each: float


def measure(world: World) -> list[Row]:
    cluster = Cluster(world)
    load = _Load(cluster)

    def cost(kind: type[ClusterIstiod], *, rsa_root: bool = False) -> Cost:
        istiod = world.keep(kind(world.new_folder("istiod"), cluster))
        if rsa_root:
            _plug_in_rsa_root(istiod)
        found = load.put_on(istiod.start().ready())
        istiod.stop()
        _forget_root(cluster)
        return found

    p256, rsa = cost(ClusterIstiod), cost(ClusterIstiod, rsa_root=True)
    istio = [cost(UpstreamClusterIstiod), cost(TunedClusterIstiod)] if upstream.FOLDER else []
    return _rows("P-256 root", [p256, *istio], 0.2, 0.3) + _rows(
        "RSA root", [rsa, *istio], 0.3, 0.5
    )


class _Load:
    """Each istiod gets the same requests, and sees each token once."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        for pod in range(PODS):
            cluster.create_pod("shop", f"pod-{pod}", f"account-{pod % ACCOUNTS}")
        with ThreadPoolExecutor(4) as pool:
            self._tokens = list(pool.map(self._token, range(CSRS)))
        assert len(set(self._tokens)) == CSRS
        self._requests = [  # RSA 2048 is an agent's default key
            IstioCertificateRequest(csr=pki.csr_for(pki.new_rsa_key())).SerializeToString()
            for _ in range(CALLERS)
        ]

    def put_on(self, istiod: ClusterIstiod) -> Cost:
        credentials = grpc.ssl_channel_credentials(istiod.root_pem)

        def call(caller: int) -> list[bytes]:
            with grpc.secure_channel(istiod.address, credentials, _OWN_CONNECTION) as channel:
                sign = channel.unary_unary(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}")
                return [
                    sign(self._requests[caller], 60, [("authorization", f"Bearer {token}")])
                    for token in self._tokens[caller::CALLERS]
                ]

        started, used = time.monotonic(), cpu_seconds(istiod.pid)
        with ThreadPoolExecutor(CALLERS) as pool:
            replies = [reply for some in pool.map(call, range(CALLERS)) for reply in some]
        cost = Cost(time.monotonic() - started, (cpu_seconds(istiod.pid) - used) / CSRS * 1000)
        leaves = {IstioCertificateResponse.FromString(reply).cert_chain[0] for reply in replies}
        assert len(leaves) == CSRS
        return cost

    def _token(self, number: int) -> str:
        pod = number % PODS
        bound = {"apiVersion": "v1", "kind": "Pod", "name": f"pod-{pod}"}
        path = kinds.SERVICE_ACCOUNTS.path("shop", f"account-{pod % ACCOUNTS}")
        spec = {"audiences": ["istio-ca"], "boundObjectRef": bound}
        return self._cluster.call("POST", f"{path}/token", {"spec": spec})["status"]["token"]


def _plug_in_rsa_root(istiod: ClusterIstiod) -> None:
    authority = pki.Authority(key=pki.new_rsa_key())
    for name in ("ca-cert.pem", "root-cert.pem", "cert-chain.pem"):
        save(istiod.folder / "etc/cacerts" / name, pki.pem_of(authority.root))
    save(istiod.folder / "etc/cacerts/ca-key.pem", pki.key_pem(authority.key))


def _forget_root(cluster: Cluster) -> None:
    """So that the next istiod makes a root of its own kind, and no lease holds it up."""
    for kind in ("secrets", "configmaps"):
        cluster.call("DELETE", f"/api/v1/namespaces/istio-system/{kind}")
    cluster.call("DELETE", "/apis/coordination.k8s.io/v1/namespaces/istio-system/leases")


def _rows(what: str, costs: list[Cost], most_time: float, most_cpu: float) -> list[Row]:
    seconds, cpu = zip(*costs, strict=True)
    return [
        Row(f"{what}: {CSRS:,} CSRs", "s", *seconds, most_ratio=most_time),
        Row(f"{what}: CPU for each", "ms", *cpu, most_ratio=most_cpu),
    ]
