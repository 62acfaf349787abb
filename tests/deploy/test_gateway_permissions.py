"""What the chart lets istiod do for the Gateway API, on a real API server."""

import json

import pytest
import yaml

from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME
from tests.support import chart
from tests.support.cluster import Cluster, core, path_of
from tests.support.waiting import until
from tests.support.world import open_world

pytestmark = pytest.mark.system

ISTIOD = "--as=system:serviceaccount:istio-system:istiod"
OWNER = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "name": "a", "uid": "1"}
LABELS = {GATEWAY_NAME: "a"}
SECURITY = {"allowPrivilegeEscalation": False, "runAsNonRoot": True, "capabilities": {}}
CONTAINER = {"name": "proxy", "image": "proxy", "securityContext": SECURITY}
SECRET = {"name": "keys", "key": "key"}


def owned(item):
    return item | {"metadata": item["metadata"] | {"ownerReferences": [OWNER]}}


def deployment(container=(), **fields):
    pod = {"automountServiceAccountToken": False, "containers": [CONTAINER | dict(container)]}
    template = {"metadata": {"labels": LABELS}, "spec": pod | fields}
    spec = {"selector": {"matchLabels": LABELS}, "template": template}
    return owned(core("Deployment", "a", "default", spec=spec)) | {"apiVersion": "apps/v1"}


def service(**fields):
    spec = {"selector": LABELS, "ports": [{"port": 80}]} | fields
    return owned(core("Service", "a", "default", spec=spec))


def projected(source):
    return deployment(volumes=[{"name": "a", "projected": {"sources": [source]}}])


def refusal(cluster, verb, item):
    """Returns "" if istiod may do that."""
    arguments = (verb, ISTIOD, "--dry-run=server", "--filename=-")
    done = chart.run("kubectl", *arguments, cluster=cluster, stdin=json.dumps(item))
    return done.stderr if done.returncode else ""


@pytest.fixture(scope="module")
def cluster():
    with open_world() as world:
        cluster = Cluster(world)
        kinds = ("ClusterRole", "ValidatingAdmissionPolicy")
        cluster.apply(*chart.render(*kinds, *(f"{kind}Binding" for kind in kinds)))
        account = core("ServiceAccount", "a", "default")
        until(lambda: "a Gateway owns" in refusal(cluster, "create", account), "the policy")
        yield cluster


def test_istiod_writes_only_what_a_gateway_owns(cluster):
    theirs = core("ServiceAccount", "theirs", "default")
    cluster.apply(theirs)
    patch = json.dumps({"metadata": {"ownerReferences": [OWNER]}})
    adopting = ("patch", ISTIOD, "serviceaccount/theirs", "--type=merge", f"--patch={patch}")

    assert refusal(cluster, "create", deployment()) == refusal(cluster, "create", service()) == ""
    assert "a Gateway owns" in refusal(cluster, "delete", theirs)
    assert "a Gateway owns" in chart.run("kubectl", *adopting, cluster=cluster).stderr
    assert "ownerReferences" not in cluster.get(f"{path_of(theirs)}/theirs")["metadata"]


@pytest.mark.parametrize(
    ("item", "said"),
    [
        (service(externalIPs=["192.0.2.1"]), "no external IP"),
        (service(selector={"app": "database"}), "selects a gateway's pods"),
        (deployment(hostNetwork=True), "no access to its node"),
        (deployment({"securityContext": SECURITY | {"runAsNonRoot": False}}), "no privilege"),
        (deployment(automountServiceAccountToken=True), "no token"),
        (deployment(volumes=[{"name": "a", "secret": {"secretName": "keys"}}]), "no Secret"),
        (deployment({"env": [{"name": "A", "valueFrom": {"secretKeyRef": SECRET}}]}), "no Secret"),
        (deployment(volumes=[{"name": "a", "configMap": {"name": "keys"}}]), "no other volume"),
        (
            deployment({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": SECRET}}]}),
            "no other",
        ),
        (projected({"secret": {"name": "keys"}}), "no Secret"),
        (projected({"serviceAccountToken": {"path": "token"}}), "no token"),
    ],
)
def test_istiod_cannot_give_a_gateway_more_than_it_needs(cluster, item, said):
    assert said in refusal(cluster, "create", item)


def permissions(items):
    rules = (rule for item in items for rule in item.get("rules", ()))
    return {
        (resource, verb, name)
        for rule in rules
        for resource in rule.get("resources", ())
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


def test_one_value_takes_the_feature_and_its_permissions_away():
    on, off = chart.render(), chart.render(gatewayApi={"enabled": False})
    added = {(resource, verb) for resource, verb, _ in permissions(on) - permissions(off)}
    (pod,) = (item["spec"]["template"] for item in off if item["kind"] == "Deployment")

    assert {("deployments", "create"), ("httproutes", "watch"), ("ingresses", "watch")} <= added
    assert not {resource for resource, _ in added} & {"secrets", "configmaps", "pods", "*"}
    assert not {"deployments", "gateways", "ingresses"} & {item[0] for item in permissions(off)}
    assert {"name": "PILOT_ENABLE_GATEWAY_API", "value": "false"} in pod["spec"]["containers"][0][
        "env"
    ]
    assert "ValidatingAdmissionPolicy" not in {item["kind"] for item in off}


def test_where_no_admission_policy_can_limit_it_istiod_deploys_nothing():
    text = chart.output_of("helm", "template", "meshpass", chart.CHART, "--kube-version=1.29.9")
    found = permissions(filter(None, yaml.load_all(text, yaml.CSafeLoader)))
    deployed = ("deployments", "services", "serviceaccounts")

    assert {verb for resource, verb, _ in found if resource in deployed} == {"get", "list", "watch"}
    assert ("gateways/status", "patch", "") in found
