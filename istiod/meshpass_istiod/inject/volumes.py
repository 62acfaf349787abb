"""The sidecar's volumes, under the names and at the paths that Istio gives them."""

from pathlib import Path
from typing import NamedTuple

from meshpass._internal.sidecar import paths
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.kube.api import Json

DATA = Path("/var/lib/istio/data")
CUSTOM_BOOTSTRAP = Path("/etc/istio/custom-bootstrap")

_TOKEN = {"path": paths.TOKEN.name, "audience": paths.TOKEN_AUDIENCE, "expirationSeconds": 43200}
_SPIRES_SOCKET = {"csi": {"driver": "csi.spiffe.io", "readOnly": True}}
_POD_FILES = [
    {"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}}
    for name in (paths.POD_LABELS.name, paths.POD_ANNOTATIONS.name)
]


class Volume(NamedTuple):
    name: str
    folder: Path
    source: Json
    is_read_only: bool = False

    def declaration(self) -> Json:
        return {"name": self.name, **self.source}

    def mount(self) -> Json:
        mount = {"name": self.name, "mountPath": str("/" / self.folder)}
        return mount | {"readOnly": True} if self.is_read_only else mount


def sidecar_volumes(plan: InjectionPlan) -> list[Volume]:
    # Keys may be written to these, so they never reach the node's disk.
    in_memory = {"emptyDir": {"medium": "Memory"}}
    crls = {"name": plan.site.crls_map, "optional": True}
    token = {"sources": [{"serviceAccountToken": _TOKEN}]}
    socket: Json = _SPIRES_SOCKET if plan.has_spire else {"emptyDir": {}}
    volumes = [
        Volume("workload-socket", paths.WORKLOAD_SOCKET.parent, socket, plan.has_spire),
        Volume("credential-socket", paths.CREDENTIAL_SOCKET.parent, {"emptyDir": {}}),
        Volume("workload-certs", paths.WORKLOAD_CREDENTIALS, {"emptyDir": {}}),
        Volume(
            "istiod-ca-cert",
            paths.DEFAULT_ROOT.parent,
            {"configMap": {"name": plan.site.roots_map}},
        ),
        Volume("istio-ca-crl", paths.CRL.parent, {"configMap": crls}),
        Volume("istio-token", paths.TOKEN.parent, {"projected": token}),
        Volume("istio-envoy", paths.CONFIG_FOLDER, in_memory),
        Volume("istio-data", DATA, in_memory),
        Volume("istio-podinfo", paths.POD_LABELS.parent, {"downwardAPI": {"items": _POD_FILES}}),
    ]
    if name := plan.pod.annotations.get("sidecar.istio.io/bootstrapOverride"):
        source = {"configMap": {"name": name}}
        volumes.append(Volume("custom-bootstrap-volume", CUSTOM_BOOTSTRAP, source))
    return volumes
