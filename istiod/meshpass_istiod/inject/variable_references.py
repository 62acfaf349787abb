"""A ProxyConfig's variables as references to a ConfigMap in the pod's namespace.

The webhook cannot tell the API server from any other caller, so its answer must not hold their
values. The kubelet looks them up, which works for any agent and needs no istiod.
"""

import hashlib
import re
from typing import NamedTuple

from meshpass._internal.sidecar import variables
from meshpass_istiod.config.proxy_config import ProxyConfigResource
from meshpass_istiod.kube.api import Json

POD_FIELDS = {
    variables.POD_NAME: "metadata.name",
    variables.POD_NAMESPACE: "metadata.namespace",
    variables.SERVICE_ACCOUNT: "spec.serviceAccountName",
    variables.INSTANCE_IP: "status.podIP",
    variables.HOST_IP: "status.hostIP",
    variables.NODE_NAME: "spec.nodeName",
}
_POD_FIELD = re.compile(rf"(\$\((?:{'|'.join(POD_FIELDS)})\))")
# Istio's CNI plugin reads these from the Pod itself, and follows no reference.
_CAPTURE_SWITCHES = (
    variables.DNS_CAPTURE,
    variables.DISABLE_ENVOY,
    "ISTIO_DUAL_STACK",
    "INVALID_DROP",
)
_BOOLEANS = ("true", "t", "1", "false", "f", "0")


class ReferencedVariable(NamedTuple):
    """One variable of a ProxyConfig.

    The kubelet expands no `$(HOST_IP)` in a value that it looks up. So the text around such a pod
    field is stored in parts, and the pod's own variable joins them.
    """

    name: str
    parts: dict[str, str]  # by their keys in the ConfigMap
    fields: list[str]  # one between each two parts

    def entries(self, config_map: str) -> list[Json]:
        """No reference is optional, so no container starts without its variables."""
        count = len(self.parts)
        names = [f"_{self.name}_{n}" for n in range(count)] if self.fields else [self.name]
        entries: list[Json] = [
            {"name": name, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key}}}
            for name, key in zip(names, self.parts, strict=True)
        ]
        if self.fields:
            joined = (f"$({x}){y}" for x, y in zip(names, [*self.fields, ""], strict=True))
            entries.append({"name": self.name, "value": "".join(joined)})
        return entries


def referenced_variables(resource: ProxyConfigResource) -> dict[str, ReferencedVariable]:
    found = {}
    for name, value in resource.spec.environment_variables.items():
        if name in _CAPTURE_SWITCHES and value.lower() in _BOOLEANS:
            continue
        pieces = _POD_FIELD.split(value)
        texts, fields = pieces[::2], pieces[1::2]
        # A key holds nothing of the value, since even a hash would let a caller test guesses.
        owner = f"{resource.key.namespace}/{resource.key.name}{''.join(fields)}"
        prefix = hashlib.sha256(owner.encode()).hexdigest()[:16]
        parts = {f"{prefix}.{n}.{name}": text for n, text in enumerate(texts)}
        found[name] = ReferencedVariable(name, parts, fields)
    return found
