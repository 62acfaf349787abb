"""The sidecar's volumes, under the names and at the paths that Istio gives them."""

from typing import NamedTuple

from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.kube.api import Json

CONFIG, DATA = "/etc/istio/proxy", "/var/lib/istio/data"

_SECRETS = "/var/run/secrets"
_TOKEN = {"path": "istio-token", "audience": "istio-ca", "expirationSeconds": 43200}
_POD_FILES = [
    {"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}}
    for name in ("labels", "annotations")
]


class Volume(NamedTuple):
    name: str
    path: str
    source: Json

    def declaration(self) -> Json:
        return {"name": self.name, **self.source}

    def mount(self) -> Json:
        return {"name": self.name, "mountPath": self.path}


def sidecar_volumes(plan: InjectionPlan) -> list[Volume]:
    # Keys may be written to these, so they never reach the node's disk.
    in_memory = {"emptyDir": {"medium": "Memory"}}
    crls = {"name": plan.site.crls_map, "optional": True}
    token = {"sources": [{"serviceAccountToken": _TOKEN}]}
    volumes = [
        Volume("workload-socket", f"{_SECRETS}/workload-spiffe-uds", {"emptyDir": {}}),
        Volume("credential-socket", f"{_SECRETS}/credential-uds", {"emptyDir": {}}),
        Volume("workload-certs", f"{_SECRETS}/workload-spiffe-credentials", {"emptyDir": {}}),
        Volume("istiod-ca-cert", f"{_SECRETS}/istio", {"configMap": {"name": plan.site.roots_map}}),
        Volume("istio-ca-crl", f"{_SECRETS}/istio/crl", {"configMap": crls}),
        Volume("istio-token", f"{_SECRETS}/tokens", {"projected": token}),
        Volume("istio-envoy", CONFIG, in_memory),
        Volume("istio-data", DATA, in_memory),
        Volume("istio-podinfo", "/etc/istio/pod", {"downwardAPI": {"items": _POD_FILES}}),
    ]
    if name := plan.pod.annotations.get("sidecar.istio.io/bootstrapOverride"):
        source = {"configMap": {"name": name}}
        volumes.append(Volume("custom-bootstrap-volume", "/etc/istio/custom-bootstrap", source))
    return volumes
