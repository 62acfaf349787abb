"""More namespaces with a TLS gateway than an HTTP client's usual pool has connections."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.kube import kinds
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.credentials.test_credentials import pair, secret
from tests.istiod.translate.gateways.edge import gateway, server
from tests.support import xds
from tests.support.calls import bearer, refusal, sign
from tests.support.cluster import ClusterIstiod, core
from tests.support.crds import install_crds

pytestmark = pytest.mark.system

COUNT = int(os.environ.get("MESHPASS_GATEWAYS", "101"))
RBAC = "rbac.authorization.k8s.io"


def let_every_account_list_secrets(cluster):
    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}]
    subjects = [{"kind": "Group", "name": "system:serviceaccounts"}]
    role = {"kind": "ClusterRole", "name": "secrets"}
    for item in (
        core("ClusterRole", "secrets", None, rules=rules),
        core("ClusterRoleBinding", "secrets", None, subjects=subjects, roleRef=role),
    ):
        cluster.apply(item | {"apiVersion": f"{RBAC}/v1"})


def test_every_gateway_gets_its_secret_and_calls_go_on(world, cluster):
    def prepare(namespace):
        token = cluster.token(namespace, "edge")
        edge = gateway(server(443, "HTTPS", "*", mode="SIMPLE", credentialName="a"))
        edge["metadata"]["namespace"], edge["spec"]["selector"] = namespace, {"app": namespace}
        cluster.apply(edge, secret("a", first, namespace))
        return token

    def connect(namespace, token):
        node_id = f"router~127.0.0.9~x.{namespace}~{namespace}.svc.cluster.local"
        node = xds.node(node_id, LABELS={"app": namespace}, SERVICE_ACCOUNT="edge")
        stream = world.keep(xds.Stream(istiod.channel(), headers=bearer(token), as_node=node))
        stream.subscribe(type_urls.SECRET, "kubernetes://a")
        until_given(stream, first)
        return stream

    def until_given(stream, fields):
        while fields["tls.crt"] not in stream.receive().SerializeToString():
            pass

    def renewed_at():
        lease = cluster.get(kinds.LEASES.path("istio-system", "meshpass-istio-ca-root-cert"))
        return lease["spec"]["renewTime"]

    first, second = pair("a.example"), pair("a.example")
    names = [f"tenant{number}" for number in range(COUNT)]
    install_crds(cluster, "Gateway")
    let_every_account_list_secrets(cluster)
    with ThreadPoolExecutor(8) as pool:
        tokens = list(pool.map(prepare, names))
        istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
        streams = list(pool.map(connect, names, tokens))

    before = renewed_at()
    cluster.apply(secret("a", second, names[-1]))
    until_given(streams[-1], second)
    identity = f"cluster.local/ns/{names[0]}/sa/edge"
    Operator(world, "--kubeconfig", cluster.kubeconfig)("revoke", "--identity", identity)
    istiod.wait_for_log("is revoked")
    assert "revoked" in refusal(sign, istiod, tokens[0])
    istiod.until(lambda: renewed_at() != before, "the Lease to be renewed")
    assert "cannot" not in istiod.log
    assert "lost the Lease" not in istiod.log
