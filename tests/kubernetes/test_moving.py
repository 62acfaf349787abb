"""docs/guides/moving-from-istio.md, run as written, in a mesh of Istio's own programs."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.support import chart, pki
from tests.support.cluster import core
from tests.support.extensions import envoy_filter, patch
from tests.support.manifests import manifest, mtls
from tests.support.node import Node
from tests.support.node.workloads import Answer, call, deployment, identity
from tests.support.upstream import needs_upstream
from tests.support.web import traffic

pytestmark = [pytest.mark.system, needs_upstream]

GUIDE = (chart.ROOT / "docs/guides/moving-from-istio.md").read_text()
DOMAIN = "example.org"  # not the default, so the guide must carry it over
# What each sidecar is: who injected it, and its image.
ISTIO, OURS, OURS_UNDER_ISTIO = (
    ("default", "proxyv2"),
    ("meshpass", "sidecar"),
    ("default", "sidecar"),
)
KINDS = (
    "configmaps,secrets,services,serviceaccounts,deployments,roles,rolebindings,clusterroles,"
    "clusterrolebindings,crds,mutatingwebhookconfigurations,validatingwebhookconfigurations"
)
# Each control plane's own heartbeat and state.
RESTLESS = "-election|istio-leader|istio-ip-autoallocate|meshpass-ca-(status|ledger)"


def block(heading, language="sh"):
    return GUIDE.split(f"\n## {heading}\n")[1].split(f"```{language}\n")[1].split("```")[0]


class Mesh:
    """`api` in `shop` moves, and `teller` in `bank` stays with Istio."""

    def __init__(self, world, *before_istio):
        self.node = Node(world)
        for item in before_istio:
            self.node.cluster.apply(item)
        self.install_istio()
        # As users do, so that callers hear of a pod's end before it stops serving.
        lingering = {"lifecycle": {"preStop": {"sleep": {"seconds": 4}}}}
        probed = {"readinessProbe": {"httpGet": {"port": "http"}}}
        self.node.apply(
            *(
                core("Namespace", name, None, {"istio-injection": "enabled"})
                for name in ("shop", "bank")
            ),
            mtls("STRICT", namespace="istio-system"),
            *deployment("api", "shop", **lingering, **probed),
            *deployment("teller", "bank"),
        )
        self.verify(ISTIO)

    def install_istio(self):
        self.node.run(
            *("istioctl", "install", "--skip-confirmation", "--set=profile=minimal"),
            *("--set=hub=registry.example.com/istio", f"--set=meshConfig.trustDomain={DOMAIN}"),
            *block("Use stock Envoy under Istio", "text").split(),
        )

    def follow(self, heading):
        return self.node.run("bash", "-eo", "pipefail", "-c", block(heading))

    def pods(self):
        return self.node.ready_pods("shop", {}) + self.node.ready_pods("bank", {})

    def verify(self, api_sidecar, teller_sidecar=ISTIO):
        """Each has that sidecar, and is known to the other by its certificate."""
        api, teller = self.pods()
        assert (sidecar_of(api), sidecar_of(teller)) == (api_sidecar, teller_sidecar)
        self.node.until(lambda: call(api, "http://teller.bank") == known(api))
        self.node.until(lambda: call(teller, "http://api.shop") == known(teller))

    @contextmanager
    def losing_no_request(self):
        _, teller = self.pods()
        with traffic(lambda: call(teller, "http://api.shop")) as answers:
            yield
        assert set(answers) == {known(teller)}

    def versions(self):
        """Of every object that a control plane might write."""
        listed = json.loads(self.node.run("kubectl", "get", KINDS, "-A", "-o", "json").stdout)
        return {
            (item["kind"], metadata.get("namespace"), metadata["name"]): metadata["resourceVersion"]
            for item in listed["items"]
            if not re.search(RESTLESS, (metadata := item["metadata"])["name"])
            if (item["kind"], metadata["name"]) != ("Deployment", "api")
        }

    def root(self):
        return self.node.cluster.get("/api/v1/namespaces/istio-system/secrets/istio-ca-secret")[
            "data"
        ]["ca-cert.pem"]


def sidecar_of(pod):
    image = pod.containers["istio-proxy"].spec["image"]
    return pod.metadata["annotations"]["istio.io/rev"], re.search(r"(\w+):", image)[1]


def known(pod):
    return Answer(200, identity(pod, DOMAIN))


@pytest.fixture
def mesh(world):
    return Mesh(world)


def test_a_pod_that_istio_injected_runs_our_agent(mesh):
    with mesh.losing_no_request():
        mesh.follow("Try the sidecar alone")
    mesh.verify(OURS_UNDER_ISTIO)

    classic = {"sidecar.istio.io/nativeSidecar": "false"}
    classic["proxy.istio.io/config"] = "holdApplicationUntilProxyStarts: true"
    patch = json.dumps({"spec": {"template": {"metadata": {"annotations": classic}}}})
    native, _ = mesh.pods()
    mesh.node.run("kubectl", "patch", "deployment", "api", "-n", "shop", "--patch", patch)
    mesh.node.until(lambda: native.phase == "Succeeded", "the first pod to end")
    mesh.verify(OURS_UNDER_ISTIO)

    # Istio's hooks call `pilot-agent` by name.
    assert {"istio-proxy preStop passes", "istio-proxy exits 0"} <= set(native.events)
    assert "istio-proxy postStart passes" in mesh.pods()[0].events

    mesh.node.run(
        "kubectl", "rollout", "undo", "deployment", "api", "-n", "shop", "--to-revision=1"
    )
    mesh.node.run("kubectl", "rollout", "status", "deployment", "api", "-n", "shop")
    mesh.verify(ISTIO)


def test_a_namespace_moves_over_and_back_and_nothing_of_istios_changes(mesh):
    istios = mesh.versions()

    assert "shared" in mesh.follow("Install beside Istio").stdout
    both = mesh.versions()
    with mesh.losing_no_request():
        mesh.follow("Move a namespace")
        mesh.verify(OURS)
        assert identity(mesh.pods()[0], DOMAIN) in mesh.node.run("meshpass", "ca", "status").stdout
        mesh.follow("Move it back")
        mesh.verify(ISTIO)
    assert mesh.versions() == both  # so neither undoes the other's writes
    mesh.follow("Remove Meshpass")

    assert istios.items() <= mesh.versions().items()
    mesh.verify(ISTIO)


def test_both_sign_with_an_issuer_that_was_plugged_into_istio(world):
    issuer = pki.Authority(pki.Authority())
    files = {
        "ca-cert.pem": pki.pem_of(issuer.certificate),
        "ca-key.pem": pki.key_pem(issuer.key),
        "root-cert.pem": pki.pem_of(issuer.root),
        "cert-chain.pem": pki.pem_of(issuer.certificate, issuer.root),
    }
    texts = {name: content.decode() for name, content in files.items()}
    mesh = Mesh(world, core("Secret", "cacerts", "istio-system", stringData=texts))

    status = mesh.follow("Install beside Istio").stdout
    mesh.follow("Move a namespace")

    mesh.verify(OURS)
    assert issuer.name.rfc4514_string() in status


def test_the_check_names_what_would_be_lost(mesh):
    mesh.node.apply(envoy_filter(patch({}, "BOOTSTRAP", "MERGE"), name="tweak"))
    mesh.follow("Install beside Istio")

    checked = mesh.follow("Check your resources")

    (warning,) = re.findall("Warning: the cluster: (.*)", checked.stderr)
    assert re.match("EnvoyFilter shop/tweak: .*applyTo: not supported", warning)
    assert not mesh.node.run("kubectl", "get", "istio-io", "-A", "-l", "istio.io/rev").stdout


def test_the_shared_root_rotates_only_by_force(mesh):
    istios, root = mesh.versions(), mesh.root()
    mesh.follow("Install beside Istio")
    mesh.follow("Move a namespace")

    refused = mesh.node.run("meshpass", "ca", "rotate", check=False)

    assert refused.returncode == 1
    assert istios.items() <= mesh.versions().items()
    assert re.search("shares the root: the revision default.*--force", refused.stderr)

    mesh.node.run("meshpass", "ca", "rotate", "--force", "--wait")

    assert mesh.root() != root
    for namespace, name in ("istio-system", "istiod"), ("bank", "teller"):
        for verb in ("restart", "status"):
            mesh.node.run("kubectl", "rollout", verb, "deployment", name, "-n", namespace)
    mesh.verify(OURS)


def test_istio_leaves_and_comes_back_to_a_rotated_root(mesh):
    mesh.follow("Install beside Istio")
    mesh.node.run("bash", "-ec", block("Move a namespace").replace("shop", "bank"))
    mesh.follow("Move a namespace")
    root = mesh.root()

    with mesh.losing_no_request():
        mesh.follow("Remove Istio")
        mesh.node.run("meshpass", "ca", "rotate", "--wait")
    bad = json.dumps(manifest("Sidecar", "bad", egress=[{"hosts": ["no-slash"]}]))
    assert "meshpass.io" in mesh.node.run("kubectl", "apply", "-f-", stdin=bad, check=False).stderr
    assert mesh.root() != root
    mesh.follow("Move it back")  # its first label now leads to Meshpass
    mesh.verify(OURS, teller_sidecar=OURS)

    mesh.install_istio()
    chart.install(mesh.node.cluster, "--reuse-values", "--set-json=revisionTags=[]")
    mesh.follow("Move it back")

    mesh.verify(ISTIO, teller_sidecar=OURS)
