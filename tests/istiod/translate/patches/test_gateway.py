"""Through a real Envoy: a gateway's patches, and the last good version for its next pod."""

import http.client
import socket
from contextlib import closing, suppress

import pytest

from tests.istiod.translate.gateways import edge
from tests.support import manifests
from tests.support.extensions import answering, envoy_filter, lua, patch, typed
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.web import Application, fetch

pytestmark = pytest.mark.system

PROXY_HEADER = {"name": "header", "typed_config": typed("listener.proxy_protocol.v3.ProxyProtocol")}
ECHO = (
    "local from = h:streamInfo():downstreamRemoteAddress()"
    ' if h:headers():get(":path") == "/who" then h:respond({[":status"] = "200"}, from) end'
)


def ask(port, path):
    request = f"GET {path} HTTP/1.1\r\nhost: a.example\r\nconnection: close\r\n"
    request += "x-to: outbound|80||api.shop.mesh\r\n\r\n"
    try:
        with socket.create_connection(("127.0.0.1", port), 10) as link:
            link.sendall(f"PROXY TCP4 192.0.2.7 127.0.0.1 7 {port}\r\n{request}".encode())
            return link.makefile("rb").read()
    except ConnectionError:
        return b""


def test_a_new_pod_gets_the_last_version_that_its_peers_accepted(world):
    port, istiod = free_port(), world.istiod()
    api = world.keep(Application("api", "127.0.0.1", free_port()))
    by_header = {"match": {"prefix": "/any"}, "route": {"cluster_header": "x-to"}}
    mesh = (
        edge.gateway(edge.server(port, "HTTP", "a.example")),
        edge.bound("a", "a.example", http=[edge.saying("hello")]),
        manifests.service(
            "api",
            80,
            location="MESH_EXTERNAL",
            workloadSelector=None,
            endpoints=[{"address": "127.0.0.1", "ports": {"main": api.port}}],
        ),
        envoy_filter(
            patch(PROXY_HEADER, "LISTENER_FILTER"), patch(by_header, "HTTP_ROUTE"), name="z"
        ),
    )
    istiod.apply(*mesh, envoy_filter(patch(lua("echo", ECHO), context="GATEWAY")))
    istiod.start().ready()
    first = edge.gateway_agent(world, istiod).start()
    until(lambda: ask(port, "/who").endswith(b"192.0.2.7:7"))
    assert ask(port, "/any").startswith(b"HTTP/1.1 200")
    assert b"hello" not in ask(port, "/any")

    istiod.apply(*mesh, envoy_filter(patch(lua("echo", "not Lua"), context="GATEWAY")))
    istiod.wait_for_log("shop/gate: Envoy rejects it.*last good version")
    first.stop()
    edge.gateway_agent(world, istiod).start()

    until(lambda: ask(port, "/who").endswith(b"192.0.2.7:7"))
    assert "shop/z" not in istiod.log


def test_a_rejected_route_guard_is_not_lifted_for_an_open_connection(world):
    port, istiod = free_port(), world.istiod()
    mesh = (
        edge.gateway(edge.server(port, "HTTP", "a.example")),
        edge.bound("a", "a.example", http=[edge.saying("secret")]),
    )
    refusal = {"match": {"prefix": "/"}, "direct_response": {"status": 401}}
    rejected = refusal | {"request_headers_to_remove": [":path"]}
    istiod.apply(*mesh, envoy_filter(patch(refusal, "HTTP_ROUTE")))
    istiod.start().ready()
    agent = edge.gateway_agent(world, istiod).start().ready()

    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as link:

        def status():
            link.request("GET", "/", headers={"host": "a.example"})
            (reply := link.getresponse()).read()
            return reply.status

        assert status() == 401
        istiod.stop()  # with it goes the last good version
        istiod.apply(*mesh, envoy_filter(patch(rejected, "HTTP_ROUTE")))
        istiod.start()
        until(lambda: (dump := agent.admin("/config_dump").text) and '"status": 401' not in dump)

        assert status() == 403


def test_a_guard_that_fits_only_some_routes_denies_and_another_fault_does_not(world):
    first, second, istiod = free_port(), free_port(), world.istiod()
    taken = world.keep(Application("other", "127.0.0.1", free_port())).port
    servers = ((first, "a.example"), (second, "b.example"), (taken, "a.example"))
    mesh = (
        edge.gateway(*(edge.server(port, "HTTP", host) for port, host in servers)),
        *(edge.bound(x, f"{x}.example", http=[edge.saying("secret")]) for x in "ab"),
    )
    # Only the second port's routes have this domain already, and Envoy refuses it twice.
    refusal = {"match": {"prefix": "/"}, "direct_response": {"status": 401}}
    host = {"name": "closed", "domains": ["b.example"], "routes": [refusal]}
    teapot = envoy_filter(patch(answering(418), context="GATEWAY"), name="teapot")

    def status(port):
        with suppress(OSError, http.client.HTTPException):
            return fetch(port, headers={"host": "b.example"}).status

    istiod.apply(*mesh, teapot)
    istiod.start().ready()
    edge.gateway_agent(world, istiod).start()
    istiod.wait_for_log(f"rejects the Listener 127.0.0.1_{taken}")
    until(lambda: status(second) == 418)
    istiod.apply(*mesh)
    until(lambda: status(second) == 200)

    istiod.apply(*mesh, envoy_filter(patch(host, "VIRTUAL_HOST", "ADD")))

    istiod.wait_for_log("shop/gate: Envoy rejects it.*are denied")
    until(lambda: status(second) == 403)
    assert "shop/teapot" not in istiod.log


def test_a_new_guard_denies_while_routes_that_are_rejected_anyway_lack_it(world):
    first, second, istiod = free_port(), free_port(), world.istiod()
    refusal = {"match": {"prefix": "/"}, "direct_response": {"status": 401}}
    host = {
        "name": "own",
        "domains": ["b.example"],
        "routes": [refusal | {"direct_response": {"status": 200}}],
    }

    def apply(hosts, *guards):
        istiod.apply(
            edge.gateway(
                edge.server(first, "HTTP", *hosts), edge.server(second, "HTTP", "a.example")
            ),
            *(edge.bound(x, f"{x}.example", http=[edge.saying("secret")]) for x in "ab"),
            envoy_filter(patch(host, "VIRTUAL_HOST", "ADD"), name="adding"),
            *guards,
        )

    def until_status(expected, host="a.example"):
        def status(port):
            with suppress(OSError, http.client.HTTPException):
                return fetch(port, headers={"host": host}).status

        until(lambda: status(first) == status(second) == expected)

    apply(["a.example"])
    edge.gateway_agent(world, istiod.start().ready()).start().ready()
    until_status(200, "b.example")
    apply(["a.example", "b.example"])  # Envoy refuses the domain twice
    istiod.wait_for_log(f"rejects the RouteConfiguration http.{first}")

    apply(["a.example", "b.example"], guard := envoy_filter(patch(refusal, "HTTP_ROUTE")))

    istiod.wait_for_log("shop/gate: Envoy rejects http.* for another reason.*are denied")
    until_status(403)
    apply(["a.example"], guard)
    until_status(401)
