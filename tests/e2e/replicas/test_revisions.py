"""Beside another control plane, on a real API server."""

import json
import time

import pytest

from meshpass._internal.clock import format_time
from tests.e2e.replicas.test_labels import of
from tests.istiod.ca.keys.cluster_mesh import files_of, serials, until_unready
from tests.istiod.ca.rotation.commands import Operator
from tests.support import manifests, pki
from tests.support.cluster import Cluster, ClusterIstiod, core, service
from tests.support.crds import install_crds
from tests.support.observer import Observer
from tests.support.upstream import needs_upstream
from tests.support.upstream_cluster import UpstreamClusterIstiod
from tests.support.waiting import until

pytestmark = pytest.mark.system

ISTIOD = {"app": "istiod", "istio.io/rev": "default"}


def revision(mesh, name, **variables):
    maps = {"PILOT_CA_CERT_CONFIGMAP": f"{mesh.roots_map}-{name}"}
    maps["PILOT_CRL_CONFIGMAP"] = f"{mesh.crls_map}-{name}"
    return mesh.istiod(REVISION=name, **maps | variables)


def operator(mesh):
    return Operator(mesh.world, "--kubeconfig", mesh.cluster.kubeconfig, "-n", mesh.namespace)


def istiods_service(namespace):
    item = service("istiod", namespace)
    item["metadata"]["labels"] = ISTIOD
    return item


def lock(namespace, renewed):
    item = core("ConfigMap", "istio-namespace-controller-election", namespace)
    record = json.dumps({"holderIdentity": "istiod-0", "renewTime": format_time(renewed)})
    item["metadata"]["annotations"] = {"control-plane.alpha.kubernetes.io/leader": record}
    return item


def test_two_revisions_have_their_own_settings_and_one_root(mesh, cluster):
    install_crds(cluster, "ServiceEntry")
    cluster.create_namespace("shop")
    settings = {"mesh": "trustDomainAliases: [new.example]"}
    cluster.apply(core("ConfigMap", "istio-new", mesh.namespace, data=settings))
    cluster.apply(entry := of("old", manifests.service("moving", 80)))
    old, new = revision(mesh, "old").start(), revision(mesh, "new").start()
    for istiod in (old, new):
        istiod.ready().wait_for_log("holding the Lease")
    ca, before = operator(mesh), mesh.files()

    def serving():
        return [item for item in (old, new) if "moving.shop.mesh" in Observer(item).hosts()]

    assert serving() == [old]
    cluster.apply(of("new", entry))
    until(lambda: serving() == [new])
    cluster.delete(entry)

    assert "another control plane shares the root: the revision " in ca("rotate", status=1)
    assert mesh.files() == before
    ca("rotate", "--force", "--wait")
    until(lambda: mesh.roots_of(old) == mesh.roots_of(new) == serials(mesh.files()["ca-cert.pem"]))
    assert mesh.files()["ca-key.pem"] != before["ca-key.pem"]

    ca("revoke", "--force", "--identity", "spiffe://cluster.local/ns/shop/sa/thief")
    [report] = json.loads(ca("status", "--revision", "new", "--json"))["servers"]
    assert report["trust_domains"] == ["cluster.local", "new.example"]
    assert report["revoked"] == mesh.report(old)["revoked"] != {}
    assert mesh.report(old)["trust_domains"] == ["cluster.local"]


def test_a_revision_neither_makes_a_root_nor_replaces_one_while_another_is_there(mesh, cluster):
    home = mesh.namespace
    published = {"root-cert.pem": pki.pem_of(pki.Authority().certificate).decode()}
    cluster.apply(core("ConfigMap", "istio-ca-root-cert", home, data=published))
    pod = cluster.create_pod(home, "istiod-0", "istiod", labels=ISTIOD)
    cluster.apply(scaled_to_zero := istiods_service(home))
    istiod = revision(mesh, "new").start()
    until_unready(istiod, "istio-ca-root-cert shows that a mesh exists")
    assert mesh.secret() is None

    mesh.put_secret(
        files_of(pki.Authority(start=time.time() - 85 * pki.DAY, end=time.time() + 15 * pki.DAY))
    )
    before = mesh.files()

    def until_shared_with(sign):
        istiod.until(lambda: sign in str(mesh.report(istiod).get("shared_with")), sign)

    mesh.until_problem(istiod, "the root is due for rotation, but another control plane")
    shown = " ".join(operator(mesh)("status", status=3).split())
    assert f"shared with the revision default (Service {home}/istiod)" in shown

    cluster.apply(lock(home, time.time()))
    cluster.delete(scaled_to_zero)
    until_shared_with(f"Pod {home}/istiod-0")
    cluster.delete(pod)
    until_shared_with("Istio's istiod")
    assert mesh.files() == before
    assert istiod.log.count("will not rotate by itself") == 1

    cluster.apply(lock(home, time.time() - 600), scaled_to_zero)
    cluster.delete(scaled_to_zero)  # so that it looks again now
    istiod.wait_for_log("the root expires soon, and is being replaced")


@needs_upstream
def test_istios_istiod_is_seen_with_no_service_and_no_pod(world):
    cluster = Cluster(world)
    istio = world.keep(UpstreamClusterIstiod(world.new_folder("istio"), cluster)).start().ready()
    istio.wait_for_log("starting namespace controller")
    world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    ca = Operator(world, "--kubeconfig", cluster.kubeconfig)
    until(lambda: ca.facts()["servers"][0]["progress"])

    assert "shares the root: Istio's istiod" in ca("rotate", status=1)
