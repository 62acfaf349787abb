"""Releases on a real API server, controllers and kube-proxy, with istiod's pods running."""

import json
import re

import pytest

from meshpass_istiod.inject.registration import MUTATING, VALIDATING
from meshpass_istiod.kube import kinds
from tests.support import chart
from tests.support.chart import HOME
from tests.support.cluster import core, path_of
from tests.support.crds import KINDS, crd
from tests.support.manifests import manifest
from tests.support.node import Node
from tests.support.world import open_world

pytestmark = pytest.mark.system

GUIDE = (chart.ROOT / "docs/guides/install-on-kubernetes.md").read_text()
BLOCKS = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
HUB, _, INSTALL, UPGRADE, ROLLBACK, UNINSTALL = BLOCKS
REVISION, LEGACY, INJECT = "istio.io/rev", "istio-injection", "sidecar.istio.io/inject"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


def istios(kind):
    """Stands for Istio's CRD, which has a schema."""
    item = crd(kind)
    item["metadata"] = {"name": item["metadata"]["name"]}
    for version in item["spec"]["versions"]:
        version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    return item


class Site:
    """The guide's release, beside the revision `blue`, which has no istiod."""

    def __init__(self, world):
        self.node = Node(world)
        self.cluster = cluster = self.node.cluster
        # istiod's own pods must start here, while their webhook is down.
        cluster.create_namespace(HOME, **RESTRICTED, **{LEGACY: "enabled"})
        cluster.apply(istios("Gateway"))
        self.follow(INSTALL)
        chart.install(cluster, release="blue", revision="blue", replicas=0)
        self.until_insisting()

    def follow(self, block):
        self.node.run("sh", "-ec", HUB + block)

    def webhooks(self, suffix=""):
        names = {MUTATING: "injector", VALIDATING: "validator"}
        paths = (kind.path(name=f"meshpass-{name}{suffix}-{HOME}") for kind, name in names.items())
        return [self.cluster.get(path) for path in paths]

    def until_insisting(self):
        def is_settled():
            found = self.webhooks()
            owners = [item["manager"] for one in found for item in one["metadata"]["managedFields"]]
            return "meshpass-istiod" not in owners and all(
                hook["failurePolicy"] == "Fail" and hook["clientConfig"].get("caBundle")
                for one in found
                for hook in one["webhooks"]
            )

        self.node.until(is_settled, "istiod to set up its webhooks")

    def attempt(self, item):
        """A dry run: the object as it would be stored, or the refusal."""
        return json.loads(self.cluster.request("POST", f"{path_of(item)}?dryRun=All", item)[1])

    def injector_of(self, namespace, labels=None):
        """The revision that is asked about such a pod, if any."""
        spec = {"containers": [{"name": "app", "image": "app"}]}
        made = self.attempt(core("Pod", "web", namespace, labels, spec=spec))
        if made["kind"] == "Pod":
            return made["metadata"].get("annotations", {}).get(REVISION)
        return "blue" if "istiod-blue.istio-system.svc" in made["message"] else made["message"]

    def definition(self, kind):
        return self.cluster.get(kinds.CRDS.path(name=crd(kind)["metadata"]["name"]))

    def root(self):
        return self.cluster.get(kinds.SECRETS.path(HOME, "istio-ca-secret"))["data"]


@pytest.fixture(scope="module")
def site():
    with open_world() as world:
        yield Site(world)


def test_two_replicas_run_where_only_restricted_pods_may(site):
    site.node.ready_pods(HOME, {"app": "istiod"}, count=2)
    budget = "/apis/policy/v1/namespaces/istio-system/poddisruptionbudgets/istiod"

    site.node.until(lambda: site.cluster.get(budget)["status"]["disruptionsAllowed"] == 1)
    assert "violates PodSecurity" in site.injector_of(HOME, {INJECT: "false"})


@pytest.mark.parametrize(
    ("namespace", "labels", "expected"),
    [
        # For a pod with no label, INJECT true, REVISION default, REVISION blue, and both.
        ("plain", {}, [None, "default", "default", "blue", "blue"]),
        ("enabled", {LEGACY: "enabled"}, ["default"] * 5),
        ("disabled", {LEGACY: "disabled"}, [None] * 5),
        ("unrevised", {REVISION: "default"}, ["default"] * 5),
        ("blue", {REVISION: "blue"}, ["blue"] * 5),
        ("green", {REVISION: "green"}, [None] * 5),
        ("both", {REVISION: "blue", LEGACY: "enabled"}, ["default"] * 5),
        ("kube-system", {REVISION: "blue"}, [None] * 5),
    ],
)
def test_labels_choose_one_injector(site, namespace, labels, expected):
    site.cluster.create_namespace(namespace, **labels)
    site.node.until(lambda: site.cluster.get(kinds.SERVICE_ACCOUNTS.path(namespace, "default")))
    pods = [{}, {INJECT: "true"}, {REVISION: "default"}, {REVISION: "blue"}]
    pods.append({INJECT: "true", REVISION: "blue"})

    assert [site.injector_of(namespace, pod) for pod in pods] == expected
    assert {site.injector_of(namespace, pod | {INJECT: "false"}) for pod in pods} == {None}


def test_a_typo_reaches_the_validator_that_its_label_names(site):
    typo = manifest("AuthorizationPolicy", "typo", "shop", rulez=[])
    assert "rulez" in site.attempt(typo)["message"]

    typo["metadata"]["labels"] = {REVISION: "blue"}
    assert site.attempt(typo)["spec"] == {"rulez": []}
    (hook,) = site.webhooks("-blue")[1]["webhooks"]
    assert (hook["failurePolicy"], hook["clientConfig"].get("caBundle")) == ("Ignore", None)


def test_each_version_is_served_with_its_short_name_and_columns(site):
    for kind, (group, versions) in KINDS.items():
        for version in versions:
            item = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {}}
            assert site.cluster.request("GET", path_of(item))[0] == 200
    entry = site.cluster.apply(manifest("WorkloadEntry", "vm", "shop", address="192.0.2.1"))
    status = {"status": {"conditions": [{"type": "Healthy", "status": "True"}]}}
    site.cluster.call("PATCH", f"{path_of(entry)}/vm/status", status)

    table = site.node.run("kubectl", "get", "we", "-n", "shop").stdout
    assert re.search(r"ADDRESS +ACCOUNT +HEALTHY +AGE\nvm +192.0.2.1 +True ", table)


@pytest.mark.parametrize(
    ("revision", "labels"),
    [("blue", {}), ("old", {REVISION: "old"}), ("stable", {"istio.io/tag": "stable"})],
)
def test_a_revision_that_is_taken_is_refused(site, revision, labels):
    other = core("MutatingWebhookConfiguration", "istios", None, labels)
    site.cluster.apply(other | {"apiVersion": MUTATING.api_version})

    with pytest.raises(AssertionError, match=f"already injects for the revision {revision}"):
        chart.install(site.cluster, namespace="default", revision=revision)


def test_the_guides_upgrade_rollback_and_uninstall_keep_what_is_not_helms(site):
    def generations():
        """Any change would show here, even one that istiod has undone since."""
        return [item["metadata"]["generation"] for item in site.webhooks()]

    def mesh():
        return site.cluster.get(kinds.CONFIG_MAPS.path(HOME, "istio"))["data"]["mesh"]

    policy = site.cluster.apply(manifest("AuthorizationPolicy", "deny", "shop"))
    root, before = site.root(), generations()

    site.follow(UPGRADE)
    assert generations() == before
    assert "REGISTRY_ONLY" in mesh()

    site.follow(ROLLBACK)
    assert "REGISTRY_ONLY" not in mesh()
    site.until_insisting()

    taken_over = istios("Telemetry")
    path = kinds.CRDS.path(name=taken_over["metadata"]["name"])
    site.cluster.call("PATCH", path, {"spec": taken_over["spec"]})
    site.follow(UPGRADE)
    site.follow(UNINSTALL)
    for kind in ("Gateway", "Telemetry"):
        assert site.definition(kind)["spec"]["versions"] == istios(kind)["spec"]["versions"]
    assert site.webhooks() == [None, None]
    assert site.cluster.get(f"{path_of(policy)}/deny") == policy

    chart.install(site.cluster, "--wait")
    site.until_insisting()
    assert site.root() == root
    bundle = site.webhooks()[0]["webhooks"][0]["clientConfig"]["caBundle"]
    assert bundle == root["ca-cert.pem"]
