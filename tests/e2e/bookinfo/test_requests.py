"""One application and one table of outcomes, under each pairing of our programs and Istio's."""

import tempfile
from pathlib import Path

import pytest

from tests.e2e.bookinfo.shop import OUTSIDER, Shop
from tests.support.captured import CLOSED
from tests.support.cluster import ClusterIstiod
from tests.support.programs import Agent
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.world import World

pytestmark = pytest.mark.system

PAGE, AUDITOR = "productpage-v1", "auditor-v1"
DETAILS = {"details-v1 for productpage"}
V1, V2, V3 = (f"reviews-{version} for productpage" for version in ("v1", "v2", "v3"))
TESTER = "end-user: tester"

# The caller, the URL and headers, and every outcome. {name} is a pod's or a service's address.
REQUESTS = {
    "a short name": (PAGE, ["http://details/"], DETAILS),
    "a name with its namespace": (PAGE, ["http://details.bookinfo/"], DETAILS),
    "a full name": (PAGE, ["http://details.bookinfo.svc.cluster.local./"], DETAILS),
    "a cluster IP": (PAGE, ["http://{details}/"], DETAILS),
    "an ExternalName": (PAGE, ["http://{outsider}/", "host: catalogue"], DETAILS),
    "the default spread": (PAGE, ["http://reviews:9080/"], {V1, V2, V3}),
    "a subset by header": (PAGE, ["http://reviews:9080/", TESTER], {V2}),
    "subsets by weight": (PAGE, ["http://reviews:9080/canary"], {V1, V3}),
    "another account": ("reviews-v2", ["http://details/"], {"details-v1 for reviews"}),
    "a call to itself": (PAGE, ["http://productpage:9080/"], {"productpage-v1 for productpage"}),
    "a fault": (PAGE, ["http://ratings:9080/", TESTER], {"500"}),
    "a timeout": (PAGE, ["http://ratings:9080/report"], {"504"}),
    "a headless service": (PAGE, ["http://db-members:9080/"], {"db-v1 for productpage"}),
    "plain text to STRICT": (OUTSIDER, ["http://{details-v1}:9080/"], {"no answer"}),
    "plain text to a sniffed port": (OUTSIDER, ["http://{ratings-v1}:9080/"], {"no answer"}),
    "plain text to PERMISSIVE": (OUTSIDER, ["http://{productpage-v1}:9080/"], {"productpage-v1"}),
    "a pod's own address": (PAGE, ["http://{details-v1}:9080/"], {"503"}),
    "ALLOW_ANY": (PAGE, ["http://{outsider}:9080/", "host: example.org"], {OUTSIDER}),
    "in a Sidecar's scope": (AUDITOR, ["http://details.bookinfo/"], {"details-v1 for auditor"}),
    "out of a Sidecar's scope": (AUDITOR, ["http://{reviews}:9080/"], {"no answer"}),
    "REGISTRY_ONLY, on a known port": (AUDITOR, ["http://{outsider}/"], {"502"}),
    "REGISTRY_ONLY, on another": (AUDITOR, ["http://{outsider}:9080/"], {"no answer"}),
}
# The caller, the host and port, whether the caller speaks first, and who answers.
CONNECTIONS = {
    "a server that speaks first": (PAGE, "db", 5432, False, "db-v1"),
    "a headless service": (PAGE, "db-members", 5432, False, "db-v1"),
    "a sniffed port": (PAGE, "ratings", 7000, True, "ratings-v1"),
    "plain text to STRICT": (OUTSIDER, "{db-v1}", 5432, True, CLOSED),
    "ALLOW_ANY": (PAGE, "{outsider}", 5432, False, OUTSIDER),
    "REGISTRY_ONLY": (AUDITOR, "{outsider}", 5432, False, CLOSED),
    "out of a Sidecar's scope": (AUDITOR, "{db}", 5432, False, CLOSED),
}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((ClusterIstiod, Agent), id="ours"),
        pytest.param((ClusterIstiod, UpstreamAgent), id="istios-agent", marks=needs_upstream),
        pytest.param((UpstreamClusterIstiod, Agent), id="istios-istiod", marks=needs_upstream),
        pytest.param((UpstreamClusterIstiod, UpstreamAgent), id="all-istio", marks=needs_upstream),
    ],
)
def shop(request):
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        world = World(Path(folder))
        with world.cleanup:
            try:
                yield Shop(world, *request.param)
            finally:
                for program in world.programs:
                    print(f"--- {program.folder.name}\n{program.log[-2000:]}")  # on a failure
        for program in world.programs:
            assert "Traceback" not in program.log


@pytest.mark.parametrize("case", REQUESTS)
def test_a_request(shop, case):
    client, request, outcomes = REQUESTS[case]
    times = 60 if len(outcomes) > 1 else 3  # chance misses one of three in 10^10 runs

    assert shop.get(client, *request, times=times) == outcomes


@pytest.mark.parametrize("case", CONNECTIONS)
def test_a_connection(shop, case):
    client, host, port, speak, outcome = CONNECTIONS[case]

    assert shop.connect(client, host, port, speak=speak) == {outcome}


def test_http_on_a_sniffed_port(shop):
    # Istio's istiod needs a filter that stock Envoy lacks to tell the server that this is HTTP.
    is_told = not isinstance(shop.istiod, UpstreamClusterIstiod)

    assert shop.get(PAGE, "http://ratings:9080/") == {"ratings-v1" + " for productpage" * is_told}


def test_envoy_accepts_everything(shop):
    for name, agent in shop.agents.items():
        stats = shop.pods[name].call(agent.admin, "/stats?filter=update_rejected").text

        assert {line.rpartition(" ")[2] for line in stats.splitlines()} == {"0"}, stats
