"""A revocation or a new policy ends the connections that it refuses, and few others."""

import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest

from meshpass._internal.tls import load_key_pair
from tests.istiod.translate.authz.lab import (
    FAR,
    FEED,
    GREETING,
    HTTP,
    IDENTITIES,
    OTHER_TCP,
    TCP,
    WEBSOCKET,
    Call,
    Lab,
    operation,
    policy,
    source,
)
from tests.istiod.translate.gateways.edge import bound, gateway, gateway_agent, server, to
from tests.support import manifests, pki
from tests.support.calls import sign
from tests.support.captured import CLOSED
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.waiting import PATIENCE, until

UPGRADE = b"connection: upgrade\r\nupgrade: websocket\r\n\r\n"
# As many as can be revoked. With their aliases they are too long for one of Envoy's expressions.
CROWD = [f"cluster.local/ns/{'long-' * 6}name/sa/{number}" for number in range(1000)]
API = {"selector": {"matchLabels": {"app": "api"}}}


class Feed(socketserver.ThreadingTCPServer):
    """Keeps sending, and reads nothing but a request for a WebSocket."""

    daemon_threads = True

    def __init__(self, address, port):
        done = self._done = threading.Event()

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    if port == WEBSOCKET:
                        while self.rfile.readline().strip():
                            pass
                        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\n" + UPGRADE)
                    while not done.wait(0.1):
                        self.wfile.write(b".")

        super().__init__((address, port), Handler)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._done.set()
        self.shutdown()
        self.server_close()


class Held:
    """Open connections, by name."""

    def __init__(self, stack):
        self._stack, self._sockets = stack, {}

    def add(self, name, connection):
        self._sockets[name] = self._stack.enter_context(connection)
        connection.setblocking(False)

    def ended(self):
        return {name for name, connection in self._sockets.items() if _has_ended(connection)}

    def assert_only_these_end(self, *names):
        """A needless drain would have started no later than theirs."""
        until(lambda: self.ended() >= set(names), f"the end of {names}")
        assert self.ended() == set(names)
        for name in names:
            del self._sockets[name]


def _has_ended(connection):
    try:
        while connection.recv(4096):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield Held(stack)


def start_lab(world, **variables):
    lab = Lab(world, drain="1s", **variables)
    for port in (FEED, WEBSOCKET):
        world.keep(lab.server.call(Feed, "0.0.0.0", port))
    return lab


@pytest.fixture(scope="module")
def lab(shared_world):
    return start_lab(shared_world, mesh={"accessLogFile": "/dev/stdout"})


def hold(lab, held, **calls):
    for name, call in calls.items():
        connection = lab.connect(call)
        if call.port == WEBSOCKET:
            connection.sendall(b"GET / HTTP/1.1\r\nhost: api\r\n" + UPGRADE)
            assert b" 101 " in connection.recv(999)
        elif call.port == HTTP:
            # The application waits for the body.
            connection.sendall(b"POST / HTTP/1.1\r\nhost: api\r\ncontent-length: 9\r\n\r\n")
        elif call.port != FEED or not call.caller:
            connection.sendall(b"\x00\x01 half a line")
        if call.port == FEED:
            assert connection.recv(1) == b"."
        held.add(name, connection)
    assert lab.outcome(Call("teller", port=HTTP)) in (200, 403)  # Envoy has read all of those


def revoke(istiod, caller, *flags):
    identity = f"--identity=spiffe://{IDENTITIES[caller]}"
    flags = flags or ("--force",)
    result = run("meshpass", "ca", "revoke", f"--state-dir={istiod.state}", identity, *flags)
    assert result.returncode == 0, result.stderr


def restart_istiod(lab, *objects):
    lab.istiod.stop()
    if objects:
        lab.istiod.apply(*objects, name="policies.yaml")
    lab.start_istiod()


@pytest.mark.system
def test_a_revocation_ends_connections_only_where_that_identity_has_one(lab, held):
    hold(lab, held, feed=Call(port=FEED), websocket=Call("old-web", port=WEBSOCKET))
    hold(
        lab, held, idle=Call("batch", port=TCP), request=Call("batch"), plain=Call(None, port=FEED)
    )

    revoke(lab.istiod, "web")

    held.assert_only_these_end("feed", "websocket")
    # What is still open has been counted for the agent, but neither logged nor taken for a request.
    assert f"inbound|{TCP}||" not in lab.agent.log
    assert "POST" not in lab.agent.log
    series = lab.server.call(lab.agent.metrics)
    requests = " ".join(name for name in series if name.startswith("istio_requests_total"))
    assert "sa/batch" not in requests
    assert "sa/teller" in requests
    assert lab.outcome(Call(port=GREETING)) == CLOSED  # though it sends nothing to be judged by
    hold(lab, held, later=Call("batch", port=FEED), later_too=Call("batch", port=WEBSOCKET))
    restart_istiod(lab)
    lab.enforce()
    revoke(lab.istiod, "web", "--undo")
    until(lambda: lab.outcome(Call(port=GREETING)) != CLOSED)
    lab.enforce(policy("DENY", source(serviceAccounts=["batch"]) | operation(ports=[str(TCP)])))
    held.assert_only_these_end("idle")


@pytest.mark.system
def test_strict_ends_plain_text_and_no_mtls(lab, held):
    lab.enforce()
    plain = {"idle": Call(None, port=TCP), "feed": Call(None, port=FEED), "request": Call(None)}
    hold(lab, held, **plain, a=Call(port=TCP), b=Call(port=FEED), c=Call(), d=Call(port=WEBSOCKET))

    lab.enforce(manifests.mtls("STRICT"))

    held.assert_only_these_end(*plain)
    lab.enforce()
    until(lambda: lab.outcome(Call(None, port=OTHER_TCP)) != CLOSED)
    hold(lab, held, unnamed=Call(None, port=OTHER_TCP), named=Call(None, port=TCP))
    strict_port = {OTHER_TCP: {"mode": "STRICT"}}
    lab.enforce(manifests.mtls("PERMISSIVE", portLevelMtls=strict_port, **API))
    held.assert_only_these_end("unnamed")


@pytest.mark.system
@pytest.mark.parametrize(
    ("action", "callers", "admitted", "refused"),
    [
        ("ALLOW", {"namespaces": ["bank-*"]}, "teller", "web"),
        ("ALLOW", {"serviceAccounts": ["web", "a'b\\)%é"]}, "old-web", "batch"),
        ("DENY", {"notPrincipals": ["*/sa/batch"]}, "batch", "teller"),
        ("DENY", {"principals": [*CROWD, IDENTITIES["web"]]}, "batch", "web"),
    ],
)
def test_a_refused_caller_that_sends_nothing_hears_nothing(lab, action, callers, admitted, refused):
    lab.enforce(policy(action, source(**callers)))

    assert lab.outcome(Call(refused, port=GREETING)) == CLOSED
    assert lab.outcome(Call(admitted, port=GREETING)) != CLOSED


@pytest.mark.system
def test_with_an_agent_that_cannot_report_only_chains_that_refuse_more_are_drained(world, held):
    save(override := world.folder / "override.json", "{}")
    lab = start_lab(world, ISTIO_DELTA_XDS="false", ISTIO_BOOTSTRAP_OVERRIDE=override)
    web, batch = (source(principals=[IDENTITIES[name]]) for name in ("web", "batch"))
    on_tcp, on_feed = (operation(ports=[str(port)]) for port in (TCP, FEED))
    far = source(ipBlocks=[FAR])
    hold(lab, held, teller=Call("teller", port=TCP), far=Call(None, port=TCP, source=FAR))

    lab.enforce(policy("ALLOW", web | on_tcp, batch | on_feed, far, operation(ports=[str(HTTP)])))

    held.assert_only_these_end("teller", "far")  # the second shares a chain with other addresses
    hold(lab, held, web=Call(port=TCP), batch=Call("batch", port=FEED), request=Call())
    hold(lab, held, far=Call(None, port=TCP, source=FAR))
    rules = [web | on_tcp, batch, source(ipBlocks=[f"{FAR}/28"]), operation(ports=[str(HTTP)])]
    admin = operation(ports=[str(HTTP)], paths=["/admin"])
    lab.enforce(policy("ALLOW", *rules), policy("DENY", admin))
    marker = policy("DENY", operation(ports=["1"]), name="marker")
    restart_istiod(lab, policy("ALLOW", *rules), policy("DENY", admin, batch | on_feed), marker)
    held.assert_only_these_end("batch")


def test_a_gateway_ends_a_revoked_callers_connection(world, held):
    istiod, mutual, plain = world.istiod(), free_port(), free_port()
    feed = world.keep(Feed("127.0.0.1", 0))
    istiod.apply(
        gateway(server(mutual, "TLS", "*", mode="ISTIO_MUTUAL"), server(plain, "TCP", "*")),
        bound("feed", "*", tcp=[to("feed")]),
        manifests.service("feed", 81, "TCP", location="MESH_EXTERNAL"),
        manifests.workload("feed", feed.server_address[1], serviceAccount=""),
    )
    agent = gateway_agent(world, istiod.start().ready())
    agent.proxy_config["drainDuration"] = "1s"
    agent.start().ready()
    key, context = pki.new_key(), ssl.create_default_context(cadata=istiod.root_pem.decode())
    context.check_hostname = False
    load_key_pair(context, pki.pem_of(*sign(istiod, csr=pki.csr_for(key))), pki.key_pem(key))
    for name, port in (("web", mutual), ("outsider", plain)):
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
        connection = context.wrap_socket(connection) if port == mutual else connection
        assert connection.recv(1) == b"."
        held.add(name, connection)

    revoke(istiod, "web")

    held.assert_only_these_end("web")
    agent.stop()
    assert "sds-grpc closed" not in agent.log
