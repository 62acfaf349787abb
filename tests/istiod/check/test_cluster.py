"""A real API server, with no istiod."""

import json

import pytest
import yaml

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.check.inputs import cluster as reader
from tests.istiod.check.checking import (
    allowing,
    assert_says,
    deployment,
    gateway,
    invoke,
    istiod,
    lines,
    mesh_map,
    report,
    route,
    rule,
)
from tests.istiod.check.test_diff import changed_lines
from tests.istiod.check.test_revocations import revocations
from tests.istiod.translate.ingress import ingresses
from tests.support import chart, pki
from tests.support.cluster import Cluster, core, pod, service
from tests.support.crds import install_crds
from tests.support.extensions import envoy_filter, patch
from tests.support.manifests import manifest, mtls
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.support.world import open_world

pytestmark = pytest.mark.system

RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1"}
TPROXY = {"sidecar.istio.io/interceptionMode": "TPROXY"}
HTTP_ROUTES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "httproutes.gateway.networking.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": "gateway.networking.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "HTTPRoute", "plural": "httproutes"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}
FINDINGS = [
    ("error", "EnvoyFilter shop/tweak", "spec.priority"),
    ("error", "HTTPRoute shop/web", 'add group: ""'),
    ("error", "Ingress shop/web", "there is no gateway with istio=ingressgateway"),
    ("error", "Namespace bank", "ambient"),
    ("error", "Namespace shop", "no injector serves istio-injection=enabled"),
    ("error", "Secret istio-system/remote", "across clusters"),
    ("error", "Deployment shop/old", "TPROXY"),
    ("error", "Pod shop/other-abc-0", "TPROXY"),
    ("error", "VirtualService shop/lost", "there is no service gone.shop"),
    ("error", "VirtualService shop/lost", "there is no Gateway shop/gone"),
    ("error", "Gateway shop/edge", "there is no Secret absent"),
    ("warning", "Gateway shop/edge", "there is no workload with istio=edge"),
    ("warning", "AuthorizationPolicy", "there is no ServiceAccount shop/gone"),
    ("warning", "PeerAuthentication", "labelled for the revision 'default'"),
    ("warning", "Service shop/sticky", "sessionAffinity"),
    ("warning", "ConfigMap istio-system/istio:", "proxyHttpPort"),
    ("warning", "Deployment istio-system/istiod", "PILOT_ENABLE_QUIC_LISTENERS"),
]


def replica(owner, number):
    """As Istio's injector leaves it."""
    containers = [{"name": name, "image": name} for name in ("app", "istio-proxy")]
    spec = {"serviceAccountName": "web", "containers": containers}
    pod = core("Pod", f"{owner}-abc-{number}", "shop", {"pod-template-hash": "abc"}, spec=spec)
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{owner}-abc", "uid": "1"}
    pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    pod["metadata"]["annotations"] = TPROXY | {
        "sidecar.istio.io/status": "{}",
        "istio.io/rev": "default",
    }
    return pod


@pytest.fixture(scope="module")
def cluster():
    with open_world() as world:
        cluster = Cluster(world)
        cluster.apply(HTTP_ROUTES)
        install_crds(cluster)
        until(lambda: "gateway.networking" in json.dumps(cluster.get("/apis")))
        cluster.create_namespace("shop", **{"istio-injection": "enabled"})
        cluster.create_namespace("bank", **{"istio.io/dataplane-mode": "ambient"})
        cluster.create_account("shop", "web")
        of_istio = mtls("STRICT")
        of_istio["metadata"]["labels"] = {"istio.io/rev": "default"}
        parent = {"parentRefs": [{"kind": "Service", "name": "web"}]}
        cluster.apply(
            *(service("web"), deployment(), rule("v1"), route(subset="v1"), of_istio),
            *(mesh_map(proxyHttpPort=15002), mesh_map("istio-next", protocolDetectionTimeout="1s")),
            istiod(PILOT_ENABLE_QUIC_LISTENERS="true"),
            manifest("EnvoyFilter", "tweak", priority="high")
            | {"apiVersion": "networking.istio.io/v1alpha3"},
            core("HTTPRoute", "web", "shop", spec=parent)
            | {"apiVersion": "gateway.networking.k8s.io/v1"},
            core(
                "Secret",
                "remote",
                "istio-system",
                {"istio/multiCluster": "true"},
                stringData={"a": "b"},
            ),
            ingresses.ingress("web", ingresses.rule("a.example", ingresses.path("/", "web"))),
            *(deployment("old", annotations=TPROXY), deployment("plain", "bank", None, TPROXY)),
            *(replica(owner, number) for owner in ("old", "other") for number in (0, 1)),
            route("lost", gateways=["gone"], host="gone"),
            gateway("*", protocol="HTTPS", tls={"mode": "SIMPLE", "credentialName": "absent"}),
            allowing(serviceAccounts=["web", "gone"]),
            service("sticky", sessionAffinity="ClientIP"),
        )
        yield cluster


def as_account(cluster, name, rules):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "bank"}]
    token = cluster.token("bank", name, audiences=())
    cluster.apply(
        core("ClusterRole", name, None, rules=rules) | RBAC,
        core("ClusterRoleBinding", name, None, roleRef=reference, subjects=subjects) | RBAC,
    )
    return cluster.write_kubeconfig(cluster.folder / name, token)


def documented_rules():
    page = (chart.ROOT / "docs/reference/meshpass-check.md").read_text()
    return yaml.safe_load(page.split("```yaml\n")[1].split("```")[0])["rules"]


def test_the_documented_role_finds_all_that_would_not_be_honoured(cluster, monkeypatch):
    monkeypatch.setattr(reader, "_PAGE_SIZE", 2)
    monkeypatch.setenv("KUBECONFIG", str(as_account(cluster, "reader", documented_rules())))

    until(lambda: invoke("--cluster").exit_code == 3, "the role to apply")

    assert_says(lines(options=["--cluster"]), *FINDINGS)


def test_each_missing_permission_is_named_and_the_rest_is_checked(cluster):
    groups = ["networking.istio.io", "gateway.networking.k8s.io"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]
    kubeconfig = as_account(cluster, "narrow", rules)

    found = until(lambda: (it := report("--kubeconfig", kubeconfig))["findings"] and it)

    assert found["status"] == 1
    assert {
        "the permission to list secrets in all namespaces is missing",
        "the permission to list deployments.apps in all namespaces is missing",
        "the permission to get configmaps/istio in istio-system is missing",
    } < set(found["incomplete"])
    severities = {item["message"]: item["severity"] for item in found["findings"]}
    assert severities["there is no Gateway shop/gone"] == "error"
    assert severities["no service gone.shop.svc.cluster.local is in what could be read"] == "note"


def test_a_revision_has_its_own_settings(cluster):
    found = invoke("--kubeconfig", cluster.kubeconfig, "--revision", "next").stdout
    absent = report("--kubeconfig", cluster.kubeconfig, "--revision", "nxet")

    assert "protocolDetectionTimeout" in found
    assert "proxyHttpPort" not in found
    assert absent["status"] == 1
    assert_says(absent["incomplete"], ("no ConfigMap istio-system/istio-nxet",))


def test_a_diff_starts_from_the_filters_that_the_cluster_has(cluster):
    def timeout(value):
        match = {
            "cluster": {"service": "web.shop.svc.cluster.local"},
            "context": "SIDECAR_OUTBOUND",
        }
        return envoy_filter(patch({"connectTimeout": value}, "CLUSTER", "MERGE", **match))

    def changed(*objects):
        options = ["--kubeconfig", cluster.kubeconfig, "--diff=shop/web", *["-"] * bool(objects)]
        found = report(*options, stdin=yaml.safe_dump_all(objects))["diff"]["changes"]
        return [line for item in found for line in changed_lines(item)]

    cluster.apply(timeout("3s"))
    try:
        assert changed() == ["-connect_timeout: 10s", "+connect_timeout: 3s"]
        assert changed(timeout("4s")) == ["-connect_timeout: 3s", "+connect_timeout: 4s"]
        assert changed(timeout("3s"), rule("v1", "v2")) == []
        assert changed(timeout("3s")) == changed(timeout("soon")) == []
    finally:
        cluster.delete(timeout("3s"))


def test_files_are_checked_as_they_would_apply(cluster):
    def against(*objects):
        return lines(*objects, options=["-", "--kubeconfig", cluster.kubeconfig])

    assert against(route("sticky", subset="v1")) == []
    assert_says(against(route(host="api")), ("error", "there is no service api.shop"))
    assert_says(against(rule("v2")), ("error", "VirtualService shop/web", "has the subset v1"))
    assert_says(
        against(route("a", hosts=["web"])), ("warning", "shop/a: ", "by VirtualService shop/web")
    )


def test_a_template_that_asks_for_an_absent_injector_is_found_unless_the_files_add_it(cluster):
    def against(*objects):
        found = lines(*objects, options=["-", "--kubeconfig", cluster.kubeconfig])
        return [line for line in found if "injector serves" in line]

    asking = deployment("new", "default", {"istio.io/rev": "default"})

    assert_says(against(asking), ("error", "default/new", "spec.template.metadata.labels"))
    assert against(asking, *chart.render("MutatingWebhookConfiguration")) == []


def test_an_entry_for_a_services_cluster_ip_is_found(cluster):
    address = cluster.get("/api/v1/namespaces/shop/services/web")["spec"]["clusterIP"]
    entry = manifest("ServiceEntry", "web", "bank", hosts=["a.example"], addresses=[address])
    cluster.apply(entry)
    try:
        found = lines(options=["--kubeconfig", cluster.kubeconfig])
    finally:
        cluster.delete(entry)

    assert_says(
        [line for line in found if "meshWideNamespaces" in line],
        ("warning", "ServiceEntry bank/web", f"{address} belongs to Service shop/web"),
    )


def test_an_entry_for_the_address_of_a_services_pod_is_found(cluster):
    web = pod("shop", "web-0", "default", {"app": "web"})
    entry = manifest("ServiceEntry", "web", "bank", hosts=["a.example"], addresses=["10.1.0.1"])
    cluster.create_account("shop", "default")
    cluster.apply(web, entry)
    try:
        cluster.run_pod(web, "10.1.0.1")
        found = lines(options=["--kubeconfig", cluster.kubeconfig])
    finally:
        cluster.delete(entry)
        cluster.delete(web)

    assert_says(
        [line for line in found if "meshWideNamespaces" in line],
        ("warning", "ServiceEntry bank/web", "10.1.0.1 belongs to Service shop/web"),
    )


def test_no_secrets_data_is_fetched(cluster, monkeypatch):
    seen, item = [], reader._item
    monkeypatch.setattr(reader, "_item", lambda *given: seen.append(given) or item(*given))

    invoke("--kubeconfig", cluster.kubeconfig)

    (secret,) = (content for kind, _, content in seen if kind == "Secret")
    assert secret.keys() == {"apiVersion", "kind", "metadata"}


def test_a_cluster_that_does_not_answer_is_named(cluster, tmp_path):
    port = free_port()
    text = cluster.kubeconfig.read_text().replace(f":{cluster.port}", f":{port}")
    (path := tmp_path / "kubeconfig").write_text(text)

    with pytest.raises(MeshpassError, match=f"the API server at https://127.0.0.1:{port}"):
        invoke("--kubeconfig", path)


def test_the_documented_role_finds_revocations_and_revokers_before_the_upgrade(cluster):
    earlier = istiod()
    earlier["metadata"] |= {
        "name": "istiod-old",
        "labels": {"app": "istiod", "app.kubernetes.io/version": "0.1.0"},
    }

    def role(name, *more):
        maps = {"apiGroups": [""], "resources": ["configmaps"]}
        rules = [
            maps | {"resourceNames": ["meshpass-ca-status", *more], "verbs": ["get"]},
            maps | {"resourceNames": ["meshpass-revocations"], "verbs": ["get", "update"]},
        ]
        return core("Role", name, "istio-system", rules=rules) | RBAC

    listed = revocations(json.dumps({"version": 1, "revoked": {pki.WEB: "2026-01-01T00:00:00Z"}}))
    cluster.apply(listed, role("released"), role("upgraded", "meshpass-ca-ledger"))
    options = ["--kubeconfig", as_account(cluster, "upgrader", documented_rules())]
    cluster.apply(earlier)
    try:
        until(lambda: not report(*options)["incomplete"], "the role to apply")
        found = lines(options=options)
    finally:
        cluster.delete(earlier)

    assert_says(
        [line for line in found if "revoke" in line],
        ("note", pki.WEB, "gets no calls"),
        ("warning", "Role istio-system/released", "needs --force"),
    )
