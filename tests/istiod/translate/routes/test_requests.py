"""What becomes of requests and connections under the rules of rules.yaml."""

import http.client
import json
import re
import socket
import ssl
import time
from contextlib import closing

import pytest

from tests.support import pki
from tests.support.web import fetch


def seen_at(application, path):
    return [request for request in application.requests if request["path"] == path]


def test_envoy_rejects_nothing(mesh):
    counters = mesh.agent.admin("/stats?filter=update_rejected").text.splitlines()

    assert {line.rpartition(" ")[2] for line in counters} == {"0"}


@pytest.mark.parametrize(
    ("path", "options", "matches"),
    [
        ("/exact?x=1", {}, True),
        ("/exact/more", {}, False),
        ("/EXACT", {}, False),
        ("/prefix/more", {}, True),
        ("/item/12", {}, True),
        ("/item/12/more", {}, False),
        ("/anycase", {}, True),
        ("/", {"method": "DELETE"}, True),
        ("/scheme/http", {}, True),
        ("/scheme/https", {}, False),
        ("/", {"end_user": "jason", "x_tier": "gold"}, True),
        ("/", {"end_user": "jason", "x_tier": "golden"}, False),
        ("/", {"end_user": "jason"}, False),
        ("/", {"x_present": "anything"}, True),
        ("/", {"x_script": "plain"}, True),
        ("/without", {}, True),
        ("/without", {"x_env": "test"}, True),
        ("/without", {"x_env": "production"}, False),
        ("/absent", {}, True),
        ("/absent", {"x_env": "test"}, False),
        ("/star", {}, True),
        ("/star", {"x_env": "test"}, False),
        ("/?beta=1", {}, True),
        ("/?beta=2", {}, False),
        ("/?debug", {}, True),
        ("/labels/web", {}, True),
        ("/labels/other", {}, False),
        ("/namespace/shop", {}, True),
        ("/namespace/other", {}, False),
        ("/gateways/mesh", {}, True),
        ("/gateways/edge", {}, False),
        ("/gateways/labels", {}, True),
        ("/port/this", {}, True),
        ("/port/other", {}, False),
    ],
)
def test_a_request_takes_the_first_route_that_it_matches(mesh, path, options, matches):
    assert mesh.call("matches", path, **options).json["name"] == ("v2" if matches else "v1")


@pytest.mark.parametrize(
    "suffix",
    ["", ":1234", ".shop", ".shop.svc", ".shop.svc.cluster.local", ".SHOP.svc.cluster.local."],
)
def test_a_service_answers_to_each_of_its_names(mesh, suffix):
    assert mesh.call(f"actions{suffix}", "/teapot").status == 418


def test_a_host_that_only_a_rule_names_is_routed(mesh):
    assert mesh.call("only-a-rule.example").json["name"] == "v2"


def test_weights_share_requests_and_each_destination_has_its_headers(mesh):
    def outcome():
        reply = mesh.call("actions", "/weights")
        sent = reply.json["headers"]
        shares = sent.get("x-share"), reply.headers.get("x-share")
        return reply.json["name"], sent["host"], sent["x-route"], *shares

    assert {outcome() for _ in range(50)} == {
        ("v1", "one.example", "both", "one", None),
        ("v2", "actions", "both", None, "two"),
    }


def test_rewrites(mesh):
    seen = mesh.call("actions", "/old/page?a=1").json

    assert (seen["path"], seen["headers"]["host"]) == ("/new/page?a=1", "elsewhere.example")
    assert mesh.call("actions", "/user/ann/7?a=1").json["path"] == "/7/of/ann?a=1"


@pytest.mark.parametrize(
    ("path", "status", "location"),
    [
        ("/moved?a=1", 301, "http://actions/there?a=1"),
        ("/secure", 308, "https://shop.example/secure"),
        ("/same-port", 302, "http://shop.example:{port}/same-port"),
    ],
)
def test_redirects(mesh, path, status, location):
    reply = mesh.call("actions", path)

    assert (reply.status, reply.headers["location"]) == (status, location.format(port=mesh.http))


def test_direct_responses(mesh):
    reply = mesh.call("actions", "/teapot")

    assert (reply.text, reply.headers["content-type"]) == ("100% théière", "text/tea")
    assert mesh.call("actions", "/binary").body == b"\x00\x01\xff"
    assert mesh.call("actions", "/empty")[:2] == (204, b"")
    assert mesh.call("actions", "/large").text == "x" * 10_000


def test_headers_are_changed_both_ways(mesh):
    reply = mesh.call("actions", "/headers", x_set="old", x_secret="1", x_set_by="ann")

    sent = reply.json["headers"]
    assert (sent["x-set"], sent["x-added"], sent["host"]) == ("new", "added", "inner.example")
    assert (sent["x-rate"], sent["x-from"]) == ("5%", "ann@127.0.0.1")
    assert "x-secret" not in sent
    assert reply.headers["x-served"] == "routed"
    assert "x-internal" not in reply.headers


def test_envoy_knows_every_variable_that_validation_lets_through(mesh):
    value = mesh.call("actions", "/variables").headers["x-all"]

    assert "%" not in value
    assert re.search(r" \d{4}/\d\d/\d\dT[\d:.]+\+0000 \d+\.\d{3} 200$", value)


def test_a_timeout_gives_504(mesh):
    assert mesh.call("actions", "/stuck/timeout").status == 504


@pytest.mark.parametrize(
    ("path", "status", "last"), [("/failing/retried", 503, "4"), ("/stuck/per-try", 504, "2")]
)
def test_retries_stop_at_their_number(mesh, path, status, last):
    def attempts():
        return {item["headers"]["x-envoy-attempt-count"] for item in seen_at(mesh.v1, path)}

    assert mesh.call("actions", path).status == status
    mesh.agent.until(lambda: last in attempts())
    assert max(attempts()) == last


def test_a_refused_connection_is_retried_elsewhere_unless_retries_are_off(mesh):
    assert {mesh.call("flaky").status for _ in range(6)} == {200}
    assert {mesh.call("actions", "/unretried").status for _ in range(6)} == {200, 503}


def test_aborts(mesh):
    grpc = mesh.call("actions", "/abort/grpc", "POST", content_type="application/grpc")

    assert grpc.headers["grpc-status"] == "7"
    assert mesh.call("actions", "/abort").status == 555
    assert mesh.call("actions", "/abort/unsaid").status == 200  # no percentage means none


def test_a_delay_holds_the_request(mesh):
    start = time.monotonic()

    assert mesh.call("actions", "/delay").status == 200
    assert time.monotonic() - start > 0.19


@pytest.mark.parametrize("path", ["/mirror", "/mirrors"])
def test_a_mirror_gets_a_copy(mesh, path):
    assert mesh.call("actions", path).json["name"] == "v1"

    [copy] = mesh.agent.until(lambda: seen_at(mesh.v2, path))
    assert copy["headers"]["host"] == "actions"
    assert len(seen_at(mesh.v1, path)) == 1


def test_cors(mesh):
    def preflight(path, origin):
        options = {"origin": origin, "access_control_request_method": "POST"}
        return mesh.call("actions", path, "OPTIONS", **options)

    def granted(reply):
        named = (item for item in reply.headers.items() if item[0].startswith("access-control-"))
        return {name.removeprefix("access-control-"): value for name, value in named}

    assert granted(preflight("/cors", "https://x.b.example")) == {
        "allow-origin": "https://x.b.example",
        "allow-credentials": "true",
        "allow-methods": "GET,POST",
        "allow-headers": "x-token",
        "expose-headers": "x-total",
        "max-age": "86400",
    }
    assert granted(mesh.call("actions", "/cors", origin="https://a.example"))["allow-origin"]
    assert granted(mesh.call("actions", "/cors", origin="https://c.example")) == {}
    assert preflight("/cors", "https://c.example").json["method"] == "OPTIONS"
    assert preflight("/cors/closed", "https://c.example")[:2] == (200, b"")
    assert granted(preflight("/cors/closed", "https://a.example"))["allow-origin"]


@pytest.mark.parametrize("host", ["sticky", "actions"])
def test_a_cookie_keeps_a_client_at_one_endpoint(mesh, host):
    first = mesh.call(host, "/sticky")
    cookie = first.headers["set-cookie"].partition(";")[0]

    names = {mesh.call(host, "/sticky", cookie=cookie).json["name"] for _ in range(12)}

    assert names == {first.json["name"]}


@pytest.mark.parametrize(("path", "status"), [("/no-host", 503), ("/no-subset", 503), ("/", 404)])
def test_a_request_with_nowhere_to_go_fails(mesh, path, status):
    assert mesh.call("actions", path).status == status


@pytest.mark.parametrize("host", ["edge", "hidden"])
def test_a_rule_for_a_gateway_or_for_another_namespace_does_not_apply(mesh, host):
    assert mesh.call(host).json["path"] == "/"


@pytest.mark.parametrize(
    ("host", "rule"),
    [
        ("contested", "z-exported"),
        ("a.wild.mesh", "wide"),
        ("a.deep.wild.mesh", "x-narrow"),
        ("named.wild.mesh", "y-named"),
    ],
)
def test_the_most_specific_rule_wins(mesh, host, rule):
    assert mesh.call(host).text == rule


def test_a_delegate_routes_within_its_root(mesh):
    seen = mesh.call("delegating", "/team/new").json

    assert (seen["name"], seen["headers"]["x-root"]) == ("v2", "inherited")
    assert mesh.call("delegating", "/team", x_new="1").json["name"] == "v2"
    assert mesh.call("delegating", "/", x_new="1").json["name"] == "v1"
    for path in ("/team", "/outside", "/private"):
        assert mesh.call("delegating", path).json["name"] == "v1"
    assert mesh.call("delegating", "/team/short").status == 503  # reviews.team, which is not there


def test_a_tcp_route_picks_the_subset(mesh):
    assert {fetch(mesh.tcp).json["name"] for _ in range(8)} == {"v2"}


@pytest.mark.parametrize(("name", "version"), [("two.tls.mesh", "v2"), ("a.one.tls.mesh", "v1")])
def test_a_tls_route_goes_by_server_name(mesh, name, version):
    context = ssl.create_default_context(cadata=pki.pem_of(mesh.authority.root).decode())
    context.check_hostname = False  # the applications have one certificate for all names

    def answerer():
        with closing(http.client.HTTPConnection(name)) as client:
            connection = socket.create_connection(("127.0.0.1", mesh.tls), 10)
            client.sock = context.wrap_socket(connection, server_hostname=name)
            client.request("GET", "/")
            return json.load(client.getresponse())["name"]

    assert {answerer() for _ in range(6)} == {version}
