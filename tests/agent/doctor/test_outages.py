"""An outage logs its start and its end, in either daemon, as the log flags ask."""

import json

import pytest

from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.programs import ALWAYS_RENEWING

pytestmark = pytest.mark.cold_start


def events(log, *levels):
    found = map(json.loads, log.split("\n")[:-1])
    return [(item["scope"], item["msg"]) for item in found if item["level"] in levels]


def test_an_outage_of_istiod(world, istiod):
    agent = world.agent(istiod, envoy=True, **ALWAYS_RENEWING)
    agent.command[2:2] = ["--log_as_json"]
    agent.start().ready()
    start = len(agent.log)

    istiod.kill()
    # Enough to outlast the 2 s for which Envoy is quiet by itself.
    agent.until(lambda: agent.metrics().get("istio_agent_istiod_connection_failures", 0) >= 9)
    agent.wait_for_log("cannot get a certificate")
    agent.wait_for_log("cannot follow the root bundle")
    istiod.start()
    ends = {"discovery answers again", "the CA signs again", "following the root bundle"}
    agent.until(lambda: ends <= {text for _, text in events(agent.log[start:], "info")})

    warnings = events(agent.log[start:], "warn")
    scopes = sorted(scope for scope, _ in warnings if not scope.startswith("envoy"))
    assert scopes == ["identity", "roots", "xds"]
    assert not any("closed since" in text for _, text in warnings)


@pytest.mark.system
def test_an_outage_of_the_api_server(world):
    cluster = Cluster(world)
    flags = ("--log_as_json=1", "--log_output_level=default:warn,kube:debug")
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster, *flags)).start().ready()
    start = len(istiod.log)

    cluster.server.kill()
    istiod.wait_for_log("cannot watch pods.*All connection attempts failed")
    istiod.wait_for_log("cannot watch nodes.*All connection attempts failed")

    warnings = events(istiod.log[start:], "warn")
    assert [scope for scope, text in warnings if "the API server" in text].count("kube") == 1
    assert {scope for scope, _ in events(istiod.log, "info", "debug")} <= {"kube"}


def test_a_fatal_error_is_json_too(agent):
    agent.variables["SECRET_TTL"] = "1d"
    agent.command += ["--log_as_json", "--log_output_level=default:none"]

    [(_, text)] = events(f"{agent.refusal()}\n", "fatal")

    assert text.startswith("SECRET_TTL in the environment")
