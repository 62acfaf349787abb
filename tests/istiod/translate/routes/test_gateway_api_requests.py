"""The same HTTPRoutes and GRPCRoutes at real Envoys: sidecars in both modes, and a gateway."""

import json
import threading
from collections import Counter

import grpc
import pytest

from tests.istiod.translate.gateway_api import gateways
from tests.istiod.translate.gateways.edge import gateway_agent
from tests.istiod.translate.routes.gateway_api import (
    backend,
    filtering,
    headers,
    parent,
    path,
    route,
    rule,
    service,
)
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.web import fetch

FRONT = "front.shop.svc.cluster.local"
CALLS = "calls.shop.svc.cluster.local"
HOSTNAME = {"group": "networking.istio.io", "kind": "Hostname"}
MODES = {"whole": "false", "on-demand": "true"}


def replacing_prefix(new):
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": new}


def replacing_all(new):
    return {"type": "ReplaceFullPath", "replaceFullPath": new}


def rewrite(prefix, **settings):
    return rule(prefix, "v1", filters=[filtering("URLRewrite", **settings)])


def redirect(prefix, **settings):
    return rule(prefix, filters=[filtering("RequestRedirect", **settings)])


def mirror(name, **fields):
    return filtering("RequestMirror", backendRef=backend(name), **fields)


def marking(name):
    return backend(name, filters=[filtering("RequestHeaderModifier", set=headers(x_for=name))])


# The older route has the wider matches, so that the order of writing would choose wrongly.
OLDER = [
    rule("/order", "v1"),
    rule(path("/order/method", headers=headers(a="1", b="2")), "v1"),
    rule(path("/order/headers", queryParams=headers(a="1", b="2")), "v1"),
    rule("/order/exact", "v1"),
    rule("/order/tie", "v1"),
    rule("/order/tie", "v2"),
]
NEWER = [
    rule("/order/longer/", "v2"),
    rule(path("/order/exact", "Exact"), "v2"),
    rule(path("/order/method", method="POST"), "v2"),
    rule(path("/order/headers", headers=[*headers(A="1"), *headers(a="ignored")]), "v2"),
    rule(path("/order", queryParams=headers(q="1")), "v2"),
    rule("/order/tie", "v2"),
    rule(path("/regex/[0-9]+", "RegularExpression"), "v2"),
]
FILTERS = [
    rewrite("/swap", path=replacing_prefix("/new/")),
    rewrite("/strip.", path=replacing_prefix("")),
    rewrite("/full", path=replacing_all("/one"), hostname="inner.example"),
    redirect("/same", hostname="b.example"),
    redirect("/secure", scheme="https", hostname="b.example", statusCode=308),
    redirect("/upgrade", scheme="https"),
    redirect("/moved", path=replacing_prefix("/"), port=81, statusCode=301),
    redirect("/gone", path=replacing_all("/home"), hostname="b.example", port=80),
    rule(
        "/headers",
        "v1",
        filters=[
            filtering(
                "RequestHeaderModifier",
                set=headers(x_set="100% %HOSTNAME%"),
                add=headers(x_add="b"),
                remove=["x-secret"],
            ),
            filtering("ResponseHeaderModifier", set=headers(x_reply="1")),
        ],
    ),
    rule("/by-host", backend("v2.shop.svc.cluster.local", **HOSTNAME)),
    rule("/split", marking("v1"), marking("v2"), backend("copy", weight=0)),
    rule("/mirrored", "v1", filters=[mirror("missing"), mirror("copy"), mirror("v2", percent=0)]),
    rule("/stuck/request", "v1", timeouts={"request": "50ms"}),
    rule("/stuck/backend", "v1", timeouts={"request": "0s", "backendRequest": "50ms"}),
    rule(
        "/cors",
        "v1",
        filters=[filtering("CORS", allowOrigins=["https://*.a.example:443"], allowMethods=["*"])],
    ),
]
FAULTY = [
    rule("/faulty", "v1"),
    rule("/faulty/missing", "missing"),
    rule("/faulty/port", backend("v1", port=81)),
    rule("/faulty/kind", backend("v1", kind="Bucket")),
    rule("/faulty/squatted", "squatted"),
    rule("/faulty/none"),
    rule("/faulty/guarded", "v1", filters=[filtering("ExtensionRef", kind="Login", name="a")]),
    rule("/faulty/value", "v1", filters=[filtering("RequestHeaderModifier", remove=["a b"])]),
    rule("/faulty/half-missing", "v1", "missing"),
    rule("/faulty/half-invalid", "v1", backend("v2", kind="Bucket")),
    rule("/faulty/idle", "idle"),
    rule(path("/faulty/(", "RegularExpression"), "v2"),
]
GRPC = [
    rule({"method": {"service": "a.Shop"}}, "missing"),
    rule({"method": {"service": "a.Shop", "method": "Half"}}, backend("v1", kind="Bucket")),
]


class Mesh:
    def __init__(self, world):
        self.v1, self.v2, self.copy = map(world.application, ("v1", "v2", "copy"))
        released = threading.Event()
        world.cleanup.callback(released.set)
        for name in ("/stuck/request", "/stuck/backend"):
            self.v1.routes[name] = lambda _: (released.wait() and 200, b"", {})
        self.ports = {name: free_port() for name in (*MODES, "gateway")}
        edge = [{"name": "edge"}]
        front, calls = [parent("front"), *edge], [parent("calls"), *edge]
        foreign = rule("/granted", backend("lent", namespace="other"))
        kept = rule("/kept", backend("kept", namespace="other"))
        self.istiod = world.istiod()
        self.istiod.apply(
            *(service(x, *self.ports.values(), at=self.v1.port) for x in ("front", "calls")),
            *(service(x, at=getattr(self, x).port) for x in ("v1", "v2", "copy")),
            service("idle"),
            service("squatter", namespace="other", at=self.v2.port)
            | {"spec": service("squatted", at=self.v2.port)["spec"]},
            *(service(x, namespace="other", at=self.v2.port) for x in ("lent", "kept")),
            *(
                manifests.sidecar(x, egress=[manifests.egress(self.ports[x]) | {"hosts": ["*/*"]}])
                for x in MODES
            ),
            gateways.gateway(gateways.listener("http", self.ports["gateway"])),
            gateways.grant("other", "HTTPRoute", "Service", name="lent"),
            route("foreign", front, foreign, kept),
            route("any-call", edge, rule({"headers": headers(lane="a")}), kind="GRPCRoute"),
            route("z-older", front, *OLDER, year=2019),
            route("newer", front, *NEWER),
            route("filters", front, *FILTERS),
            route("faulty", front, *FAULTY),
            route("mistyped", front, rule("/faulty/mistyped", "v1", filter=[])),
            route("calls", calls, *GRPC, kind="GRPCRoute"),
        )
        self.istiod.start().ready()
        self.agents = [
            world.agent(
                self.istiod,
                envoy=True,
                INSTANCE_IP=f"127.0.0.{index}",
                ISTIO_METAJSON_LABELS=f'{{"app": "{name}"}}',
                MESHPASS_ON_DEMAND=mode,
            ).start()
            for index, (name, mode) in enumerate(MODES.items(), 2)
        ]
        labels = json.dumps(gateways.OWN_PODS)
        self.agents.append(
            gateway_agent(
                world, self.istiod, INSTANCE_IP="127.0.0.4", ISTIO_METAJSON_LABELS=labels
            ).start()
        )
        for agent in self.agents:
            agent.ready()


@pytest.fixture(scope="module")
def routed(shared_world):
    return Mesh(shared_world)


@pytest.fixture(params=[*MODES, "gateway"])
def port(request, routed):
    return routed.ports[request.param]


@pytest.fixture
def call(port):
    def call(target, method="GET", **given):
        named = {name.replace("_", "-"): value for name, value in given.items()}
        return fetch(port, target, method=method, headers={"host": f"{FRONT}:{port}", **named})

    until(lambda: call("/order").status == 200, "a request to pass")
    return call


def test_the_most_specific_match_of_any_route_wins(call):
    def chosen(*request, **given):
        return call(*request, **given).json["name"]

    assert [chosen(x) for x in ("/order/longer", "/order/longer/a")] == ["v2", "v2"]
    assert chosen("/order/longerer") == "v1"
    assert [chosen(x) for x in ("/order/exact", "/order/exact/")] == ["v2", "v1"]
    assert [chosen("/order/method", x, a="1", b="2") for x in ("POST", "GET")] == ["v2", "v1"]
    assert [chosen("/order/headers?a=1&b=2", a=x) for x in "10"] == ["v2", "v1"]
    assert [chosen(f"/order?q={x}") for x in "10"] == ["v2", "v1"]
    assert chosen("/order/tie") == "v1"
    assert chosen("/regex/12") == chosen("/by-host") == "v2"
    assert [call(x).status for x in ("/orders", "/regex/a", "/")] == [404] * 3


def test_paths_and_hosts_are_rewritten(call):
    expected = {
        "/swap": "/new",
        "/swap/": "/new/",
        "/swap/a?b=1": "/new/a?b=1",
        "/strip.": "/",
        "/strip./a/b": "/a/b",
        "/full/a?b=1": "/one?b=1",
    }

    assert {given: call(given).json["path"] for given in expected} == expected
    assert call("/full").json["headers"]["host"] == "inner.example"


def test_a_redirect_gets_its_port_from_its_scheme_or_else_from_the_listener(call, port):
    expected = {
        "/same?a=1": (302, f"http://b.example:{port}/same?a=1"),
        "/secure": (308, "https://b.example/secure"),
        "/upgrade": (302, f"https://{FRONT}:443/upgrade"),
        "/moved/a?b=1": (301, f"http://{FRONT}:81/a?b=1"),
        "/gone/a?b=1": (302, "http://b.example/home?b=1"),
    }
    replies = {given: call(given) for given in expected}

    assert {x: (y.status, y.headers["location"]) for x, y in replies.items()} == expected


def test_headers_are_changed_and_their_values_stay_text(call):
    reply = call("/headers", x_set="old", x_secret="1")
    seen = reply.json["headers"]

    assert (seen["x-set"], seen["x-add"], reply.headers["x-reply"]) == ("100% %HOSTNAME%", "b", "1")
    assert "x-secret" not in seen


def test_backends_share_requests_and_have_their_own_filters(call):
    replies = [call("/split").json for _ in range(40)]

    assert {(x["name"], x["headers"]["x-for"]) for x in replies} == {("v1", "v1"), ("v2", "v2")}


def test_a_mirror_gets_a_copy_though_another_is_missing(call, routed, port):
    target = f"/mirrored/{port}"

    assert call(target).json["name"] == "v1"

    until(lambda: any(x["path"] == target for x in routed.copy.requests), "the copy")
    assert not any(x["path"] == target for x in routed.v2.requests)


def test_either_timeout_ends_a_request(call):
    assert [call(f"/stuck/{x}").status for x in ("request", "backend")] == [504, 504]


def test_only_an_allowed_origin_passes_a_preflight(call, routed):
    def preflight(origin):
        return call("/cors", "OPTIONS", origin=origin, access_control_request_method="PUT").headers

    allowed = preflight("https://x.y.a.example")

    assert allowed["access-control-allow-origin"] == "https://x.y.a.example"
    assert allowed["access-control-allow-methods"] == "PUT"
    assert allowed["access-control-max-age"] == "5"
    for origin in ("https://a.example", "https://x.a.example.evil", "http://x.a.example"):
        assert "access-control-allow-origin" not in preflight(origin)
    assert not any(item["method"] == "OPTIONS" for item in routed.v1.requests)


def test_a_faulty_rule_answers_500_and_harms_no_other(call, routed):
    faults = ("missing", "port", "kind", "squatted", "none", "guarded", "value", "mistyped")

    assert {x: call(f"/faulty/{x}").status for x in faults} == dict.fromkeys(faults, 500)
    for name in ("half-missing", "half-invalid"):
        assert Counter(call(f"/faulty/{name}").status for _ in range(40)).keys() == {200, 500}
    assert call("/faulty/idle").status == 503
    assert call("/faulty/other").json["name"] == "v1"
    assert "rejected" not in routed.istiod.log


def test_only_a_gateway_needs_a_grant_for_another_namespaces_backend(call, routed, port):
    without_grant = 500 if port == routed.ports["gateway"] else 200

    assert (call("/granted").status, call("/kept").status) == (200, without_grant)


def test_a_grpc_route_takes_no_other_request(call):
    assert call("/order", lane="a").status == 200


def test_a_grpc_call_gets_the_status_that_the_api_gives(call, port):
    options = [("grpc.default_authority", CALLS), ("grpc.enable_http_proxy", 0)]
    codes = []
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        for method in ("/a.Shop/Buy", "/a.Shop/Half", "/a.Shopping/Buy"):
            with pytest.raises(grpc.RpcError) as raised:
                channel.unary_unary(method)(b"", timeout=15)
            codes.append(raised.value.code().name)

    assert codes == ["UNAVAILABLE", "UNAVAILABLE", "UNIMPLEMENTED"]
