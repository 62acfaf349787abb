"""What Prometheus says of a known mix of requests, sent from outside through a gateway."""

import re
from pathlib import Path

import pytest

from tests.e2e.metrics.bookinfo import SLOW_SECONDS, Bookinfo, host_of
from tests.support.prometheus import Prometheus, latest
from tests.support.web import fetch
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
        prometheus.ready()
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
        "- 404 unknown": 2,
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


def test_both_sides_have_istios_labels(prometheus):
    failed = 'istio_requests_total{destination_service_name="reviews", response_code="500"}'
    found = [item["metric"] for item in prometheus.api("query", query=latest(failed))["result"]]
    by_side = {labels["reporter"]: labels.items() for labels in found}
    both = {
        "destination_service": host_of("reviews"),
        "destination_service_namespace": "shop",
        "destination_principal": "spiffe://cluster.local/ns/shop/sa/reviews",
        "source_principal": "spiffe://cluster.local/ns/shop/sa/productpage",
        "source_workload_namespace": "shop",
    }
    source = {"source_app": "productpage", "source_version": "v1"}
    destination = {"destination_app": "reviews", "destination_workload_namespace": "shop"}

    assert by_side["source"] >= (both | source).items()
    assert by_side["destination"] >= (both | destination).items()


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
        ((cluster, amount),) = prometheus.sums(series, "cluster_name").items()
        assert cluster.endswith(host_of("productpage"))
        assert amount > 0


def test_no_rule_fails(prometheus):
    (group,) = (item for item in prometheus.api("rules")["groups"] if "requests" in item["name"])

    assert [item["health"] for item in group["rules"]] == ["ok"] * 4


def test_each_query_in_the_manual_has_an_answer(prometheus):
    manual = (Path(__file__).parents[3] / "docs/reference/request-metrics.md").read_text()
    (block,) = re.findall(r"(?s)```promql\n(.*?)```", manual)

    for query in block.split("\n\n"):
        prometheus.until(lambda query=query: prometheus.api("query", query=query)["result"], query)
