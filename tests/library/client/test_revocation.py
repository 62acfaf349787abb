"""`meshpass ca revoke` reaches the Python API."""

import asyncio
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from meshpass import Identity, MeshpassError
from meshpass._client.background import Background
from meshpass._internal.xds.type_urls import ROOT_BUNDLE
from meshpass._proto.root_bundle_pb2 import RootBundle
from tests.istiod.ca.rotation.commands import Operator
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, KINDS, WEB
from tests.library.client.test_following import from_both_sources
from tests.support import pki
from tests.support.programs import run, save
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.system  # these scenarios take long

LIST = "revoked-identities.json"
ANYONE = ("spiffe://cluster.local/*", "spiffe://old.example/*")


def listing(*names):
    fields = {"version": 1, "pending": False, "spiffe_ids": names, "serial": 1}
    return json.dumps(fields).encode()


def open_channel(world, caller, server, serve):
    """Returns a call that keeps to one channel, and gives None if it is refused."""
    port = world.cleanup.enter_context(serve(server, ANYONE))
    who = world.keep(caller.channel(f"{HOST}:{port}", expect=ANYONE)).unary_unary(kinds.WHO)

    def call():
        try:
            return who(b"", timeout=PATIENCE)
        except grpc.RpcError:
            return None

    return call


def test_every_kind_refuses_it_as_a_caller_and_as_a_server_until_that_is_undone(world):
    save(settings := world.folder / "mesh.yaml", "trustDomainAliases: [old.example]")
    istiod = world.istiod(f"--meshConfig={settings}").start().ready()
    ca = Operator(world, "--state-dir", istiod.state)
    hook = {"MESHPASS_RELOAD_COMMAND": "/bin/sh -c 'echo >> reloads'"}
    agent = world.agent(istiod, account="api", OUTPUT_CERTS="certs", **hook).start()
    web = world.keep(Identity.from_socket(world.agent(istiod).start().socket))
    apis = from_both_sources(world, agent)
    pairs = [*((web, api) for api in apis), *((api, web) for api in apis)]
    routes = [
        (kind, caller, world.cleanup.enter_context(kind.serve(server, ANYONE)))
        for kind in KINDS.values()
        for caller, server in pairs
    ]
    servers = (kinds.grpc_server, kinds.aio_server)
    open_calls = [open_channel(world, *pair, serve) for pair in pairs for serve in servers]

    def outcomes():
        return {bool(kind.call(caller, port, ANYONE)) for kind, caller, port in routes}

    assert outcomes() == {True}
    assert all(call() for call in open_calls)

    ca("revoke", "--identity", WEB)

    until(lambda: not any(call() for call in open_calls), within=5)
    assert outcomes() == {False}
    with kinds.socket_server(apis[0], API) as port:
        assert kinds.socket_call(apis[1], port, API) == API
    run("meshpass", "fetch", "--socket", agent.socket, "--output", world.folder / "copy")
    for folder in (agent.folder / "certs", world.folder / "copy"):
        names = json.loads((folder / LIST).read_text())["spiffe_ids"]
        assert names == [WEB, WEB.replace("cluster.local", "old.example")]
    assert (agent.folder / "reloads").read_text() == "\n"

    late = world.agent(istiod, account="late", OUTPUT_CERTS="certs").start()
    for identity in from_both_sources(world, late):
        with kinds.socket_server(identity, WEB) as port:
            assert kinds.socket_call(web, port, ANYONE) is None

    ca("revoke", "--undo", "--identity", WEB)
    until(lambda: outcomes() == {True})


def test_a_new_agents_consumers_wait_for_the_list_while_istiod_only_signs(world, istiod):
    web = world.keep(Identity.from_socket(world.agent(istiod).start().socket))
    istiod.stop()
    save(unreadable := istiod.config / "policy.yaml", "{")
    agent = world.agent(istiod.start(), account="api", OUTPUT_CERTS="certs").start().ready()
    ca = Operator(world, "--state-dir", istiod.state)
    assert "is unready" in ca("revoke", "--identity", WEB, status=3)
    sources = {Identity.from_socket: agent.socket, Identity.from_files: agent.folder / "certs"}

    with ThreadPoolExecutor() as pool:
        for attempt in [pool.submit(make, path, timeout=3) for make, path in sources.items()]:
            with pytest.raises(MeshpassError, match="see istiod's /ready"):
                attempt.result()

    unreadable.unlink()
    for identity in from_both_sources(world, agent):
        with kinds.socket_server(identity, WEB) as port:
            assert kinds.socket_call(web, port, ANYONE) is None


def test_a_promise_from_an_earlier_run_holds_nothing_up_under_another_server(world, authority):
    agent = world.agent(world.fake(authority), OUTPUT_CERTS="certs")
    save(agent.folder / "certs" / LIST, '{"version": 1, "pending": true, "promised": true}')

    assert {item.spiffe_id for item in from_both_sources(world, agent.start())} == {WEB}


def test_a_server_that_is_behind_or_unreachable_lifts_no_revocation(world, authority, holding):
    fake, other = world.fake(authority), f"{API}-other"
    agent = world.agent(fake, OUTPUT_CERTS="certs", MESHPASS_KEEP_CREDENTIAL="true")
    agent.start()
    stream, callers = fake.root_stream(), [holding(authority.leaf(name)) for name in (API, other)]

    def send(**fields):
        bundle = RootBundle(ca_certificates_pem=[fake.root_pem], **fields)
        sent = stream.respond(ROOT_BUNDLE, {"roots": bundle})
        while stream.receive().response_nonce != sent.nonce:
            pass

    def new_ports():
        servers = (kinds.socket_server(web, ANYONE) for web in from_both_sources(world, agent))
        return [world.cleanup.enter_context(server) for server in servers]

    def admitted():
        return {kinds.socket_call(who, port, WEB) for who in callers for port in ports} - {None}

    send(revoked={"spiffe_ids": [API], "serial": 5})
    ports = new_ports()
    assert admitted() == {other}
    send()  # as Istio's istiod does
    send(revoked={"spiffe_ids": [other], "serial": 4})
    until(lambda: admitted() == set())

    until(lambda: other in (agent.store / "roots.json").read_text())
    fake.stop()
    agent.kill()
    (agent.folder / "certs" / LIST).unlink()
    agent.start().ready()
    ports += new_ports()
    assert admitted() == set()

    fake.start()
    stream = fake.root_stream()
    send(revoked={"spiffe_ids": [other], "serial": 6})
    until(lambda: all(kinds.socket_call(callers[0], port, WEB) for port in ports))
    assert admitted() == {API}


@pytest.fixture
def api_folder(world, authority):
    return authority.leaf(API).write(world.folder / "api")


@pytest.mark.parametrize("by_crl", [False, True], ids=["identity", "crl"])
def test_open_connections_and_resumed_sessions_carry_nothing_more(
    by_crl, world, authority, holding, api_folder
):
    leaf, api = authority.leaf(WEB), world.keep(Identity.from_files(api_folder))
    client, server = holding(leaf).client_context(expect=API), api.server_context(allow=WEB)
    client.maximum_version = ssl.TLSVersion.TLSv1_2  # which resumes by session id
    listener = world.keep(socket.create_server((HOST, 0)))
    pool = world.cleanup.enter_context(ThreadPoolExecutor())
    heard, ports = [], []

    def connect(session=None):
        served = pool.submit(lambda: server.wrap_socket(listener.accept()[0], server_side=True))
        return world.keep(kinds.connect(client, listener.getsockname()[1], session=session)), served

    async def listen(reader, writer):
        with closing(writer):
            heard.extend(await asyncio.gather(reader.read(1), return_exceptions=True))

    async def serve():
        with closing(await asyncio.start_server(listen, HOST, 0, ssl=server)) as started:
            ports.append(started.sockets[0].getsockname()[1])
            await asyncio.Future()

    world.keep(Background()).start(serve())
    to_asyncio = world.keep(kinds.connect(client, until(lambda: ports)[0]))
    near, served = connect()
    far = world.keep(served.result())
    far.settimeout(PATIENCE)
    blocked_read = pool.submit(far.recv, 1)
    port = world.cleanup.enter_context(kinds.socket_server(api, WEB))

    if by_crl:
        save(api_folder / "ca-crl.pem", pki.pem_of(authority.crl(leaf.certificate)))
    else:
        save(api_folder / LIST, listing(WEB))
    web = holding(leaf)
    until(lambda: kinds.socket_call(web, port, API) is None)

    for connection in (near, to_asyncio):
        connection.sendall(b"?")
    resumed, served = connect(near.session)
    assert resumed.session_reused or by_crl  # a new CRL makes a new context
    for attempt in (blocked_read.result, lambda: far.sendall(b"!"), served.result):
        with pytest.raises(ssl.SSLCertVerificationError, match="revoked"):
            attempt()
    assert "revoked" in str(until(lambda: heard)[0])


def test_a_damaged_or_deleted_file_lifts_no_revocation(
    world, authority, holding, api_folder, caplog
):
    save(api_folder / LIST, listing(WEB))
    api, web = world.keep(Identity.from_files(api_folder)), holding(authority.leaf(WEB))
    port = world.cleanup.enter_context(kinds.socket_server(api, WEB))

    save(api_folder / LIST, listing(1))
    until(lambda: f"{LIST} is damaged" in caplog.text)
    assert kinds.socket_call(web, port, API) is None
    with pytest.raises(MeshpassError, match=f"{LIST} is damaged"):
        Identity.from_files(api_folder, timeout=0.5)

    caplog.set_level("INFO")
    (api_folder / LIST).unlink()
    until(lambda: f"loaded {api_folder / LIST}" in caplog.text)
    assert kinds.socket_call(web, port, API) is None
