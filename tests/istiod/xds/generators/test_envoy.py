"""Each kind of listener and cluster, in one pair of real Envoys with a port for each case."""

import re
import socket
import socketserver
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

from meshpass._internal.tls import load_key_pair
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.web import fetch

MODES = ("STRICT", "PERMISSIVE", "DISABLE")
# Each kind of traffic, with the protocol of the port that carries it.
TRAFFIC = [
    *(("http", "HTTP"), ("grpc", "GRPC"), ("bytes", "TCP"), ("tls", "TLS")),
    *(("http", ""), ("grpc", ""), ("bytes", "")),
]
AUTHORITY = pki.Authority()
GREETING = b"\x00\x01 not HTTP\n"


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.wfile.write(self.rfile.readline())


def passes_http(port, host):
    return fetch(port, headers={"host": host}).status == 200


def passes_grpc(port, host):
    with (
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.default_authority", host)]) as channel,
        suppress(grpc.RpcError),
    ):
        return channel.unary_unary("/test/Echo")(b"hello", timeout=10) == b"hello"
    return False


def passes_bytes(port, _):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 10) as connection:
        connection.sendall(GREETING)
        return connection.recv(99) == GREETING
    return False


def passes_tls(port, host):
    context = ssl.create_default_context(cadata=pki.pem_of(AUTHORITY.root).decode())
    with (
        suppress(OSError),
        socket.create_connection(("127.0.0.1", port), 10) as connection,
        context.wrap_socket(connection, server_hostname=host) as tls,
    ):
        tls.sendall(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n")
        return tls.recv(99).startswith(b"HTTP/1.1 200")
    return False


PASSES = {"http": passes_http, "grpc": passes_grpc, "bytes": passes_bytes, "tls": passes_tls}


def start_applications(world):
    """The defaultEndpoint for each kind of traffic."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = AUTHORITY.leaf("*.shop.mesh").files
    load_key_pair(context, files["cert-chain.pem"], files["key.pem"])
    echo = socketserver.ThreadingUnixStreamServer(str(world.folder / "echo"), Echo)
    echo.daemon_threads = True
    threading.Thread(target=world.cleanup.enter_context(echo).serve_forever, args=[0.02]).start()
    world.cleanup.callback(echo.shutdown)
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("test", methods)]
    )
    grpc_port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    world.cleanup.callback(server.stop, None)
    return {
        "http": f"127.0.0.1:{world.application().port}",
        "tls": f"127.0.0.1:{world.application(tls=context).port}",
        "grpc": f"127.0.0.1:{grpc_port}",
        "bytes": f"unix://{echo.server_address}",
    }


class Lane:
    """One service, from a port of the client's Envoy to a port of the server's."""

    def __init__(self, kind="http", protocol="HTTP", mode="STRICT", endpoint=(), **spec):
        self.kind, self.protocol, self.mode = kind, protocol, mode
        self.egress, self.ingress = free_port(), free_port()
        self.host = f"s{self.egress}.shop.mesh"
        entry = manifests.workload("api", self.ingress, **dict(endpoint))["spec"]
        spec = {"workloadSelector": None, "endpoints": [entry]} | spec
        self.service = manifests.service(f"s{self.egress}", self.egress, protocol, **spec)

    def passes(self, port=None):
        return PASSES[self.kind](port or self.egress, self.host)

    def call(self, port=None, **headers):
        return fetch(port or self.egress, headers={"host": self.host, **headers})


class Mesh:
    def __init__(self, world):
        local = {"address": "localhost"}
        self.lanes = {(*case, mode): Lane(*case, mode) for case in TRAFFIC for mode in MODES} | {
            "impostor": Lane(mode="PERMISSIVE", endpoint={"serviceAccount": "bank"}),
            "DNS": Lane(endpoint=local, resolution="DNS"),
            "DNS_ROUND_ROBIN": Lane(endpoint=local, resolution="DNS_ROUND_ROBIN"),
            "NONE": Lane(resolution="NONE", endpoints=[]),
            "external": Lane(mode="PERMISSIVE", location="MESH_EXTERNAL"),
        }
        lanes, applications = self.lanes.values(), start_applications(world)
        ingress = [
            manifests.ingress(lane.ingress, 0, lane.protocol)
            | {"defaultEndpoint": applications[lane.kind]}
            for lane in lanes
        ]
        egress = [manifests.egress(lane.egress, lane.protocol) for lane in lanes]
        self.istiod = world.istiod()
        self.istiod.apply(
            *(lane.service for lane in lanes),
            manifests.sidecar("api", ingress=ingress),
            manifests.sidecar("web", egress=egress),
            manifests.mtls(
                "STRICT",
                selector={"matchLabels": {"app": "api"}},
                portLevelMtls={lane.ingress: {"mode": lane.mode} for lane in lanes},
            ),
        )
        self.istiod.start().ready()
        self.agents = [
            world.agent(self.istiod, account=account, envoy=True, ISTIO_DELTA_XDS=delta).start()
            for account, delta in (("web", "true"), ("api", "false"))
        ]
        for agent in self.agents:
            agent.ready()


@pytest.fixture(scope="module")
def mesh(shared_world):
    return Mesh(shared_world)


def test_envoy_accepts_everything(mesh):
    assert "\twarn\t" not in mesh.istiod.log
    for agent in mesh.agents:
        assert len(re.findall(r"^127\.0\.0\.1_", agent.admin("/listeners").text, re.M)) == len(
            mesh.lanes
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("kind", "protocol"), TRAFFIC)
def test_the_mesh_gets_through_and_only_strict_refuses_outsiders(mesh, kind, protocol, mode):
    lane = mesh.lanes[kind, protocol, mode]

    assert lane.passes()
    assert lane.passes(lane.ingress) == (mode != "STRICT")


@pytest.mark.parametrize(
    "name",
    [*(("http", port, mode) for port in ("HTTP", "") for mode in MODES), "DNS", "DNS_ROUND_ROBIN"],
)
def test_the_application_is_told_who_called_unless_mtls_is_off(mesh, name):
    lane = mesh.lanes[name]

    caller = lane.call().json["headers"].get("x-forwarded-client-cert", "")

    assert caller.endswith(pki.WEB) == (lane.mode != "DISABLE")


def test_a_plain_text_caller_cannot_claim_an_identity(mesh):
    seen = mesh.lanes["external"].call(**{"x-forwarded-client-cert": f"URI={pki.WEB}"}).json

    assert "x-forwarded-client-cert" not in seen["headers"]


def test_a_server_with_the_wrong_identity_is_refused(mesh):
    lane = mesh.lanes["impostor"]

    assert lane.call(lane.ingress).status == 200  # the server is up
    assert lane.call().status == 503


def test_a_call_with_nowhere_to_go_is_answered(mesh):
    assert mesh.lanes["NONE"].call().status == 503
    assert mesh.lanes["DNS"].call(host="unknown").status == 502


def test_an_invalid_policy_denies_all_traffic_until_it_is_removed(mesh):
    lanes = [mesh.lanes[*case, "PERMISSIVE"] for case in TRAFFIC]
    try:
        mesh.istiod.apply(manifests.mtls("TYPO", "new"), name="bad.yaml")
        mesh.istiod.until(lambda: lanes[0].call(lanes[0].ingress).status == 403, "the denial")
        mesh.istiod.until(lambda: not any(lane.passes(lane.ingress) for lane in lanes))
        mesh.istiod.until(lambda: not lanes[2].passes(), "a caller in the mesh to be denied")
    finally:
        (mesh.istiod.config / "bad.yaml").unlink()
    mesh.istiod.until(lambda: all(lane.passes() for lane in lanes), "traffic to resume")
