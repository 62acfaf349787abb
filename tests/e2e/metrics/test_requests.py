"""What Prometheus says of a known mix of requests, sent from outside through a gateway."""

import json
import math
import re
from itertools import product
from pathlib import Path

import pytest

from meshpass_istiod.xds.generators.telemetry.request_metrics import MOST_COUNTERS, MOST_HISTOGRAMS
from tests.e2e.metrics.bookinfo import SLOW_SECONDS, Bookinfo, host_of
from tests.support import upstream
from tests.support.prometheus import Prometheus, latest
from tests.support.web import fetch, traffic
from tests.support.world import open_world

pytestmark = pytest.mark.system

TESTER, UNLUCKY = {"end-user": "tester"}, {"end-user": "unlucky"}
# How many, the path, the headers, the status, and how many proxies count each.
MIX = [
    (6, "/productpage/reviews?/", {}, 200, 4),
    (1, "/productpage/reviews?/grpc", {"content-type": "application/grpc"}, 200, 4),
    (2, "/productpage/reviews?/secret", {}, 403, 4),
    (4, "/productpage/reviews?/slow", TESTER, 200, 4),
    (3, "/productpage/reviews?/fail", TESTER, 500, 4),
    (2, "/productpage/reviews?/", UNLUCKY, 418, 3),
    (5, "/productpage/ratings?/", {}, 503, 3),
    (1, "/productpage/secret", {}, 403, 1),
    (2, "/elsewhere", {}, 404, 1),
]
TO_DETAILS = 9  # a third to each endpoint, one of which has no sidecar to count them
TOTAL = sum(times * proxies for times, *_, proxies in MIX) + TO_DETAILS * 4 - TO_DETAILS // 3 + 1
CLOSED = "istio_tcp_connections_closed_total"
LISTENERS = "/config_dump?resource=dynamic_listeners"
SERVED = 'istio_requests_total{reporter="destination"}'


@pytest.fixture(scope="module")
def mesh():
    with open_world() as world:
        shop = Bookinfo(world)
        prometheus = Prometheus(world.new_folder("prometheus"), *shop.agents.values())
        world.keep(prometheus).start()
        shop.start()
        for times, path, headers, status, _ in MIX:
            assert [shop.get(path, **headers).status for _ in range(times)] == [status] * times
        for _ in range(TO_DETAILS):
            assert shop.get("/productpage/details?/").status == 200
        assert fetch(shop.ports["details-v2"], "/fail").status == 500  # from outside the mesh
        for port in (shop.db_egress, shop.db_egress, shop.db_at_gateway):
            assert fetch(port).status == 200
        prometheus.ready()
        prometheus.until(lambda: prometheus.sums(CLOSED) == {"": 6}, CLOSED, within=60)
        timed = "istio_request_duration_milliseconds"
        for series in ("istio_requests_total", f"{timed}_count", f'{timed}_bucket{{le="+Inf"}}'):
            prometheus.until(
                lambda series=series: prometheus.sums(series) == {"": TOTAL}, series, within=60
            )
        yield shop, prometheus


@pytest.fixture
def prometheus(mesh):
    return mesh[1]


def sent_by(workload):
    return f'istio_requests_total{{reporter="source", source_workload="{workload}"}}'


def test_servers_count_by_service_and_version_with_or_without_subsets(prometheus):
    labels = ("destination_service_name", "destination_version", "response_code")

    assert prometheus.sums(SERVED, *labels) == {
        "productpage v1 200": 20,
        "productpage v1 403": 2,
        "productpage v1 418": 2,
        "productpage v1 500": 3,
        "productpage v1 503": 5,
        "reviews v1 200": 7,
        "reviews v1 403": 2,
        "reviews v2 200": 4,
        "reviews v2 500": 3,
        "details v1 200": 3,
        "details v2 200": 3,
        "details v2 500": 1,
    }


def test_callers_count_by_subset_and_count_what_envoy_answered_itself(prometheus):
    labels = ("destination_service_name", "destination_subset", "response_code", "response_flags")

    assert prometheus.sums(sent_by("productpage-v1"), *labels) == {
        "reviews v1 200 -": 7,
        "reviews v1 403 -": 2,
        "reviews v2 200 -": 4,
        "reviews v2 500 -": 3,
        "reviews v2 418 FI": 2,
        "ratings - 503 UH": 5,
        "details - 200 -": 9,
    }


def test_the_gateway_counts_its_denials_and_what_has_no_route(prometheus):
    labels = ("destination_service_name", "response_code", "connection_security_policy")

    assert prometheus.sums(sent_by("edge"), *labels) == {
        "productpage 200 mutual_tls": 20,
        "productpage 403 mutual_tls": 2,
        "productpage 418 mutual_tls": 2,
        "productpage 500 mutual_tls": 3,
        "productpage 503 mutual_tls": 5,
        "productpage 403 unknown": 1,
        "unknown 404 unknown": 2,
    }


def test_mutual_tls_is_what_each_request_really_had(prometheus):
    details = 'istio_requests_total{destination_service_name="details"}'

    assert prometheus.sums(details, "reporter", "connection_security_policy") == {
        "source mutual_tls": 6,
        "source none": 3,
        "destination mutual_tls": 6,
        "destination none": 1,
    }


@pytest.mark.parametrize(
    ("reporter", "label"),
    [("destination", "destination_version"), ("source", "destination_subset")],
)
def test_latency_is_by_service_and_version_or_subset(prometheus, reporter, label):
    selector = f'reporter="{reporter}", destination_service_name="reviews"'
    series = latest(f"istio_request_duration_milliseconds_bucket{{{selector}}}")
    buckets = f"sum by (le, {label}) ({series})"
    median, slowest = (
        prometheus.query(f"histogram_quantile({part}, {buckets})", label) for part in (0.5, 0.9)
    )

    assert median["v1"] < slowest["v2"]
    assert slowest["v2"] > 250  # the bucket's bound below the slow requests' time
    spent = 'istio_request_duration_milliseconds_sum{destination_workload="reviews-v2"}'
    assert prometheus.sums(spent)[""] >= 4 * SLOW_SECONDS * 1000


def end(side, app, version):
    return {
        f"{side}_workload": f"{app}-{version}",
        f"{side}_workload_namespace": "shop",
        f"{side}_app": app,
        f"{side}_version": version,
        f"{side}_canonical_service": app,
        f"{side}_canonical_revision": version,
        f"{side}_cluster": "Kubernetes",
        f"{side}_principal": f"spiffe://cluster.local/ns/shop/sa/{app}",
    }


@pytest.mark.parametrize(
    ("series", "app", "version", "protocol"),
    [
        ('istio_requests_total{response_code="500", ', "reviews", "v2", "http"),
        ('istio_request_duration_milliseconds_sum{response_code="403", ', "reviews", "v1", "http"),
        ('istio_request_bytes_sum{grpc_response_status="5", ', "reviews", "v1", "grpc"),
        ('istio_response_bytes_count{response_code="500", ', "reviews", "v2", "http"),
        *(
            (f'istio_tcp_{name}_total{{source_app="productpage", ', "db", "v1", "tcp")
            for name in ("connections_opened", "connections_closed", "sent_bytes", "received_bytes")
        ),
    ],
)
def test_both_sides_name_both_ends(prometheus, series, app, version, protocol):
    query = latest(f'{series}destination_service_name="{app}"}}')
    found = [item["metric"] for item in prometheus.api("query", query=query)["result"]]
    expected = {
        **end("source", "productpage", "v1"),
        **end("destination", app, version),
        "destination_service": host_of(app),
        "destination_service_namespace": "shop",
        "request_protocol": protocol,
        "connection_security_policy": "mutual_tls",
    }

    assert sorted(labels["reporter"] for labels in found) == ["destination", "source"]
    assert [{name: labels.get(name) for name in expected} for labels in found] == [expected] * 2


def test_peers_with_no_sidecar_or_no_workload_entry_are_named_as_far_as_is_known(prometheus):
    labels = ("reporter", "source_workload", "destination_workload")

    assert prometheus.sums('istio_requests_total{destination_app="details"}', *labels) == {
        "source productpage-v1 bare": 3,
        "source productpage-v1 details-v1": 3,
        "source productpage-v1 details-v2": 3,
        "destination - details-v1": 3,  # an older sidecar does not know its caller
        "destination productpage-v1 details-v2": 3,
        "destination unknown details-v2": 1,
    }
    assert prometheus.sums(CLOSED, *labels) == {
        "source edge db-v1": 1,
        "destination edge db-v1": 1,
        "source productpage-v1 db-v1": 2,
        "destination productpage-v1 db-v1": 2,
    }


def test_every_series_has_what_kialis_graph_needs(prometheus):
    """Kiali skips a series that lacks a label, or names a namespace and no workload or cluster."""
    needed = {*end("source", "", ""), *end("destination", "", ""), "response_flags"}
    needed |= {f"destination_service{part}" for part in ("", "_name", "_namespace")}
    query = latest(
        '{__name__=~"istio_requests_total|istio_tcp_sent_bytes_total", request_protocol!=""}'
    )
    found = [item["metric"] for item in prometheus.api("query", query=query)["result"]]

    assert {item["request_protocol"] for item in found} == {"http", "grpc", "tcp"}
    for labels in found:
        assert labels.keys() >= needed
        if labels["source_workload_namespace"] != "unknown":
            assert "unknown" not in (labels["source_workload"], labels["source_cluster"])


def test_only_an_older_sidecar_counts_in_envoy_and_within_limits(mesh):
    shop, prometheus = mesh
    listeners = shop.agents["details-v1"].admin(LISTENERS).text

    assert prometheus.sums("envoy_istio_requests_total", "destination_workload") == {
        "details-v1": 3
    }
    # This is Envoy's own reading of the field that istiod writes as bytes.
    assert f'"max_counters": {MOST_COUNTERS},' in listeners
    assert f'"max_histograms": {MOST_HISTOGRAMS},' in listeners
    assert '"sharing_name": "istio"' in listeners


def test_envoys_metrics_port_has_them_too(mesh):
    page = fetch(mesh[0].agents["edge"].metrics_port, "/stats/prometheus").text

    assert "\nistio_requests_total{" in page
    assert "\nenvoy_server_live" in page
    assert "istio_agent_" not in page


def test_no_gateway_has_envoys_stats_logger(mesh):
    assert "access_loggers.stats" not in mesh[0].agents["edge"].admin(LISTENERS).text


def test_a_grpc_error_shows_though_its_status_is_200(prometheus):
    errors = 'istio_requests_total{grpc_response_status!="", destination_service_name="reviews"}'

    assert prometheus.sums(errors, "reporter", "grpc_response_status") == {
        "source 5": 1,
        "destination 5": 1,
    }


def test_connections_and_bytes_are_counted_only_for_clusters_in_use(mesh):
    shop, prometheus = mesh
    gateway = f'instance="127.0.0.1:{shop.agents["edge"].proxy_config["statusPort"]}"'

    for name in ("total", "rx_bytes_total", "tx_bytes_total"):
        series = f'envoy_cluster_upstream_cx_{name}{{{gateway}, cluster_name=~"outbound.*"}}'
        amounts = prometheus.sums(series, "cluster_name")
        assert {item.rpartition("|")[2] for item in amounts} == {
            *map(host_of, ("productpage", "db"))
        }
        assert all(amounts.values())


def test_no_rule_fails(prometheus):
    (group,) = (item for item in prometheus.api("rules")["groups"] if "requests" in item["name"])

    assert [item["health"] for item in group["rules"]] == ["ok"] * 4


def test_each_query_in_the_manual_has_an_answer(prometheus):
    manual = (Path(__file__).parents[3] / "docs/reference/request-metrics.md").read_text()
    (block,) = re.findall(r"(?s)```promql\n(.*?)```", manual)

    for query in block.split("\n\n"):
        prometheus.until(lambda query=query: prometheus.api("query", query=query)["result"], query)


@upstream.needs_upstream
@pytest.mark.parametrize("name", ["mesh-dashboard.gen", "service-dashboard", "workload-dashboard"])
def test_istios_dashboards_have_data(mesh, name):
    """It adds requests, so it comes after the tests that count them."""
    shop, prometheus = mesh
    dashboard = json.loads((upstream.FOLDER / f"dashboards/istio-{name}.json").read_text())
    panels = [x for row in dashboard["panels"] for x in (row, *row.get("panels", ()))]
    queries = {
        number: [target["expr"] for target in panel["targets"]]
        for number, panel in enumerate(panels)
        if re.search("istio_(request|response|tcp)", json.dumps(panel.get("targets")))
    }
    variables = {"__rate_interval": "1m", "namespace": "shop", "service": host_of("(reviews|db)")}
    variables["workload"] = "(productpage|db)-v1"

    def has_data(query, reporter):
        known = variables | {"qrep": reporter}
        filled = re.sub(r"\$(\w+)", lambda match: known.get(match[1], ".*"), query)
        found = prometheus.api("query", query=filled)["result"]
        return any(0 < float(item["value"][1]) < math.inf for item in found)

    def call():
        for path in ("/", "/fail", "/secret"):
            shop.get(f"/productpage/reviews?{path}")
        return fetch(shop.db_egress)

    assert len(queries) >= 6
    with traffic(call):
        for (number, texts), reporter in product(queries.items(), ("source", "destination")):
            prometheus.until(
                lambda texts=texts, side=reporter: any(has_data(text, side) for text in texts),
                f"data in {panels[number]['title']} from the {reporter}",
            )
