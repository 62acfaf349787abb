"""Tags and upgrades, in one cluster that behaves as OpenShift, private GKE and AKS all do.

The tests share their releases, and each starts from where the one before has left them.
"""

import json
import time
from functools import partial

import pytest
from typer.testing import CliRunner

from meshpass_cli.main import app
from meshpass_istiod.inject.registration import MUTATING, VALIDATING
from meshpass_istiod.kube import kinds
from tests.docs.pages import blocks
from tests.istiod.check.checking import assert_says
from tests.istiod.controllers.resources import gateway
from tests.istiod.inject.conftest import containers_of
from tests.support import chart, platforms
from tests.support.chart import HOME
from tests.support.cluster import core, path_of
from tests.support.crds import install_gateway_crds
from tests.support.manifests import manifest, mtls
from tests.support.node import Node
from tests.support.node.workloads import Answer, call, deployment, identity
from tests.support.platforms import FIRST_ID, LAST_ID
from tests.support.web import traffic
from tests.support.world import open_world

pytestmark = pytest.mark.system

REVISION = "istio.io/rev"
MAY_CAPTURE = {platforms.MAY_CAPTURE: ""}
SMALL = {"replicas": 1, "webhookPort": 10250}
INSTALL_NEXT, GIVE_TAG, TAKE_TAG, _ = blocks("guides/revision-tags.md")


class Site:
    """The release `meshpass` is the revision `blue`, and has no tags yet."""

    def __init__(self, world):
        self.node = node = Node(world)
        self.cluster = node.cluster
        platforms.add_gke_firewall(node)
        self.openshift = world.keep(platforms.OpenShift(node))
        self.openshift.create_namespace(HOME)
        self.openshift.create_namespace("shop", {"istio-injection": "enabled"})
        self.openshift.create_namespace("bank", {REVISION: "stable"})
        self.openshift.create_namespace("edge")
        install_gateway_crds(self.cluster)
        gateways = {"ingressgateway": {"replicas": 1, "serviceType": "ClusterIP"}}
        chart.install(self.cluster, revision="blue", gateways=gateways, **SMALL)
        node.ready_pods(HOME, {"app": "istiod"})

    def upgrade(self, *flags, **values):
        chart.install(self.cluster, "--reuse-values", *flags, **values)

    def roll_back(self, revision):
        chart.output_of("helm", "rollback", "meshpass", revision, "-n", HOME, cluster=self.cluster)

    def attempt(self, namespace, annotations=MAY_CAPTURE, *containers):
        """A dry run: the pod as it would be stored, or the refusal."""
        spec = {"containers": [{"name": "app", "image": "app"}, *containers]}
        pod = core("Pod", "trial", namespace, spec=spec)
        pod["metadata"]["annotations"] = annotations
        return self.dry_run(pod)

    def dry_run(self, item):
        return json.loads(self.cluster.request("POST", f"{path_of(item)}?dryRun=All", item)[1])

    def injector_of(self, namespace):
        made = self.attempt(namespace)
        return made["metadata"]["annotations"].get(REVISION) if "spec" in made else "refused"

    def until_injector(self, revision):
        self.node.until(lambda: {*map(self.injector_of, ("shop", "bank"))} == {revision})

    def status(self):
        """It runs in this process, which is quick."""
        command = ["status", "--json", f"--kubeconfig={self.cluster.kubeconfig}"]
        done = self.node.hub.call(CliRunner().invoke, app, command)
        return done.exit_code, json.loads(done.stdout or "{}").get("errors", [])

    def edge_revision(self):
        found = self.cluster.get(kinds.DEPLOYMENTS.path("edge", "edge-meshpass"))
        return found and found["spec"]["template"]["metadata"]["annotations"][REVISION]


@pytest.fixture(scope="module")
def site():
    with open_world() as world:
        yield Site(world)


def user_of(pod, container):
    return int(pod.exec(container, "cat", "/proc/1/status").stdout.split("Uid:")[1].split()[0])


def test_labels_that_nobody_serves_are_errors_until_a_release_has_their_tags(site):
    assert site.injector_of("shop") is site.injector_of("bank") is None
    code, errors = site.node.until(lambda: "injector serves" in str(now := site.status()) and now)
    assert code == 3
    assert_says(
        [line for line in errors if "injector serves" in line],
        ("Namespace", "bank:", "no injector serves istio.io/rev=stable"),
        ("Namespace", "shop:", "no injector serves istio-injection=enabled"),
    )

    site.upgrade(revisionTags=["default", "stable"])

    site.until_injector("blue")
    site.node.until(lambda: site.status() == (0, []))


def test_pods_run_with_the_ids_of_their_namespace_and_their_traffic_is_captured(site):
    node = site.node
    node.apply(mtls("STRICT"), *deployment("api", "shop", MAY_CAPTURE), gateway("edge"))

    (api,), (edge,) = node.ready_pods("shop", {}), node.ready_pods("edge", {})
    (istiod,) = node.ready_pods(HOME, {"app": "istiod"})
    (ingress,) = node.ready_pods(HOME, {"istio": "ingressgateway"})

    assert user_of(istiod, "discovery") == user_of(ingress, "istio-proxy") == FIRST_ID
    assert user_of(api, "istio-proxy") == user_of(edge, "istio-proxy") == LAST_ID
    node.until(lambda: call(api, "http://api.shop") == Answer(200, identity(api)))
    assert node.run("curl", "-sm15", f"{api.address}:8080", check=False).returncode in (52, 56)


def test_no_moment_comes_at_which_a_rollback_would_conflict_with_istiod(site):
    path = VALIDATING.path(name=f"meshpass-validator-blue-{HOME}")

    def versions_through_ignore():
        query = f"watch=true&timeoutSeconds=1&resourceVersion={before}"
        events = site.cluster.request("GET", f"{VALIDATING.path()}?{query}")[1].splitlines()
        found = [json.loads(event)["object"] for event in events]
        policies = [item["webhooks"][0]["failurePolicy"] for item in found]
        return "Ignore" in policies and policies[-1] == "Fail" and found

    before = site.cluster.get(path)["metadata"]["resourceVersion"]
    site.roll_back(1)  # which has stored `Ignore`

    versions = site.node.until(versions_through_ignore)
    assert {
        (owner["manager"], owner["operation"], "f:caBundle" in json.dumps(owner))
        for item in versions
        for owner in item["metadata"]["managedFields"]
        if "f:failurePolicy" in json.dumps(owner)
    } == {("helm", "Apply", False)}
    typo = manifest("AuthorizationPolicy", "typo", "shop", rulez=[])
    typo["metadata"]["labels"] = {REVISION: "blue"}
    site.node.until(lambda: "rulez" in site.dry_run(typo).get("message", ""))


def test_aks_edits_stop_neither_an_upgrade_nor_a_rollback(site):
    name = f"meshpass-injector-blue-{HOME}"

    def until_edited():
        platforms.enforce_as_aks(site.cluster, name)
        site.node.until(lambda: "admissionsenforcer" not in json.dumps(webhooks()))

    def webhooks():
        return site.cluster.get(MUTATING.path(name=name))

    until_edited()
    site.roll_back(2)
    until_edited()
    site.upgrade(injector={"cni": True, "multusNetwork": "default/istio-cni"})

    for hook in webhooks()["webhooks"]:
        assert hook["namespaceSelector"]["matchExpressions"][-2:] == platforms.AKS_REQUIREMENTS


def test_with_the_cni_plugin_a_sidecar_needs_no_other_constraint(site):
    own = {"name": "istio-proxy", "image": "auto"}  # OpenShift gives it the application's user

    def admitted_with_a_sidecar():
        made = site.attempt("shop", {}, own)
        return REVISION in made["metadata"].get("annotations", {}) and made

    pod = site.node.until(admitted_with_a_sidecar)

    users = {name: x["securityContext"]["runAsUser"] for name, x in containers_of(pod).items()}
    assert users == {"app": FIRST_ID, "istio-validation": LAST_ID, "istio-proxy": LAST_ID}
    assert pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"] == "default/istio-cni"


def test_the_guide_moves_tags_and_no_pod_goes_without_a_sidecar(site):
    def follow(block):
        site.node.run("bash", "-eo", "pipefail", "-c", block)

    assert site.edge_revision() == "blue"
    follow(INSTALL_NEXT)
    # The pause leaves the processor to helm, and to the istiod that is to take over.
    with traffic(lambda: time.sleep(0.05) or site.injector_of("shop")) as injectors:
        follow(GIVE_TAG)
        follow(TAKE_TAG)
        site.until_injector("green")

    assert {"blue"} <= set(injectors) <= {"blue", "green", "refused"}
    site.node.until(lambda: site.edge_revision() == "green")


def test_an_upgrade_repeats_what_aks_owns_where_no_istiod_has_freed_it(site):
    install = partial(chart.install, site.cluster, release="idle", revision="idle", replicas=0)
    install(revisionTags=["spare"])
    platforms.enforce_as_aks(site.cluster, name := f"meshpass-injector-idle-{HOME}")

    install(revisionTags=[])

    assert len(site.cluster.get(MUTATING.path(name=name))["webhooks"]) == 2


def test_a_tag_and_a_revision_cannot_have_one_name(site):
    with pytest.raises(AssertionError, match="green is the revision of meshpass-injector-green"):
        site.upgrade(revisionTags=["green"])
    with pytest.raises(AssertionError, match="already injects for the revision stable"):
        chart.install(site.cluster, release="stable", revision="stable")
