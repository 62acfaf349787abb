"""Istio's kinds for a test cluster: CRDs with no schema, so that istiod is the only judge."""

from meshpass_istiod.kube import kinds
from tests.support.cluster import path_of
from tests.support.waiting import until

_ALL_THREE = ("networking.istio.io", ("v1", "v1beta1", "v1alpha3"))
_SECURITY = ("security.istio.io", ("v1", "v1beta1"))
KINDS = {
    "DestinationRule": _ALL_THREE,
    "Gateway": _ALL_THREE,
    "ServiceEntry": _ALL_THREE,
    "Sidecar": _ALL_THREE,
    "VirtualService": _ALL_THREE,
    "WorkloadEntry": _ALL_THREE,
    "WorkloadGroup": _ALL_THREE,
    "EnvoyFilter": ("networking.istio.io", ("v1alpha3",)),
    "ProxyConfig": ("networking.istio.io", ("v1beta1",)),
    "AuthorizationPolicy": _SECURITY,
    "PeerAuthentication": _SECURITY,
    "RequestAuthentication": _SECURITY,
    "Telemetry": ("telemetry.istio.io", ("v1", "v1alpha1")),
    "WasmPlugin": ("extensions.istio.io", ("v1alpha1",)),
}


def crd(kind, served=None):
    """With `served`, the other versions are defined and switched off."""
    group, versions = KINDS[kind]
    plural = _collection(kind, versions[0]).rpartition("/")[2]
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": kinds.CRDS.api_version,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": version in (served or versions),
                    "storage": version == versions[0],
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": {"status": {}},
                }
                for version in versions
            ],
        },
    }


def install_crds(cluster, *names, served=None):
    """Those of the named kinds, or of all. Returns once each can be used."""
    names = names or tuple(KINDS)
    cluster.apply(*(crd(kind, served) for kind in names))
    for kind in names:
        path = _collection(kind, (served or KINDS[kind][1])[0])
        until(lambda path=path: cluster.request("GET", path)[0] == 200, f"{kind} to be served")


def _collection(kind, version):
    return path_of({"apiVersion": f"{KINDS[kind][0]}/{version}", "kind": kind, "metadata": {}})
