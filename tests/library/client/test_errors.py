"""What goes wrong is named."""

import socket
import ssl
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryResponse

import meshpass
from meshpass import Identity, MeshpassError
from meshpass._internal import rpc
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, WEB
from tests.support import pki
from tests.support.waiting import until


def test_the_package_has_only_its_public_names():
    assert all(getattr(meshpass, name) for name in meshpass.__all__)
    assert not hasattr(meshpass, "Identities")
    with pytest.raises(TypeError, match="from_socket"):
        Identity()


def test_no_agent(world):
    with pytest.raises(MeshpassError, match=r"no agent answers at /.*/none: No such file"):
        Identity.from_socket(world.folder / "none", timeout=0.3)


def test_a_socket_path_past_the_limit_is_refused_at_once():
    with pytest.raises(MeshpassError, match="limit of 107 bytes"):
        Identity.from_socket("/" + "x" * 107, timeout=float("inf"))


def serve_sds(world, respond):
    server = grpc.server(ThreadPoolExecutor())
    method = grpc.stream_stream_rpc_method_handler(respond)
    rpc.add_service(server, SDS_SERVICE, {SOTW.sds_method: method})
    rpc.add_socket(server, world.folder / "sds", "TMPDIR")
    server.start()
    world.cleanup.callback(server.stop, None)


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (lambda *_: iter([]), "ended the stream"),
        (lambda _, context: context.abort(grpc.StatusCode.PERMISSION_DENIED, "no"), "failed: no"),
        (
            lambda *_: iter([DiscoveryResponse(resources=[{"value": b"!"}]).SerializeToString()]),
            "sent a bad secret",
        ),
    ],
)
def test_a_server_that_gives_no_secret(respond, message, world):
    serve_sds(world, respond)

    with pytest.raises(MeshpassError, match=message):
        Identity.from_socket(world.folder / "sds", timeout=0.5)


def test_an_agent_that_starts_late_and_has_no_certificate(world):
    silent = threading.Timer(
        0.1, serve_sds, [world, lambda requests, _: filter(bytes.isspace, requests)]
    )
    silent.start()

    with pytest.raises(MeshpassError, match="has no certificate yet"):
        Identity.from_socket(world.folder / "sds", timeout=1.5)
    silent.join()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("root-cert.pem", None, r"root-cert\.pem: No such file"),
        ("key.pem", pki.key_pem(pki.new_key()), r"key\.pem does not match"),
        ("key.pem", pki.key_pem(pki.new_key(), password=b"x"), r"key\.pem is encrypted"),
        ("ca-crl.pem", b"nonsense", r"ca-crl\.pem holds no PEM"),
    ],
    ids=["missing", "mismatch", "encrypted", "crl"],
)
def test_a_bad_file_is_named(name, content, message, authority, tmp_path):
    path = authority.leaf().write(tmp_path) / name
    path.write_bytes(content) if content else path.unlink()

    with pytest.raises(MeshpassError, match=message):
        Identity.from_files(tmp_path, timeout=0.3)


def test_expired_files_are_waited_out(authority, tmp_path):
    authority.leaf(WEB, end=time.time() - 5).write(tmp_path)
    with pytest.raises(MeshpassError, match="the last one expired at 2"):
        Identity.from_files(tmp_path, timeout=0.3)

    threading.Timer(0.1, authority.leaf(API).write, [tmp_path]).start()
    with Identity.from_files(tmp_path) as identity:
        assert identity.spiffe_id == API


@pytest.mark.parametrize("address", ["api", ":80", "api:0", "dns:///api:80", "api:99999"])
def test_a_bad_address(address, joined):
    with pytest.raises(MeshpassError, match="is not an address: expected host:port"):
        joined("web").channel(address, expect=API)


def test_a_port_in_use(joined):
    with socket.create_server((HOST, 0)) as taken:
        address = f"{HOST}:{taken.getsockname()[1]}"
        with pytest.raises(MeshpassError, match="already in use"):
            joined("api").add_port(grpc.server(ThreadPoolExecutor()), address, allow=WEB)


def test_a_call_from_elsewhere_has_no_caller(joined):
    api = joined("api")
    with kinds.grpc_server(api, WEB), pytest.raises(MeshpassError, match="did not come through"):
        api.caller_of(SimpleNamespace(peer=lambda: "ipv4:127.0.0.1:1"))


def test_a_closed_identity_makes_no_connection(joined):
    web = joined("web")
    context = web.client_context(expect=API)
    web.close()

    with pytest.raises(MeshpassError, match="is closed"):
        web.channel("localhost:1", expect=API)
    with pytest.raises(MeshpassError, match="is closed"):
        web.add_port(grpc.server(ThreadPoolExecutor()), f"{HOST}:0", allow=API)
    with socket.socket() as plain, pytest.raises(ssl.SSLError, match="is closed"):
        context.wrap_socket(plain)


@pytest.mark.parametrize("name", ["with space", "é", "a?b#c", "a%41"])
def test_any_name_will_do_for_the_temporary_folder(name, world, joined, monkeypatch):
    (world.folder / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(world.folder / name))

    with kinds.grpc_server(joined("api"), WEB) as port:
        assert kinds.grpc_call(joined("web"), port, API) == WEB


@pytest.mark.parametrize(
    ("name", "message"), [("x" * 90, "Shorten"), ("absent", "Check"), ("a,b", "Check")]
)
def test_only_grpc_needs_the_temporary_folder(name, message, world, joined, monkeypatch):
    if name != "absent":
        (world.folder / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(world.folder / name))
    web = joined("web")

    with kinds.socket_server(web, WEB) as port:
        assert kinds.socket_call(web, port, WEB) == WEB
    with pytest.raises(MeshpassError, match=f"{message} TMPDIR"):
        web.channel("localhost:1", expect=API)


def test_only_a_connection_of_this_identity_has_a_peer(joined):
    web, api = joined("web"), joined("api")
    with (
        kinds.socket_server(api, WEB) as port,
        kinds.connect(web.client_context(expect=API), port) as connection,
        socket.socket() as plain,
    ):
        assert web.peer_of(connection) == API
        for identity, other in ((api, connection), (web, plain), (web, None)):
            with pytest.raises(MeshpassError, match="has not finished a handshake"):
                identity.peer_of(other)


def test_the_use_of_an_expired_certificate_is_logged_once(authority, tmp_path, caplog):
    with Identity.from_files(authority.leaf(WEB).write(tmp_path)) as identity:
        authority.leaf(API, end=time.time() - 5).write(tmp_path)
        until(lambda: identity.spiffe_id == API)

        assert identity.expiry.timestamp() < time.time()
    assert caplog.text.count("the certificate expired at 2") == 1
