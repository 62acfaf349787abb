"""Who gets through, and who does not."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import grpc
import pytest

from meshpass import Identity, MeshpassError
from meshpass._client import tls_context
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, WEB, every_kind
from tests.support import pki
from tests.support.waiting import until


@every_kind
def test_only_the_named_peers_get_through_either_way(kind, joined):
    web, api, thief = map(joined, ("web", "api", "thief"))

    with kind.serve(api, WEB) as port, kind.serve(thief, WEB) as impostor:
        assert kind.call(thief, port, API) is None
        assert kind.call(web, impostor, API) is None
        assert kind.call(web, impostor, thief.spiffe_id) == WEB
        assert kind.call(web, port, API) == WEB


@every_kind
def test_an_untrusted_root_is_refused_either_way(kind, authority, holding):
    web, api = holding(authority.leaf(WEB)), holding(authority.leaf(API))
    trusting = {"root-cert.pem": pki.pem_of(authority.root)}
    false_web, false_api = (holding(pki.Authority().leaf(name), trusting) for name in (WEB, API))

    with kind.serve(api, WEB) as port, kind.serve(false_api, WEB) as impostor:
        assert kind.call(false_web, port, API) is None
        assert kind.call(web, impostor, API) is None
        assert kind.call(web, port, API) == WEB


@every_kind
@pytest.mark.parametrize("revoked", [0, 1], ids=["leaf", "issuer"])
def test_a_revoked_certificate_is_refused_either_way(kind, revoked, authority, holding):
    issuer = pki.Authority(authority)
    leaf = issuer.leaf(WEB)
    crl = (issuer, authority)[revoked].crl(leaf.chain[revoked])
    api = holding(authority.leaf(API), {"ca-crl.pem": pki.pem_of(crl)})
    bad, good = holding(leaf), holding(authority.leaf(WEB))

    with kind.serve(api, WEB) as port, kind.serve(bad, API) as impostor:
        assert kind.call(bad, port, API) is None
        assert kind.call(api, impostor, WEB) is None
        assert kind.call(good, port, API) == WEB


def test_another_issuers_crl_revokes_nothing(authority, holding):
    leaf = authority.leaf(WEB)
    crl = pki.pem_of(pki.Authority().crl(leaf.certificate))

    with kinds.socket_server(holding(authority.leaf(API), {"ca-crl.pem": crl}), WEB) as port:
        assert kinds.socket_call(holding(leaf), port, API) == WEB


def plain_context(agent, *, certificate):
    """A client that is not ours."""
    folder = agent.folder / "certs"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(folder / "root-cert.pem")
    if certificate:
        context.load_cert_chain(folder / "key-and-chain.pem")
    return context


@every_kind
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_client_with_no_certificate_is_refused(kind, version, agents, joined):
    def first_byte(certificate):
        context = plain_context(agents["web"], certificate=certificate)
        context.maximum_version = version
        try:
            with kinds.connect(context, port) as connection:
                connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return connection.recv(1) if not certificate else connection.version()
        except (ssl.SSLError, ConnectionError):
            return b""

    with kind.serve(joined("api"), lambda peer: not seen.append(peer)) as port:
        seen = []
        assert first_byte(certificate=False) == b""
        assert seen == []
        assert first_byte(certificate=True) == version.name.replace("_", ".")


def test_a_plain_text_channel_is_refused(joined):
    with (
        kinds.grpc_server(joined("api"), WEB) as port,
        grpc.insecure_channel(f"{HOST}:{port}") as channel,
        pytest.raises(grpc.RpcError, match="UNAVAILABLE"),
    ):
        channel.unary_unary(kinds.WHO)(b"")


async def _never(_):
    return False


@pytest.mark.parametrize(
    ("rule", "accepted"),
    [
        ("spiffe://cluster.local/*", True),
        ("spiffe://cluster.local/ns/shop/*", True),
        ([API, WEB], True),
        (lambda peer: peer.endswith("/web"), True),
        ("spiffe://cluster.local/ns/sho/*", False),
        ("spiffe://cluster.loca/*", False),
        (WEB[:-1], False),
        (f"{WEB}/*", False),
        (lambda _: None, False),
        (lambda peer: {}[peer], False),
        (lambda peer: SimpleAwaitable(), False),
    ],
)
def test_the_forms_of_a_rule(rule, accepted, joined):
    with kinds.socket_server(joined("api"), rule) as port:
        assert kinds.socket_call(joined("web"), port, API) == (WEB if accepted else None)


class SimpleAwaitable:
    def __await__(self):
        yield


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ([], "no peer is named"),
        (_never, "cannot await"),
        ([b"spiffe://a/b"], "neither a SPIFFE id"),
        *(
            (text, "neither a SPIFFE id")
            for text in ("", "*", "web", "spiffe://*", "spiffe://a/*/b", f"{WEB}*", f"{WEB}\n")
        ),
    ],
)
def test_a_bad_rule_is_refused_at_once(rule, message, joined):
    with pytest.raises(MeshpassError, match=message):
        joined("api").server_context(allow=rule)


@pytest.mark.parametrize("names", [["web.shop"], [WEB, API], ["https://web.shop"]])
def test_a_peer_needs_exactly_one_spiffe_id(names, authority, holding):
    context = holding(authority.leaf(WEB)).client_context(expect=lambda _: True)

    with (
        kinds.socket_server(holding(authority.leaf(*names)), WEB) as port,
        pytest.raises(ssl.SSLCertVerificationError, match="exactly one SPIFFE id"),
    ):
        kinds.connect(context, port)


def test_an_expired_client_is_refused(authority, holding, world):
    folder = authority.leaf(WEB, end=time.time() - 5).write(world.folder / "old")
    context = ssl.create_default_context(cafile=folder / "root-cert.pem")
    context.check_hostname = False
    context.load_cert_chain(folder / "cert-chain.pem", folder / "key.pem")
    expired = SimpleNamespace(client_context=lambda expect: context)

    with kinds.socket_server(holding(authority.leaf(API)), WEB) as port:
        assert kinds.socket_call(expired, port, API) is None


@pytest.mark.parametrize(
    "use",
    [
        lambda connection: connection.do_handshake(),
        lambda connection: connection.send(b"?"),
        lambda connection: connection.sendall(b"?"),
        lambda connection: connection.write(b"?"),
        lambda connection: connection.recv(1),
        lambda connection: connection.recv_into(bytearray(1)),
        lambda connection: connection.makefile("rb").read(1),
    ],
)
def test_a_deferred_handshake_checks_the_peer_at_every_use(use, joined):
    context = joined("web").client_context(expect=API)

    with (
        kinds.socket_server(joined("thief"), WEB) as port,
        kinds.connect(context, port, do_handshake_on_connect=False) as connection,
    ):
        for _ in range(2):
            with pytest.raises(ssl.SSLCertVerificationError, match=r"the peer is .*/thief"):
                use(connection)
        connection.shutdown(socket.SHUT_RDWR)


def test_settings_of_the_context_cannot_switch_the_check_off(joined):
    context = joined("web").client_context(expect=API)
    context.verify_mode = ssl.CERT_NONE

    with (
        kinds.socket_server(joined("thief"), WEB) as port,
        context.wrap_socket(socket.socket()) as connection,
        pytest.raises(ssl.SSLCertVerificationError, match="thief"),
    ):
        connection.connect((HOST, port))


def test_alpn_and_the_tls_version_are_settings(joined):
    context = joined("web").client_context(expect=API)

    with kinds.grpc_server(joined("api"), WEB) as port:
        with kinds.connect(context, port) as connection:
            assert (connection.version(), connection.selected_alpn_protocol()) == ("TLSv1.3", None)
        context.set_alpn_protocols(["h2"])
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        with kinds.connect(context, port) as connection:
            assert (connection.version(), connection.selected_alpn_protocol()) == ("TLSv1.2", "h2")


@pytest.mark.parametrize(
    ("version", "change"), [("TLSv1_2", "rule"), ("TLSv1_2", "expiry"), ("TLSv1_3", "rule")]
)
def test_a_client_that_offers_its_last_session_is_checked_afresh(
    version, change, agents, joined, monkeypatch
):
    context = plain_context(agents["web"], certificate=True)
    context.maximum_version = ssl.TLSVersion[version]
    allowed = {WEB}

    def ask(session=None):
        connection = connections.enter_context(kinds.connect(context, port, session=session))
        connection.sendall(b"?")
        return connection.recv(1000).decode(), connection.session

    with (
        kinds.stream_server(joined("api"), allowed.__contains__) as port,
        ExitStack() as connections,
    ):
        _, session = ask()
        assert ask(session)[0] == WEB
        if change == "rule":
            allowed.clear()
        else:
            monkeypatch.setattr(tls_context, "is_current", lambda *_: False)
        with suppress(OSError):
            assert ask(session)[0] == ""


def test_each_of_many_callers_at_once_is_told_apart(agents, joined):
    callers = [joined("web"), joined("thief")] * 20

    with (
        Identity.from_files(agents["api"].folder / "certs") as api,
        kinds.grpc_server(api, "spiffe://cluster.local/*") as port,
        ThreadPoolExecutor(8) as pool,
    ):
        seen = list(pool.map(lambda caller: kinds.grpc_call(caller, port, API), callers))

    assert seen == [caller.spiffe_id for caller in callers]


def test_grpc_refusals_are_logged_with_the_peers_id(joined, caplog):
    web, thief = joined("web"), joined("thief")

    with kinds.grpc_server(thief, API) as port:
        kinds.grpc_call(web, port, API)
        kinds.grpc_call(web, port, thief.spiffe_id)
        until(lambda: f"refused a caller from {HOST}: the peer is {WEB}" in caplog.text)

    assert f"cannot reach {HOST}:{port}: the peer is {thief.spiffe_id}" in caplog.text
