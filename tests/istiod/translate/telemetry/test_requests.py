"""Logs and spans of real requests, under our istiod and under Istio's."""

import json
import re

import pytest

from tests.istiod.admin.status.test_status import facts
from tests.istiod.translate.telemetry.lab import (
    API,
    IDENTITIES,
    TRACING,
    Shop,
    logged,
    telemetry,
    using,
    with_mesh,
)
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch

AS_JSON = {"name": "json", "envoyFileAccessLog": {"logFormat": {"labels": {}}}}
ERRORS = {"name": "errors", "envoyFileAccessLog": {"logFormat": {"text": "failed %REQ(:PATH)%"}}}
MESH = TRACING | {
    "extensionProviders": [
        *IDENTITIES["extensionProviders"],
        *TRACING["extensionProviders"],
        *(AS_JSON, ERRORS),
    ],
    "defaultProviders": IDENTITIES["defaultProviders"] | TRACING["defaultProviders"],
}
TAGS = {
    "team": {"literal": {"value": "checkout"}},
    "tenant": {"header": {"name": "x-tenant", "defaultValue": "none"}},
    "pod": {"environment": {"name": "POD_NAME"}},
}
AT_THE_EDGE = [
    using("envoy", "identities", "json"),
    using("errors", filter={"expression": "response.code >= 400"}),
]
NOT_SAMPLED = f"00-{'1' * 32}-{'2' * 16}-00"
ADDRESS = r"127\.0\.0\.\d:\d+"


@pytest.fixture(scope="module", params=["ours", pytest.param("Istio's", marks=needs_upstream)])
def shop(shared_world, request):
    world, is_ours = shared_world, request.param == "ours"
    istiod = world.istiod() if is_ours else world.keep(UpstreamIstiod(world.new_folder("istiod")))
    made = Shop(
        world,
        with_mesh(istiod, MESH),
        telemetry(namespace="istio-system", tracing=[{"randomSamplingPercentage": 100}]),
        telemetry("edge", app="edge", accessLogging=AT_THE_EDGE, tracing=[{"customTags": TAGS}]),
    )
    made.is_ours = is_ours
    # Envoy writes once a second, so the tests' requests are all made here.
    headers = {"user-agent": "tests", "x-tenant": "acme", "authorization": "Bearer s3cret"}
    made.reply = made.get("/order?item=7", **headers)
    made.path = "/order" if is_ours else "/order?item=7"  # Istio logs the query
    made.get("/grpc.Api/Get?access_token=s3cret", **{"content-type": "application/grpc"})
    made.get(f"/{'long' * 100}?access_token=s3cret")
    made.rewritten = made.get("/old/a?access_token=s3cret")
    made.get("/missing", host="other.example")
    made.get(
        "/odd%0a", traceparent=NOT_SAMPLED, **{"user-agent": '", "admin": "%REQ(:PATH)% \\ \xff'}
    )
    if is_ours:
        odd = dict.fromkeys(("user-agent", "x-tenant", "x-client-trace-id", "grpc-timeout"), "\xff")
        odd |= {"content-type": "application/grpc+\xff", "x-forwarded-proto": "\xff"}
        made.get("/bytes", traceparent=f"00-{'3' * 32}-{'4' * 16}-01", tracestate="a=\xff", **odd)
        made.valid = made.get(
            "/valid", tracestate="a=b", traceparent=f"00-{'5' * 32}-{'6' * 16}-01"
        )
    fetch(made.tcp_port)
    fetch(made.api_port, address=API)  # in plain text
    yield made
    assert "rejected" not in istiod.log + made.gateway.log + made.web.log + made.api.log


def test_the_default_line(shop):
    request_id = shop.reply.json["headers"]["x-request-id"]

    assert re.fullmatch(
        rf'\[[-\dT:.]+Z\] "GET {re.escape(shop.path)} HTTP/1.1" 200 - via_upstream - "-" 0 '
        rf'\d+ \d+ \d+ "[\d.]+" "tests" "{request_id}" "shop.example" "{ADDRESS}" '
        rf"outbound\|80\|\|web.shop.mesh {ADDRESS} 127.0.0.1:{shop.port} {ADDRESS} - -",
        logged(shop.gateway, request_id, '"GET /order'),
    )
    assert logged(shop.web, request_id, " inbound|")
    assert logged(shop.web, request_id, " outbound|")
    assert logged(shop.api, request_id, " inbound|").endswith(" default")
    assert "Bearer s3cret" not in shop.gateway.log + shop.web.log


def test_the_default_object(shop):
    line = json.loads(logged(shop.gateway, f'"path":"{shop.path}"', '"user_agent":"tests"'))

    assert " ".join(sorted(line)) == (
        "authority bytes_received bytes_sent connection_termination_details "
        "downstream_local_address downstream_remote_address duration method path protocol "
        "request_id requested_server_name response_code response_code_details response_flags "
        "route_name start_time upstream_cluster upstream_host upstream_local_address "
        "upstream_service_time upstream_transport_failure_reason user_agent x_forwarded_for"
    )
    assert (line["method"], line["response_code"], line["user_agent"]) == ("GET", 200, "tests")


@pytest.mark.parametrize(
    ("proxy", "side", "caller", "server"),
    [
        ("gateway", "outbound", "edge", "web"),
        ("web", "inbound", "edge", "web"),
        ("web", "outbound", "web", "api"),
        ("api", "inbound", "web", "api"),
    ],
)
def test_each_side_knows_both_identities(shop, proxy, side, caller, server):
    line = json.loads(logged(getattr(shop, proxy), f'"{side}_server":"spiffe', '"/order"'))

    assert line[f"{side}_caller"] == f"spiffe://cluster.local/ns/shop/sa/{caller}"
    assert line[f"{side}_server"] == f"spiffe://cluster.local/ns/shop/sa/{server}"


def test_connections_are_logged_too(shop):
    assert logged(shop.gateway, '"- - -" 0 ', "outbound|81||plain.shop.mesh")
    assert logged(shop.api, '"- - -" 0 NR filter_chain_not_found')


def test_a_filter_chooses_what_is_logged(shop):
    logged(shop.gateway, "failed /missing")

    assert "failed /order?item=7" not in shop.gateway.log


def test_a_callers_text_stays_text(shop):
    line = json.loads(logged(shop.gateway, '"path":"/odd%0a"', "user_agent"))

    assert line["user_agent"].startswith('", "admin": "%REQ(:PATH)% \\ ')
    assert "admin" not in line
    assert "%REQ(:PATH)%" in logged(shop.gateway, '"GET /odd%0a HTTP/1.1"')


def test_one_request_is_one_trace(shop):
    trace = bytes.fromhex(shop.reply.json["headers"]["traceparent"].split("-")[1])

    expected = [
        *(("edge.shop", "SERVER"), ("edge.shop", "CLIENT")),
        *(("web.shop", "SERVER"), ("web.shop", "CLIENT")),
        ("api.shop", "SERVER"),
    ][: None if shop.is_ours else 2]  # Istio's sidecars cannot reach what they do not import

    def spans():
        found = {span.parent: span for span in shop.collector.spans if span.trace == trace}
        return len(found) == len(expected) and found

    children, chain = shop.gateway.until(spans, "every span"), []
    while children:
        chain.append(children.pop(chain[-1].id if chain else b""))

    assert [(span.service, span.kind) for span in chain] == expected
    assert chain[0].tags.items() >= {("team", "checkout"), ("tenant", "acme"), ("pod", "edge")}
    assert chain[0].tags["istio.namespace"] == "shop"
    if shop.is_ours:
        assert [span.name for span in chain] == 3 * ["GET shop.example"] + 2 * ["GET api.shop.mesh"]
        assert "team" not in chain[-1].tags


@pytest.mark.parametrize("shop", ["ours"], indirect=True)
def test_no_query_reaches_a_default_log_or_a_span(shop):
    def spans_of(path):
        found = [span for span in shop.collector.spans if path in span.tags.get("http.url", "")]
        return len(found) == 3 and found  # the gateway has two, and web one

    for proxy in (shop.gateway, shop.web):
        logged(proxy, '"GET /grpc.Api/Get HTTP')
        logged(proxy, 'long HTTP/1.1"')
    calls = shop.gateway.until(lambda: spans_of("/grpc.Api"), "the gRPC call's spans")
    longs = shop.gateway.until(lambda: spans_of("/long"), "the long request's spans")

    assert {span.tags["http.url"] for span in calls} == {"http://shop.example/grpc.Api/Get"}
    assert {span.tags["grpc.path"] for span in calls} == {"/grpc.Api/Get"}
    assert {span.tags["http.url"] for span in longs} == {f"http://shop.example/{'long' * 63}lon"}
    assert not any("grpc.path" in span.tags for span in longs)
    assert "s3cret" not in f"{shop.collector.spans}{shop.gateway.log}{shop.web.log}"


@pytest.mark.parametrize("shop", ["ours"], indirect=True)
def test_a_span_has_the_callers_path_though_a_route_rewrites_it(shop):
    seen = shop.rewritten.json
    trace = bytes.fromhex(seen["headers"]["traceparent"].split("-")[1])

    [span] = shop.gateway.until(
        lambda: [x for x in shop.collector.spans if x.trace == trace and not x.parent]
    )

    assert seen["path"].startswith("/new/a")
    assert span.tags["http.url"] == "http://shop.example/old/a"


@pytest.mark.parametrize("shop", ["ours"], indirect=True)
def test_a_callers_bytes_spoil_no_batch_of_spans(shop):
    def tags_of(path):
        spans = (x for x in shop.collector.spans if (x.service, x.kind) == ("edge.shop", "SERVER"))
        return next((x.tags for x in spans if x.tags["http.url"].endswith(path)), None)

    odd, valid = (shop.gateway.until(lambda x=x: tags_of(x), x) for x in ("/bytes", "/valid"))

    assert {odd[x] for x in ("user_agent", "tenant", "grpc.content_type")} == {"not-utf-8"}
    assert (valid["tenant"], valid["user_agent"]) == ("none", "-")
    assert not {"grpc.message", "grpc.timeout"} & valid.keys()
    assert shop.valid.json["headers"]["tracestate"] == "a=b"


@pytest.mark.parametrize("shop", ["ours"], indirect=True)
def test_status_names_the_resources_that_hold(shop):
    item = facts(shop.istiod, "edge.shop")["proxies"][0]["detail"]["scope"][1]

    assert item["resource"] == "Telemetry istio-system/default and Telemetry shop/edge"
    assert item["lines"][-1] == "traces 100 % of outbound requests to otel"
