"""Which socket an identity follows, and the servers that it can follow there."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import grpc
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from meshpass import Identity, MeshpassError
from meshpass._internal import rpc
from meshpass._proto.workload_api_pb2 import X509SVIDResponse
from tests.library.client import kinds
from tests.library.client.kinds import API, WEB
from tests.support import pki
from tests.support.programs import ALWAYS_RENEWING, run, save
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.waiting import until

VARIABLE = "SPIFFE_ENDPOINT_SOCKET"


@pytest.mark.parametrize("scheme", ["unix://", "unix:"])
def test_the_variable_names_the_socket_unless_a_path_is_given(scheme, world, agents, monkeypatch):
    monkeypatch.setenv(VARIABLE, f"{scheme}{agents['api'].socket}")

    assert world.keep(Identity.from_socket()).spiffe_id == API
    assert world.keep(Identity.from_socket(agents["web"].socket)).spiffe_id == WEB


def test_fetch_honours_the_variable(world, agents):
    variables = {VARIABLE: f"unix://{agents['api'].socket}"}

    assert API in run("meshpass", "fetch", cwd=world.folder, variables=variables).stdout


@pytest.mark.parametrize(
    "uri", ["/a/b", "unix:a", "unix://a/b", "unix:///a?b", "tcp://127.0.0.1:1", "unix://[/a"]
)
def test_a_bad_variable_is_named(uri, monkeypatch):
    monkeypatch.setenv(VARIABLE, uri)

    with pytest.raises(MeshpassError, match=f"{VARIABLE} is .*not the URI of a Unix socket"):
        Identity.from_socket()


@needs_upstream
def test_istios_agent_is_followed_through_a_renewal(world, istiod):
    save(no_envoy := world.folder / "no-envoy", "#!/bin/sh\nexec sleep 600\n")
    no_envoy.chmod(0o755)
    renewing = ALWAYS_RENEWING | {"SECRET_GRACE_PERIOD_RATIO": 0.9997}
    agent = world.keep(UpstreamAgent(world.new_folder("agent"), istiod, envoy=True, **renewing))
    agent.proxy_config |= {"binaryPath": str(no_envoy), "terminationDrainDuration": "0.001s"}

    identity = world.keep(Identity.from_socket(agent.start().socket))

    first = identity.expiry
    assert identity.spiffe_id == WEB
    until(lambda: identity.expiry > first)


@pytest.fixture
def svids(world):
    """What is put here is streamed by a server that has the Workload API and no SDS."""
    responses = SimpleQueue()

    def fetch(_, context):
        assert ("workload.spiffe.io", "true") in context.invocation_metadata()
        return (X509SVIDResponse(svids=[x]).SerializeToString() for x in iter(responses.get, None))

    server = grpc.server(ThreadPoolExecutor())
    methods = {"FetchX509SVID": grpc.unary_stream_rpc_method_handler(fetch)}
    rpc.add_service(server, "SpiffeWorkloadAPI", methods)
    rpc.add_socket(server, world.folder / "api", "TMPDIR")
    server.start()
    world.cleanup.callback(server.stop, None)
    world.cleanup.callback(lambda: [responses.put(None) for _ in range(50)])
    return responses


def svid_of(leaf, roots):
    return {
        "x509_svid": leaf.certificate.public_bytes(Encoding.DER),
        "x509_svid_key": leaf.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()),
        "bundle": b"".join(root.public_bytes(Encoding.DER) for root in roots),
    }


def test_a_server_without_sds_is_followed_by_the_workload_api(world, svids, authority, holding):
    # More than HTTP/2's first window, so that the client must open it again.
    roots = [*[pki.Authority().root] * 300, authority.root]
    svids.put(svid_of(authority.leaf(WEB), roots))
    identity = world.keep(Identity.from_socket(world.folder / "api"))

    with kinds.socket_server(holding(authority.leaf(API)), WEB) as port:
        assert kinds.socket_call(identity, port, API) == WEB
    svids.put(svid_of(authority.leaf(API), roots))
    until(lambda: identity.spiffe_id == API)


def test_a_damaged_svid_leaves_the_last_one_in_use(world, svids, authority, caplog):
    svids.put(good := svid_of(authority.leaf(WEB), [authority.root]))
    identity = world.keep(Identity.from_socket(world.folder / "api"))

    svids.put(good | {"bundle": good["bundle"][:-1]})

    until(lambda: "sent a bad secret: the SVID has a part that cannot be read" in caplog.text)
    assert identity.spiffe_id == WEB


def test_a_socket_that_does_not_speak_grpc(world):
    def answer():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(str(world.folder / "web"), family=socket.AF_UNIX) as listener:
        for _ in ("secrets", "revocations"):
            threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(MeshpassError, match=r"the stream from .*/web failed"):
            Identity.from_socket(world.folder / "web", timeout=1)
