"""CRDs for a test cluster: the chart's, and small ones for the Gateway API."""

import yaml

from tests.support import chart
from tests.support.cluster import path_of
from tests.support.waiting import until

KINDS = {
    kind: (group, tuple(facts["versions"]))
    for group, kinds in yaml.safe_load((chart.CHART / "files/kinds.yaml").read_text()).items()
    for kind, facts in kinds.items()
}

GATEWAY_GROUP = "gateway.networking.k8s.io"
GATEWAY_KINDS = (
    *("GatewayClass", "Gateway", "ListenerSet", "HTTPRoute", "GRPCRoute", "TLSRoute"),
    *("BackendTLSPolicy", "ReferenceGrant"),
)


def crd(kind, served=None):
    """With `served`, the other versions are defined and switched off."""
    definitions = chart.render("CustomResourceDefinition", **chart.ANY_RELEASE)
    (found,) = (item for item in definitions if item["spec"]["names"]["kind"] == kind)
    for version in found["spec"]["versions"]:
        version["served"] &= not served or version["name"] in served
    return found


def install_crds(cluster, *names, served=None):
    """Those of the named kinds, or of all. Returns once each can be used."""
    names = names or tuple(KINDS)
    cluster.apply(*(crd(kind, served) for kind in names))
    for kind in names:
        path = _collection(kind, (served or KINDS[kind][1])[0])
        until(lambda path=path: cluster.request("GET", path)[0] == 200, f"{kind} to be served")


def gateway_crd(kind):
    """It has no schema, so it checks nothing and adds no defaults."""
    plural = _gateway_collection(kind).rpartition("/")[2]
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "served": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
    }
    names = ("v1", "v1beta1") if kind == "ReferenceGrant" else ("v1",)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GATEWAY_GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": GATEWAY_GROUP,
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"name": name, "storage": name == "v1"} for name in names],
        },
    }


def install_gateway_crds(cluster, *names):
    """Those of the named kinds, or of all. Returns once each can be used."""
    names = names or GATEWAY_KINDS
    cluster.apply(*map(gateway_crd, names))
    for path in map(_gateway_collection, names):
        until(lambda path=path: cluster.request("GET", path)[0] == 200, f"{path} to be served")


def _gateway_collection(kind):
    return path_of({"apiVersion": f"{GATEWAY_GROUP}/v1", "kind": kind, "metadata": {}})


def _collection(kind, version):
    return path_of({"apiVersion": f"{KINDS[kind][0]}/{version}", "kind": kind, "metadata": {}})
