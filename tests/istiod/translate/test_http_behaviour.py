"""HTTP versions and what proxies do to requests, through one real gateway and one sidecar."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx2
import pytest

from tests.istiod.translate.authz.issuers import FORGER, LOGIN
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.outbound.rules import endpoint, entry
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch

MESSAGE = b"\0\0\0\0\2hi"  # in gRPC's framing
MESH = {
    "defaultHttpRetryPolicy": {"attempts": 3, "retryOn": "418"},
    "tcpKeepalive": {"time": "10s"},
}
OF_THE_SIDECAR = {
    "proxyMetadata": {"ISTIO_META_HTTP10": "1", "ISTIO_META_IDLE_TIMEOUT": "1s"},
    "proxyHeaders": {
        "preserveHttp1HeaderCase": True,
        "server": {"value": "shop"},
        **{name: {"disabled": True} for name in ("requestId", "attemptCount", "envoyDebugHeaders")},
        **{name: {"enabled": True} for name in ("xForwardedHost", "xForwardedPort")},
    },
}
WITH_VARIABLES = {"request": {"set": {"x-page": "%QUERY_PARAM(page)%", "x-user": "%NOBODY%"}}}


def claiming(path, field="headers", **match):
    return {"match": [{field: {f"@request.auth.claims{path}": match}}]}


BY_CLAIMS = [
    edge.saying("group", **claiming(".groups", exact="admins")),
    edge.saying("nested", **claiming(".org.Unit", prefix="r")),
    edge.saying("dotted", **claiming("[id.example/role][name]", regex="a+")),
    edge.saying("any", **claiming(".trial")),
    edge.saying("not bob", **claiming(".sub", "withoutHeaders", exact="bob")),
    edge.saying("rest"),
]


class Lab:
    """The sidecar serves `api`, and calls the services on its `egress` port."""

    def __init__(self, world):
        self.istiod, self.application = world.istiod(), world.application()
        self.edge, self.egress, self.ingress = (free_port() for _ in range(3))
        self.grpc_calls = []
        app, echo = endpoint(self.application.port), self._grpc_server(world)
        denial = {"action": "DENY", "rules": [{"to": [{"operation": {"paths": ["/Echo/Shut"]}}]}]}
        self.istiod.apply(
            entry("unnamed", app, protocol=""),
            entry("plain", app, port=self.egress),
            edge.bound(
                "moved",
                "plain.mesh",
                gateways=["mesh"],
                http=[to("plain", rewrite={"authority": "new"})],
            ),
            entry("web", endpoint(echo), port=self.egress, protocol="GRPC-WEB"),
            manifests.workload("api", self.ingress),
            manifests.sidecar(
                "api",
                ingress=[manifests.ingress(self.ingress, echo, "GRPC-WEB")],
                egress=[manifests.egress(self.egress, "")],
            ),
            manifests.manifest("AuthorizationPolicy", "shut", **denial),
            edge.gateway(
                edge.server(
                    self.edge, "HTTP", "unnamed.example", "plain.example", "claims.example"
                ),
                edge.server(self.edge, "GRPC-WEB", "web.example", "rpc.example"),
            ),
            manifests.manifest("RequestAuthentication", "login", jwtRules=[LOGIN.rule()]),
            edge.bound("claims", "claims.example", http=BY_CLAIMS),
            edge.bound("rpc", "rpc.example", http=[to("web", **claiming(".sub", exact="ann"))]),
            *(edge.bound(x, f"{x}.example", http=[to(x)]) for x in ("unnamed", "web")),
            edge.bound("plain", "plain.example", http=[to("plain", headers=WITH_VARIABLES)]),
        )
        save(self.istiod.folder / "etc/istio/config/mesh", json.dumps(MESH))
        self.istiod.start().ready()
        self.gateway = edge.gateway_agent(world, self.istiod).start()
        self.sidecar = world.agent(self.istiod, account="api", envoy=True)
        self.sidecar.proxy_config |= OF_THE_SIDECAR
        self.sidecar.start()
        self.gateway.ready().until(lambda: self.at_edge("unnamed").status == 200)
        self.sidecar.ready().until(lambda: self.from_app("plain").status == 200)

    def _grpc_server(self, world):
        def echo(request, _):
            self.grpc_calls.append(request)
            return request

        methods = dict.fromkeys(("Open", "Shut"), grpc.unary_unary_rpc_method_handler(echo))
        handler = grpc.method_handlers_generic_handler("Echo", methods)
        server = grpc.server(ThreadPoolExecutor(1), [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        world.cleanup.callback(lambda: server.stop(None).wait())
        return port

    def at_edge(self, name, path="/", **headers):
        return fetch(self.edge, path, headers={"host": f"{name}.example", **headers})

    def from_app(self, name, path="/", **headers):
        return fetch(self.egress, path, headers={"host": f"{name}.mesh", **headers})


def to(name, **fields):
    return {"route": [{"destination": {"host": f"{name}.mesh"}}], **fields}


def grpc_web(port, host, method="Open", kind="application/grpc-web+proto", body=MESSAGE, **more):
    headers = {"host": host, "content-type": kind, "accept": kind, **more}
    url = f"http://127.0.0.1:{port}/Echo/{method}"
    return httpx2.post(url, content=body, headers=headers, trust_env=False, timeout=15)


@pytest.fixture(scope="module")
def lab(shared_world):
    return Lab(shared_world)


def test_an_http2_caller_reaches_an_http1_server_whose_port_has_no_protocol(lab):
    with httpx2.Client(http1=False, http2=True, trust_env=False, timeout=15) as client:
        reply = client.get(f"http://127.0.0.1:{lab.edge}/", headers={"host": "unnamed.example"})

    assert (reply.http_version, reply.status_code) == ("HTTP/2", 200)


@pytest.mark.parametrize(
    ("port", "host"), [("edge", "web.example"), ("egress", "web.mesh"), ("ingress", "api")]
)
def test_grpc_web_is_translated(lab, port, host):
    reply = grpc_web(getattr(lab, port), host)
    as_text = {"kind": "application/grpc-web-text", "body": base64.b64encode(MESSAGE)}

    assert reply.content.startswith(MESSAGE)
    assert b"grpc-status:0" in reply.content
    assert grpc_web(getattr(lab, port), host, **as_text).content.startswith(as_text["body"])


@pytest.mark.parametrize(("port", "host"), [("edge", "plain.example"), ("egress", "plain.mesh")])
def test_another_service_on_that_port_gets_grpc_web_as_it_was_sent(lab, port, host):
    seen = grpc_web(getattr(lab, port), host).json()["headers"]

    assert seen["content-type"] == "application/grpc-web+proto"


@pytest.mark.parametrize(("port", "host"), [("edge", "web.example"), ("ingress", "api")])
def test_a_policy_holds_for_grpc_web(lab, port, host):
    lab.grpc_calls.clear()

    assert grpc_web(getattr(lab, port), host, "Shut").status_code == 403
    assert lab.grpc_calls == []


def test_an_unknown_variable_costs_only_its_header_which_no_caller_can_then_supply(lab):
    seen = lab.at_edge("plain", "/?page=7", **{"x-user": "admin"}).json["headers"]

    assert (seen["x-page"], seen.get("x-user")) == ("7", None)
    lab.istiod.wait_for_log("set.x-user: NOBODY is no supported variable.*is removed")


@pytest.mark.parametrize(
    ("claims", "route"),
    [
        ({"groups": "admins"}, "group"),
        ({"groups": ["staff", "admins"]}, "group"),
        ({"org": {"Unit": "r7"}}, "nested"),
        ({"id.example/role": {"name": "aa"}}, "dotted"),
        ({"trial": ["a"]}, "any"),
        ({"groups": ["staff"]}, "not bob"),
        ({"sub": "bob"}, "rest"),
    ],
)
def test_a_gateway_routes_by_claims(lab, claims, route):
    assert lab.at_edge("claims", **LOGIN.bearer(**claims)).text == route


def test_only_a_verified_token_has_claims(lab):
    assert lab.at_edge("claims").text == "not bob"
    assert lab.at_edge("claims", **FORGER.bearer(groups="admins")).status == 401


def test_grpc_web_is_translated_on_a_route_that_only_a_claim_selects(lab):
    assert grpc_web(lab.edge, "rpc.example", **LOGIN.bearer()).content.startswith(MESSAGE)
    assert grpc_web(lab.edge, "rpc.example").status_code == 404


def all_that_answers(port, request):
    """Reads until the proxy closes the connection."""
    with socket.create_connection(("127.0.0.1", port), 15) as link:
        link.sendall(request.encode())
        return link.makefile("rb").read().decode()


def test_http10_is_served_only_by_the_proxy_that_asks_for_it(lab):
    request = "GET / HTTP/1.0\r\nHost: plain.{}\r\n\r\n"

    assert all_that_answers(lab.egress, request.format("mesh")).startswith("HTTP/1.0 200")
    assert all_that_answers(lab.edge, request.format("example")).startswith("HTTP/1.1 426")


def test_an_idle_connection_is_closed_and_headers_keep_their_case(lab):
    lab.application.routes["/case"] = lambda _: (200, b"", {"X-oDD": "1"})

    answer = all_that_answers(lab.egress, "GET /case HTTP/1.1\r\nHost: plain.mesh\r\n\r\n")

    assert "\r\nX-oDD: 1\r\n" in answer


def test_proxy_headers_change_only_the_proxy_that_has_them(lab):
    own, usual = lab.from_app("plain"), lab.at_edge("plain")
    optional = {"x-request-id", "x-envoy-attempt-count", "x-forwarded-host", "x-forwarded-port"}

    assert {name: own.json["headers"][name] for name in optional & own.json["headers"].keys()} == {
        "x-forwarded-host": "plain.mesh",
        "x-forwarded-port": str(lab.egress),
    }
    assert optional & usual.json["headers"].keys() == {"x-request-id", "x-envoy-attempt-count"}
    assert (own.headers["server"], usual.headers["server"]) == ("shop", "istio-envoy")
    assert "x-envoy-upstream-service-time" in usual.headers.keys() - own.headers.keys()


def test_the_meshs_retry_policy_applies_to_a_route_with_none(lab):
    lab.application.routes["/busy"] = lambda _: (418, b"", {})

    assert lab.at_edge("plain", "/busy").status == 418
    assert [item["path"] for item in lab.application.requests].count("/busy") == 4
