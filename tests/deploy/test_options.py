"""The chart's optional values, as a real API server takes them."""

import json
import re

import pytest
import yaml

from meshpass_istiod.inject.options import parse_options
from tests.deploy.test_values import AWKWARD
from tests.support import chart
from tests.support.cluster import Cluster
from tests.support.world import open_world

pytestmark = pytest.mark.system

ALERTS = chart.ROOT / "deploy/prometheus/alerts.yaml"
DIGESTS = {"istiod": f"sha256:{'a' * 64}", "sidecar": f"sha256:{'b' * 64}"}
TEXTS = {f"example.com/n{index}": text for index, text in enumerate(AWKWARD)}
TERM = {"matchExpressions": [{"key": "edge", "operator": "Exists"}]}
NODES = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [TERM]}}
SOCKET = {"name": "workload-socket", "csi": {"driver": "csi.spiffe.io"}}
GATEWAY = {
    "podAnnotations": TEXTS | {"prometheus.io/scrape": "false", "istio.io/rev": "other"},
    "affinity": {"nodeAffinity": NODES},
    "priorityClassName": "edge",
    "volumes": [SOCKET, {"name": "pages", "emptyDir": {}}],
    "volumeMounts": [{"name": "pages", "mountPath": "/pages"}],
    "sourceRanges": ["203.0.113.0/24"],
    "loadBalancerClass": "example.com/balancer",
}
VALUES = {
    "tag": "1",
    "digests": DIGESTS,
    "crds": {"install": False},
    "webhooks": {"annotations": TEXTS, "reinvocationPolicy": "IfNeeded"},
    "gateways": {"edge": GATEWAY | {"replicas": 3}},
}
QUICKLY = "--disable-openapi-validation"  # the API server checks each object itself
APPS = f"/apis/apps/v1/namespaces/{chart.HOME}/deployments"
HOOKS = "/apis/admissionregistration.k8s.io/v1"


@pytest.fixture(scope="module")
def cluster():
    with open_world() as world:
        made = Cluster(world)
        chart.install(made, QUICKLY, **VALUES)
        yield made


def test_digests_pin_istiod_sidecars_and_gateways(cluster):
    settings = cluster.get(f"/api/v1/namespaces/{chart.HOME}/configmaps/meshpass-injector")
    istiod, gateway = (
        cluster.get(f"{APPS}/{name}")["spec"]["template"]["spec"]["containers"][0]["image"]
        for name in ("istiod", "meshpass-edge")
    )

    assert istiod == f"registry.example.com/meshpass/istiod:1@{DIGESTS['istiod']}"
    assert gateway == f"registry.example.com/meshpass/sidecar:1@{DIGESTS['sidecar']}"
    assert parse_options(settings["data"]["config"], "").image == gateway


def test_a_gateways_pods_and_service_get_their_values(cluster):
    pod = cluster.get(f"{APPS}/meshpass-edge")["spec"]["template"]
    service = cluster.get(f"/api/v1/namespaces/{chart.HOME}/services/meshpass-edge")["spec"]
    spec, annotations = pod["spec"], GATEWAY["podAnnotations"] | {"istio.io/rev": "default"}
    mounts = {item["name"]: item["mountPath"] for item in spec["containers"][0]["volumeMounts"]}

    assert pod["metadata"]["annotations"].items() > annotations.items()
    assert (spec["affinity"], spec["priorityClassName"]) == (GATEWAY["affinity"], "edge")
    assert spec["volumes"][-2:] == GATEWAY["volumes"]
    assert sorted(mounts) == sorted(item["name"] for item in spec["volumes"])
    assert (mounts["pages"], mounts["istio-token"]) == ("/pages", "/var/run/secrets/tokens")
    assert service["loadBalancerSourceRanges"] == GATEWAY["sourceRanges"]
    assert service["loadBalancerClass"] == GATEWAY["loadBalancerClass"]


def test_the_webhooks_get_their_values(cluster):
    (injector,) = cluster.get(f"{HOOKS}/mutatingwebhookconfigurations")["items"]
    (validator,) = cluster.get(f"{HOOKS}/validatingwebhookconfigurations")["items"]

    assert validator["metadata"]["annotations"].items() > TEXTS.items()
    assert injector["metadata"]["annotations"].items() > TEXTS.items()
    assert injector["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    assert {hook["reinvocationPolicy"] for hook in injector["webhooks"]} == {"IfNeeded"}


def test_no_upgrade_changes_the_count_that_is_an_autoscalers(cluster):
    scaling = {"enabled": True, "maxReplicas": 9, "memoryUtilization": 70}
    values = VALUES | {"autoscaling": {"enabled": True, "minReplicas": 4}}
    values["gateways"] = {"edge": GATEWAY | {"autoscaling": scaling}}

    def counts_after_upgrade():
        chart.install(cluster, QUICKLY, **values)
        return [item["spec"]["replicas"] for item in cluster.get(APPS)["items"]]

    assert counts_after_upgrade() == [4, 3]
    scale = cluster.get(f"{APPS}/meshpass-edge/scale")
    cluster.call("PUT", f"{APPS}/meshpass-edge/scale", scale | {"spec": {"replicas": 7}})
    assert counts_after_upgrade() == [4, 7]

    found = cluster.get("/apis/autoscaling/v2/horizontalpodautoscalers")["items"]
    assert [
        (
            *(spec["scaleTargetRef"]["name"], spec["minReplicas"], spec["maxReplicas"]),
            [metric["resource"]["target"]["averageUtilization"] for metric in spec["metrics"]],
        )
        for spec in (item["spec"] for item in found)
    ] == [("istiod", 4, 5, [80]), ("meshpass-edge", 2, 9, [80, 70])]


def test_the_readmes_example_has_the_supplied_alerts_and_monitors_for_its_pods():
    (example,) = re.findall(r"```yaml\n(.*?)```", (chart.CHART / "README.md").read_text(), re.S)
    items = chart.render(revision="blue", **yaml.safe_load(example))
    istiod, proxies, rule = (x for x in items if x["apiVersion"] == "monitoring.coreos.com/v1")
    pods = [item["spec"]["template"] for item in items if item["kind"] == "Deployment"]

    assert rule["spec"] == yaml.safe_load(ALERTS.read_text()), f"Copy {ALERTS} into the chart."
    for monitor, pod in zip((istiod, proxies), pods, strict=True):
        selector = monitor["spec"]["selector"].get("matchLabels", {})
        ports = [port["name"] for port in pod["spec"]["containers"][0]["ports"]]
        assert monitor["metadata"]["labels"]["release"] == "prometheus"
        assert selector.items() <= pod["metadata"]["labels"].items()
        assert monitor["spec"]["podMetricsEndpoints"][0]["port"] in ports
    keep = proxies["spec"]["podMetricsEndpoints"][0]["relabelings"][0]
    assert keep["regex"] == f"{pods[1]['metadata']['annotations']['istio.io/rev']};Running"


def test_values_reused_from_the_last_release_lack_these():
    absent = dict.fromkeys(("digests", "webhooks", "monitoring", "autoscaling"))

    assert chart.render(**absent) == chart.render()


def edge(**values):
    return {"gateways": {"edge": values}}


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"digests": {"istiod": "a" * 64}}, "digests"),
        ({"autoscaling": {"enabled": True, "minReplicas": 6}}, "above maxReplicas"),
        (
            edge(autoscaling={"enabled": True}, resources={"limits": {"memory": "1Gi"}}),
            "gateways.edge.resources.requests.cpu: set that too",
        ),
        (
            edge(volumes=[{"name": "a", "secret": {"secretName": "cacerts"}}]),
            "gateways.edge.volumes: cacerts is a Secret of istiod's",
        ),
    ],
)
def test_a_bad_value_is_refused_by_name(values, said):
    done = chart.run("helm", "template", chart.CHART, "--values=-", stdin=json.dumps(values))

    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr
