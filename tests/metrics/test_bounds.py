"""What may and may not add series, and which proxies get the logger."""

import pytest
from envoy.config.core.v3.base_pb2 import Node as NodeMessage

from meshpass_istiod.discovery.generators.request_metrics import MOST_COUNTERS, MOST_HISTOGRAMS
from meshpass_istiod.discovery.node import Node
from tests.support import manifests, xds
from tests.support.web import fetch
from tests.support.world import Pair

COUNTER = "envoy_istio_requests_total"


def counted(agent):
    return {name: value for name, value in agent.metrics().items() if name.startswith(COUNTER)}


def test_neither_idle_services_nor_what_a_caller_asks_for_add_series(world, istiod):
    pair = Pair(world, istiod)
    pair.server.variables["ISTIO_META_WORKLOAD_NAME"] = 'a"b\\c\nd'
    idle = [manifests.service(f"idle{number}", pair.egress) for number in range(200)]
    istiod.apply(*idle, name="idle.yaml")
    pair.start()
    pair.client.until(lambda: "idle199" in pair.client.admin("/clusters").text)

    def ask(numbers):
        for number in numbers:
            for host in f"api.shop.mesh:{number}", f"unknown{number}":
                method = ("GET", "POST", "PUT", "DELETE")[number % 4]
                fetch(pair.egress, f"/{number}", method=method, headers={"host": host})

    def total():
        return sum(counted(pair.client).values())

    before = total()
    ask([1])
    pair.client.until(lambda: total() >= before + 2)
    series = [counted(agent).keys() for agent in (pair.client, pair.server)]
    ask(range(2, 30))
    pair.client.until(lambda: total() >= before + 58)

    assert [counted(agent).keys() for agent in (pair.client, pair.server)] == series
    assert not [name for name in pair.client.metrics() if "idle1" in name]
    assert r'destination_workload="a\"b\\c\nd"' in next(iter(series[1]))
    # Envoy's own reading of the field that istiod writes as bytes.
    listeners = pair.server.admin("/config_dump?resource=dynamic_listeners").text
    assert f'"max_counters": {MOST_COUNTERS},' in listeners
    assert f'"max_histograms": {MOST_HISTOGRAMS},' in listeners
    assert '"sharing_name": "istio"' in listeners


@pytest.mark.parametrize(
    ("minor", "extension", "metadata", "counts"),
    [
        (38, "envoy.access_loggers.stats", {}, True),
        (37, "envoy.access_loggers.stats", {}, False),
        (40, "envoy.access_loggers.file", {}, False),
        (40, "envoy.access_loggers.stats", {"REQUEST_METRICS": "false"}, False),
    ],
)
def test_only_an_envoy_that_has_the_logger_is_sent_it(minor, extension, metadata, counts):
    message = NodeMessage(
        **xds.node(**metadata),
        user_agent_build_version={"version": {"major_number": 1, "minor_number": minor}},
        extensions=[{"name": extension}],
    )

    assert Node.of(message, None, "cluster.local").counts_requests is counts
