"""What may and may not add series, and which proxies get the logger."""

import pytest
from envoy.config.core.v3.base_pb2 import Node as NodeMessage

from meshpass_istiod.translate.node import ProxyNode
from tests.support import manifests, xds
from tests.support.captured import in_hub, start_captured
from tests.support.namespaces import Network
from tests.support.web import fetch
from tests.support.world import Pair

COUNTER = "istio_requests_total"


def counted(agent):
    return {name: value for name, value in agent.metrics().items() if name.startswith(COUNTER)}


def test_neither_idle_services_nor_what_a_caller_asks_for_add_series(world, istiod):
    pair = Pair(world, istiod, MESHPASS_ON_DEMAND="false")  # so that it holds the idle ones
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

    def total(status):
        return sum(x for name, x in counted(pair.client).items() if f'code="{status}"' in name)

    ask([1])
    pair.client.until(lambda: total(200) == 2 and total(502) == 1)
    pair.server.until(lambda: sum(counted(pair.server).values()) == 2)
    series = [counted(agent).keys() for agent in (pair.client, pair.server)]
    ask(range(2, 30))
    pair.server.until(lambda: sum(counted(pair.server).values()) == 30)
    pair.client.until(lambda: total(200) == 30 and total(502) == 29)

    assert [counted(agent).keys() for agent in (pair.client, pair.server)] == series
    assert not [name for name in pair.client.metrics() if "idle1" in name]
    assert r'destination_workload="a\"b\\c\nd"' in next(iter(series[1]))


@pytest.mark.system
def test_idle_services_with_listeners_of_their_own_add_no_series(world):
    network = world.keep(Network())
    istiod, pod = in_hub(world.istiod(), network), network.pod(ipv6=False)
    server = network.hub.listen(5432)

    def services(count):
        for number in range(count):
            own = {"addresses": [f"10.96.0.{number + 1}"]}
            yield manifests.service(f"db{number}", 5432, "TCP", **own)
            yield manifests.service(f"sniffed{number}", 81, "", **own)
        plain = {"app": "db0", "security.istio.io/tlsMode": "disabled"}
        yield manifests.workload("db0", 5432, address=network.hub.ipv4, labels=plain)

    def series_with(listeners):
        agent.until(lambda: agent.admin("/listeners").text.count("10.96.0.") == listeners * 2)
        return {name for name in agent.metrics() if name.startswith("envoy_")}

    istiod.apply(*services(1))
    network.hub.call(istiod.start().ready)
    agent = start_captured(world.agent(istiod, envoy=True, MESHPASS_ON_DEMAND="false"), pod)
    pod.call(agent.ready)
    few = pod.call(series_with, 2)
    istiod.apply(*services(50))

    assert pod.call(series_with, 100) == few
    pod.connect("10.96.0.1", 5432)
    with server.accept()[0]:
        active = pod.call(agent.admin, "/stats?filter=downstream_cx_active").text
    assert "listener.outbound_services.downstream_cx_active: 1" in active


@pytest.mark.parametrize(
    ("minor", "extension", "metadata", "counts"),
    [
        (39, "envoy.access_loggers.stats", {}, True),
        (38, "envoy.access_loggers.stats", {}, False),
        (40, "envoy.access_loggers.file", {}, False),
        (40, "envoy.access_loggers.stats", {"REQUEST_METRICS": "false"}, False),
        (40, "envoy.access_loggers.stats", {"MESHPASS_COUNTS_TRAFFIC": "1"}, False),
    ],
)
def test_only_an_envoy_that_has_the_logger_is_sent_it(minor, extension, metadata, counts):
    message = NodeMessage(
        **xds.node(**metadata),
        user_agent_build_version={"version": {"major_number": 1, "minor_number": minor}},
        extensions=[{"name": extension}],
    )

    assert ProxyNode.of(message, None, "cluster.local").counts_requests is counts
