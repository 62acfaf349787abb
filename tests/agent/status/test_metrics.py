import gzip
import http.client
import json
from contextlib import closing

import pytest

from meshpass_agent.runtime import metrics
from tests.agent.status.parts import Scripted
from tests.support.ports import free_port
from tests.support.programs import samples_in

OPEN_METRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
ACCEPT = "application/vnd.google.protobuf;q=0.9,application/openmetrics-text;q=0.5,text/plain;q=0.2"
TIMEOUT = "x-prometheus-scrape-timeout-seconds"
MODERN = b'# TYPE job info\njob_info{a="} # {"} 1\nhits_total 3 1.5 # {trace="a"} 1\n# EOF\n'
SIZED = b"HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\n"
UNSIZED = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.fixture
def exporter(world):
    def make(page, content_type="text/plain"):
        app = world.application()
        for path in ("/metrics", "/stats/prometheus"):
            app.routes[path] = lambda _: (200, page, {"content-type": content_type})
        return app

    return make


def targets(*apps):
    return {"ISTIO_PROMETHEUS_ANNOTATIONS": {"targets": [{"port": str(a.port)} for a in apps]}}


def failures(kind):
    return metrics.SCRAPE_FAILURES.samples()[("type", kind),]


def foreign(reply):
    assert reply.status == 200
    return {k: v for k, v in samples_in(reply.text).items() if not k.startswith("istio_agent_")}


def test_sources_are_joined_and_each_gets_what_it_should(serve, exporter):
    envoy, app, other = exporter(b"e{} 1\n"), exporter(b"a 2"), exporter(b"b NaN\r\nb2 +Inf\r\n")
    headers = {"accept": ACCEPT, "user-agent": "Prometheus", TIMEOUT: "9", "authorization": "x"}

    reply = serve(envoy, **targets(app, other)).fetch("/metrics?usedonly", headers=headers)

    assert reply.text.startswith("# HELP istio_agent_")
    assert reply.text.endswith("\ne{} 1\na 2\nb NaN\nb2 +Inf\n")
    (to_envoy,), (to_app,) = envoy.requests, app.requests
    assert (to_envoy["path"], to_app["path"]) == ("/stats/prometheus?usedonly", "/metrics")
    assert to_envoy["headers"]["accept"] == "text/plain;q=0.2"
    assert to_app["headers"]["accept"] == ACCEPT.partition(",")[2]
    assert (to_app["headers"]["user-agent"], to_app["headers"][TIMEOUT]) == ("Prometheus", "9")
    assert "authorization" not in to_app["headers"]


def test_openmetrics_ends_once(serve, exporter):
    apps = [exporter(MODERN, OPEN_METRICS) for _ in range(2)]
    status = serve(exporter(b"\ne 1\n\n"), **targets(*apps))

    reply = status.fetch("/metrics", headers={"accept": ACCEPT})

    assert reply.headers["content-type"] == OPEN_METRICS
    assert reply.body.endswith(b"\ne 1\n" + MODERN.removesuffix(b"# EOF\n") + MODERN)
    assert b"\n\n" not in reply.body


def test_mixed_formats_give_text(serve, exporter):
    status = serve(**targets(exporter(MODERN, OPEN_METRICS), exporter(b"a 2\n")))

    reply = status.fetch("/metrics", headers={"accept": ACCEPT})

    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert reply.text.endswith('\njob_info{a="} # {"} 1\nhits_total 3 1500\na 2\n')
    assert "TYPE job" not in reply.text


@pytest.mark.parametrize("kind", ["envoy", "application"])
@pytest.mark.parametrize(
    ("sent", "stalls", "kept"),
    [
        (SIZED + b'kept 1\ncut{a="', False, {"kept": 1}),
        (SIZED + b'kept 1\ncut{a="', True, {"kept": 1}),
        (UNSIZED + b"kept 1\ncut 12", False, {"kept": 1}),
        (UNSIZED + b"kept 1\n<html>\nlater 1\n", False, {"kept": 1}),
        (SIZED + b"x" * 2**21, True, {}),
        (b"HTTP/1.1 500 No\r\n\r\nerror 1\n", False, {}),
        (b"", True, {}),
    ],
    ids=["cut", "stalled", "cut-unsized", "html", "endless-line", "error", "silent"],
)
def test_a_failing_source_spoils_nothing(world, serve, exporter, kind, sent, stalls, kept):
    bad, good = world.keep(Scripted(sent, stalls=stalls)), exporter(b"good 1\n")
    status = serve(bad, **targets(good)) if kind == "envoy" else serve(**targets(bad, good))
    before = failures(kind)

    reply = status.fetch("/metrics", headers={TIMEOUT: "1"})

    assert foreign(reply) == {"good": 1, **kept}
    assert failures(kind) == before + 1


def test_the_page_flows_before_its_source_ends(world, serve):
    app = world.keep(Scripted(UNSIZED + b"first 1\n", stalls=True, then=b"last 2\n"))
    with closing(http.client.HTTPConnection("127.0.0.1", serve(**targets(app)).port)) as caller:
        caller.request("GET", "/metrics")
        reply = caller.getresponse()

        assert b"first 1\n" in iter(reply.readline, b"")
        app.release.set()
        assert reply.read() == b"last 2\n"


def test_a_large_page_passes_whole_under_gzip(serve, exporter):
    page = b"".join(b'big{n="%d",text="a\\"b"} 1e-3\n' % number for number in range(400_000))
    status = serve(**targets(exporter(page)))

    reply = status.fetch("/metrics", headers={"accept-encoding": "br, gzip", TIMEOUT: "60"})

    assert reply.headers["content-encoding"] == "gzip"
    assert len(page) > 10 * 2**20
    assert gzip.decompress(reply.body)[-len(page) :] == page


@pytest.mark.parametrize(
    "headers", [{"accept-encoding": "gzip;q=0"}, *({TIMEOUT: text} for text in ("x", "nan", "inf"))]
)
def test_odd_headers_give_the_plain_page(serve, exporter, headers):
    assert foreign(serve(exporter(b"e 1\n")).fetch("/metrics", headers=headers)) == {"e": 1}


def test_an_applications_redirect_is_followed(serve, exporter):
    app = exporter(b"a 1\n")
    app.routes["/metrics"] = lambda _: (307, b"", {"location": "/stats/prometheus"})

    assert foreign(serve(**targets(app)).fetch("/metrics")) == {"a": 1}


def test_sources_can_be_off(serve, exporter):
    envoy, app = exporter(b"e 1\n"), exporter(b"a 1\n")
    without_envoy = serve(envoy, PILOT_AGENT_MERGE_ENVOY_STATS=False, **targets(app))

    assert foreign(without_envoy.fetch("/metrics")) == {"a": 1}
    assert foreign(serve(envoy, kind="router", **targets(app)).fetch("/metrics")) == {"e": 1}


def test_a_real_envoy_is_merged_with_an_application(world, istiod, exporter):
    ports = [{"port": str(port)} for port in (free_port(), exporter(b"a 1\n").port)]
    variables = {"ISTIO_PROMETHEUS_ANNOTATIONS": json.dumps({"targets": ports})}
    agent = world.agent(istiod, envoy=True, **variables).start().ready()

    filtered = agent.status("/metrics?filter=server.live", headers={"accept": ACCEPT})
    agent.metrics()
    samples = agent.metrics()

    assert foreign(filtered) == {"envoy_server_live{}": 1, "a": 1}
    assert samples['istio_agent_scrape_failures_total{type="envoy"}'] == 0
    assert samples['istio_agent_scrape_failures_total{type="application"}'] == 3
