"""Envoy's bootstrap, and its life as the agent's child."""

import itertools
import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.programs import save
from tests.support.waiting import until
from tests.support.web import fetch
from tests.support.world import Pair

pytestmark = pytest.mark.cold_start


def bootstrap_of(agent):
    return agent.admin("/config_dump").json["configs"][0]["bootstrap"]


def envoy_pid(agent):
    return int(Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text())


@pytest.mark.parametrize("kind", ["sidecar", "router"])
def test_the_node_describes_the_pod(world, istiod, kind):
    agent = world.agent(
        istiod,
        envoy=True,
        POD_NAME="web-1",
        ISTIO_META_MESH_ID="mesh1",
        ISTIO_META_POD_PORTS='[{"containerPort": 80}]',
        ISTIO_METAJSON_EXTRA='{"TEAM": {"name": "blue"}}',
    )
    agent.command[2:] = [kind, "--domain", "shop.svc.example", "--concurrency=2"]
    agent.proxy_config["proxyMetadata"] = {
        "ISTIO_META_NETWORK": "n1",
        "ISTIO_META_MESH_ID": "loses",
    }
    labels = 'version="v2"\npod-template-hash="abc"\nistio-locality="eu.west.a"\n'
    save(agent.folder / "etc/istio/pod/labels", labels)
    annotations = 'note="caf\\u00e9\\n\\"two\\""\nproxy.istio.io/config="drainDuration: 1m30s\\n"'
    save(agent.folder / "etc/istio/pod/annotations", annotations)

    node = bootstrap_of(agent.start().ready())["node"]

    metadata, options = node["metadata"], agent.admin("/server_info").json["command_line_options"]
    assert node["id"] == f"{kind}~127.0.0.1~web-1.shop~shop.svc.example"
    assert node["cluster"] == "web.shop"
    assert node["locality"] == {"region": "eu", "zone": "west", "sub_zone": "a"}
    assert metadata["LABELS"] == {"app": "web", "version": "v2", "istio-locality": "eu.west.a"}
    assert metadata["ANNOTATIONS"]["note"] == 'café\n"two"'
    assert metadata["PROXY_CONFIG"]["drainDuration"] == "90.000s"
    assert (
        metadata.items()
        >= {
            "NAME": "web-1",
            "NAMESPACE": "shop",
            "SERVICE_ACCOUNT": "web",
            "MESH_ID": "mesh1",
            "NETWORK": "n1",
            "POD_PORTS": '[{"containerPort": 80}]',
            "TEAM": {"name": "blue"},
            "ENVOY_STATUS_PORT": agent.health_port,
            "PILOT_SAN": ["127.0.0.1"],
        }.items()
    )
    assert (options["concurrency"], options["drain_time"]) == (2, "90s")


def test_the_stats_matcher_and_its_annotations_add_statistics(world, istiod):
    agent = world.agent(istiod, envoy=True)
    agent.proxy_config["proxyStatsMatcher"] = {"inclusionRegexps": [r"cluster\.agent.*rq_total"]}
    save(
        agent.folder / "etc/istio/pod/annotations",
        'sidecar.istio.io/statsInclusionPrefixes="runtime.,x"',
    )

    agent.start().ready()
    fetch(agent.health_port, "/healthz/ready")  # an unused cluster has no statistics

    metrics = agent.metrics()

    assert 'envoy_cluster_upstream_rq_total{cluster_name="agent"}' in metrics
    assert "envoy_runtime_num_layers{}" in metrics
    assert 'envoy_cluster_upstream_cx_http1_total{cluster_name="agent"}' not in metrics


def test_envoy_never_finds_the_xds_socket_missing(world, istiod):
    agent = world.agent(istiod, envoy=True).start().ready()

    assert agent.metrics()['envoy_cluster_upstream_cx_connect_fail{cluster_name="xds-grpc"}'] == 0


def test_an_override_is_merged_over_the_bootstrap(world, istiod):
    agent = world.agent(
        istiod, envoy=True, ISTIO_BOOTSTRAP_OVERRIDE="more.yaml", HOST_IP="127.0.0.7"
    )
    save(agent.folder / "more.yaml", "\ufeffnode:\r\n  cluster: on-$(HOST_IP)\r\n")

    node = bootstrap_of(agent.start().ready())["node"]

    assert (node["cluster"], node["metadata"]["NAME"]) == ("on-127.0.0.7", "web")


def test_a_custom_file_replaces_the_bootstrap(world, istiod):
    agent = world.agent(istiod, envoy=True)
    address = {"address": "127.0.0.1", "port_value": agent.proxy_config["proxyAdminPort"]}
    own = {"node": {"id": "mine"}, "admin": {"address": {"socket_address": address}}}
    file = "etc/istio/proxy/envoy-rev.json"  # as the agent would name its own
    save(agent.folder / file, json.dumps(own))
    agent.proxy_config["customConfigFile"] = file

    assert bootstrap_of(agent.start().ready())["node"]["id"] == "mine"
    agent.stop()
    assert (agent.folder / file).exists()


def test_with_no_status_port_envoys_health_port_may_be_anothers(world, istiod):
    agent = world.agent(istiod, envoy=True, ENVOY_STATUS_PORT=world.application().port)
    agent.proxy_config["statusPort"] = 0

    agent.start().until(lambda: agent.admin("/ready").status == 200, "Envoy to be ready")


def test_rarer_settings_reach_envoy(world, istiod):
    agent = world.agent(
        istiod,
        envoy=True,
        ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL="true",
        METRICS_LOCALHOST_ACCESS_ONLY="true",
        MESHPASS_STATUS_HOST="127.0.0.2",
    )
    agent.command += ["--log_as_json", "--proxyLogLevel=info", "--outlierLogPath=outliers"]
    agent.start().until(
        lambda: fetch(agent.health_port, "/healthz/ready", address="127.0.0.2").status == 200
    )

    with socket.create_connection(("127.0.0.2", agent.health_port)) as probe:
        probe.sendall(
            b"PROXY TCP4 127.0.0.3 127.0.0.2 1 2\r\nGET /healthz/ready HTTP/1.1\r\nhost: a\r\n\r\n"
        )
        assert probe.recv(100).startswith(b"HTTP/1.1 200")
    assert fetch(agent.metrics_port, "/stats/prometheus").status == 200
    assert (agent.folder / "outliers").exists()
    assert {"agent", "envoy main"} <= {
        json.loads(line)["scope"] for line in agent.log.splitlines()[:-1]
    }


def test_the_agent_fails_when_envoy_crashes(world, istiod):
    agent = world.agent(istiod, envoy=True).start().ready()

    os.kill(envoy_pid(agent), signal.SIGKILL)

    assert agent.exit_status() == 255
    assert "meshpass-agent: Envoy ended by SIGKILL" in agent.log


def test_envoy_ends_when_the_agent_is_killed(world, istiod):
    agent = world.agent(istiod, envoy=True).start().ready()

    agent.kill()

    until(lambda: agent.admin("/ready").status == 0, "Envoy to end")


@pytest.fixture
def held(world):
    """Makes an application hold requests for /slow until the event is set."""
    release = threading.Event()
    world.cleanup.callback(release.set)

    def hold(application):
        application.routes["/slow"] = lambda _: (release.wait(), (200, b"done", {}))[1]
        return release

    return hold


@pytest.mark.parametrize("protocol", ["HTTP", "TCP"])
def test_a_request_in_flight_finishes_and_then_the_agent_leaves(world, istiod, held, protocol):
    pair = Pair(world, istiod, protocol)
    for agent in (pair.client, pair.server):
        agent.proxy_config["terminationDrainDuration"] = "10m"
        agent.proxy_config["proxyStatsMatcher"] = {"inclusionPrefixes": ["http.admin."]}
    release = held(pair.start().application)

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(pair.call, "/slow")
        until(lambda: pair.application.requests[-1]["path"] == "/slow")
        for agent in (pair.client, pair.server):
            agent.send_signal(signal.SIGTERM)
            agent.unready("shutting down")
            wait_for_drain_checks(agent, 4)  # an idle agent leaves after its second
        release.set()

    assert reply.result()[:2] == (200, b"done")
    assert (pair.client.exit_status(), pair.server.exit_status()) == (0, 0)


def test_an_idle_sidecar_stays_for_its_applications_last_call(world, istiod):
    pair = Pair(world, istiod, MINIMUM_DRAIN_DURATION="")
    for agent in (pair.client, pair.server):
        agent.proxy_config["terminationDrainDuration"] = "10m"
        agent.proxy_config["proxyStatsMatcher"] = {"inclusionPrefixes": ["http.admin."]}
    pair.start().client.send_signal(signal.SIGTERM)
    pair.client.unready("shutting down")
    wait_for_drain_checks(pair.client, 6)

    assert pair.call().status == 200

    # Neither waits once its application has ended: one is told so, and one is a native sidecar.
    assert pair.client.status("/quitquitquit", method="POST").status == 200
    assert pair.server.status("/drain", method="POST").status == 200
    pair.server.send_signal(signal.SIGTERM)
    assert (pair.client.exit_status(), pair.server.exit_status()) == (0, 0)


def test_an_idle_sidecar_leaves_at_the_deadline(world, istiod):
    agent = world.agent(istiod, envoy=True, MINIMUM_DRAIN_DURATION="").start().ready()

    agent.send_signal(signal.SIGTERM)

    assert agent.exit_status() == 0
    assert "stopping Envoy after a drain of 1s" in agent.log


def wait_for_drain_checks(agent, count):
    own_calls = itertools.count()

    def checks():
        line = agent.admin("/stats?filter=^http.admin.downstream_rq_total$").text
        return int(line.rpartition(" ")[2]) - next(own_calls)

    first = checks()
    agent.until(lambda: checks() >= first + count)


def test_a_request_that_never_ends_is_cut_at_the_deadline(world, istiod, held):
    pair = Pair(world, istiod).start()
    held(pair.application)

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(pair.call, "/slow")
        until(lambda: pair.application.requests[-1]["path"] == "/slow")
        pair.server.send_signal(signal.SIGTERM)

        assert pair.server.exit_status() == 0
    assert reply.result().status == 503
    assert "stopping Envoy after a drain of 1s" in pair.server.log
