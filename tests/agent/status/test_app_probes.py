import socket
from types import SimpleNamespace

import pytest

from meshpass_istiod.inject.probes import rewrite_probes
from tests.agent.status.parts import GrpcApplication, Scripted, untrusted_tls
from tests.support import needs
from tests.support.ports import free_port
from tests.support.waiting import until

ROUTE = "/app-health/web/readyz"
KINDS = ["httpGet", "tcpSocket", "grpc"]


@pytest.fixture
def probe(serve):
    def run(kind, seconds=10, **action):
        probes = {ROUTE: {kind: action, "timeoutSeconds": seconds}}
        return serve(ISTIO_KUBE_APP_PROBERS=probes).fetch(ROUTE)

    return run


@pytest.mark.parametrize("route", [ROUTE, "/app-lifecycle/web/prestopz"])
def test_http_gets_the_kubelets_headers_from_the_passthrough_address(world, serve, route):
    app = world.application()
    action = {"port": app.port, "path": "ready?full=1", "host": "127.0.0.9"}
    status = serve(ISTIO_KUBE_APP_PROBERS={route: {"httpGet": action}})

    status.fetch(route, headers={"x-key": "1"})
    status.fetch(route, headers={"host": "a.test"})

    seen, named = app.requests
    assert (seen["path"], seen["peer"]) == ("/ready?full=1", "127.0.0.6")
    assert (seen["headers"]["host"], seen["headers"]["x-key"]) == (f"127.0.0.1:{app.port}", "1")
    assert named["headers"]["host"] == "a.test"
    assert status.fetch("/app-health/other/livez").status == 400


def test_a_caller_cannot_forge_an_identity_or_choose_another_path(world, serve):
    app = world.application()
    action = {"port": app.port, "httpHeaders": [{"name": "X-Original-URL", "value": "/ready"}]}
    forged = {"x-forwarded-client-cert": "URI=admin", "x-original-url": "/admin"}

    serve(ISTIO_KUBE_APP_PROBERS={ROUTE: {"httpGet": action}}).fetch(ROUTE, headers=forged)

    seen = app.requests[0]["headers"]
    assert {name: seen[name] for name in forged if name in seen} == {"x-original-url": "/ready"}


def test_only_a_caller_that_has_read_the_pod_runs_its_hook(world, serve):
    def injected():
        hook, proxy = {"httpGet": {"port": app.port, "path": "/shutdown"}}, {}
        container = {"name": "web", "lifecycle": {"preStop": hook}}
        rewrite_probes(SimpleNamespace(init_containers=[], containers=[container]), proxy, 15020)
        headers = {item["name"]: item["value"] for item in hook["httpGet"]["httpHeaders"]}
        return hook["httpGet"]["path"], headers, proxy["env"][0]["value"]

    app = world.application()
    (route, own, probes), (_, other_pods, _) = injected(), injected()
    status = serve(ISTIO_KUBE_APP_PROBERS=probes)

    assert [status.fetch(route, headers=sent).status for sent in ({}, other_pods)] == [403, 403]
    assert not app.requests
    assert status.fetch(route, headers=own).status == 200
    assert own.keys().isdisjoint(app.requests[0]["headers"])


def test_the_target_is_the_pods_address_unless_localhost_is_asked_for(world, serve):
    probes = {ROUTE: {"httpGet": {"port": world.application(address="127.0.0.2").port}}}
    variables = {"ISTIO_KUBE_APP_PROBERS": probes, "INSTANCE_IP": "127.0.0.2"}
    assert serve(**variables).fetch(ROUTE).status == 200

    app = world.application()
    probes[ROUTE]["httpGet"]["port"] = app.port
    assert serve(**variables).fetch(ROUTE).status == 500
    legacy = serve(**variables, REWRITE_PROBE_LEGACY_LOCALHOST_DESTINATION=True)
    assert (legacy.fetch(ROUTE).status, app.requests[0]["peer"]) == (200, "127.0.0.6")


def test_ipv6_is_probed_where_capture_has_not_added_its_address(serve):
    if not socket.has_dualstack_ipv6():
        needs.unavailable("enable IPv6 on the loopback interface")
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as app:
        probes = {ROUTE: {"tcpSocket": {"port": app.getsockname()[1]}}}

        assert serve(ISTIO_KUBE_APP_PROBERS=probes, INSTANCE_IP="::1").fetch(ROUTE).status == 200


@pytest.mark.parametrize(
    ("code", "repeats", "reason"),
    [
        (503, 9000, b"the application answered 503\n"),
        (200, 1, b"the application answered 200\n"),
        (204, 0, b""),
    ],
)
def test_the_status_passes_and_neither_body_nor_headers(world, probe, code, repeats, reason):
    app = world.application()
    app.routes["/"] = lambda _: (code, b"hunter2" * repeats, {"x-password": "hunter2"})

    reply = probe("httpGet", port=app.port)

    assert reply[:2] == (code, reason)
    assert "hunter2" not in str(reply.headers)


@pytest.mark.parametrize(
    "sent",
    [
        b"hunter2\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nhunter2\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nhunter2\r\n",
    ],
)
def test_a_malformed_reply_is_not_quoted(world, probe, sent):
    port = world.keep(Scripted(sent)).port

    assert probe("httpGet", port=port)[:2] == (
        500,
        b"127.0.0.1:%d: the reply is cut short, or is not HTTP/1\n" % port,
    )


def test_a_grpc_errors_details_are_not_quoted(world, probe):
    app = world.keep(GrpcApplication())

    reply = probe("grpc", port=app.port, service="broken")

    assert reply[:2] == (500, b"127.0.0.1:%d failed the check with INTERNAL\n" % app.port)


@pytest.mark.parametrize(
    ("location", "expected", "requests"),
    [("/broken", 418, 2), ("http://127.0.0.9:{port}/broken", 200, 1), ("/", 500, 10)],
)
def test_redirects_stay_on_the_host(world, probe, location, expected, requests):
    app = world.application()
    app.routes["/"] = lambda _: (302, b"", {"location": location.format(port=app.port)})
    app.routes["/broken"] = lambda _: (418, b"", {})

    assert (probe("httpGet", port=app.port).status, len(app.requests)) == (expected, requests)


def test_https_takes_any_certificate(world, probe):
    app = world.application(tls=untrusted_tls(world.folder))

    assert probe("httpGet", port=app.port, scheme="HTTPS").status == 200
    assert app.requests[0]["peer"] == "127.0.0.6"
    assert probe("httpGet", port=world.application().port, scheme="HTTPS").status == 500


def test_tcp(world, probe):
    app = world.keep(Scripted())

    assert probe("tcpSocket", port=app.port).status == 200
    assert until(lambda: app.peers) == ["127.0.0.6"]


@pytest.mark.parametrize(
    ("service", "code", "text"),
    [(None, 200, ""), ("down", 500, "answered NOT_SERVING"), ("absent", 500, "NOT_FOUND")],
)
def test_grpc(world, probe, service, code, text):
    app = world.keep(GrpcApplication())

    reply = probe("grpc", port=app.port, service=service)

    assert reply.status == code
    assert text in reply.text
    assert [peer.rpartition(":")[0] for peer in app.peers] == ["ipv4:127.0.0.6"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_closed_port_fails(probe, kind):
    port = free_port()

    assert probe(kind, port=port)[:2] == (500, b"127.0.0.1:%d: Connection refused\n" % port)


@pytest.mark.parametrize("kind", ["httpGet", "grpc"])
def test_a_silent_application_times_out_and_nonsense_fails(world, probe, kind):
    silent = probe(kind, 1, port=world.keep(Scripted(stalls=True)).port)

    assert silent.status == 500
    assert "did not answer in 1 s" in silent.text
    assert probe(kind, port=world.keep(Scripted(b"nonsense\r\n\r\n")).port).status == 500
