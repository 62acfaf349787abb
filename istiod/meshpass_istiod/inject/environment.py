"""The agent's variables."""

import json

from meshpass_istiod.inject.containers import variables_of
from meshpass_istiod.inject.plan import GATEWAY, PROXYLESS, InjectionPlan
from meshpass_istiod.inject.volumes import DATA
from meshpass_istiod.kube.api import Json

_POD_FIELDS = {
    "POD_NAME": "metadata.name",
    "POD_NAMESPACE": "metadata.namespace",
    "SERVICE_ACCOUNT": "spec.serviceAccountName",
    "INSTANCE_IP": "status.podIP",
    "HOST_IP": "status.hostIP",
    "ISTIO_META_NODE_NAME": "spec.nodeName",
}
_WITH_NO_ENVOY = {
    "DISABLE_ENVOY": "true",
    "OUTPUT_CERTS": DATA,
    "ISTIO_META_GENERATOR": "grpc",
    "ISTIO_META_DNS_CAPTURE": "false",
}


def agent_variables(plan: InjectionPlan) -> list[Json]:
    pod = plan.pod
    applications = pod.applications()
    ports = [port for container in applications for port in container.get("ports", ())]
    workload = pod.labels.get("service.istio.io/workload-name") or pod.workload_name()
    texts = {
        "PROXY_CONFIG": json.dumps(plan.proxy_config, default=str),
        "TRUST_DOMAIN": plan.mesh.trust_domain,
        "ISTIO_META_MESH_ID": plan.mesh.trust_domain,
        "ISTIO_META_CLUSTER_ID": "Kubernetes",
        "ISTIO_META_WORKLOAD_NAME": workload,
        "ISTIO_META_APP_CONTAINERS": ",".join(container["name"] for container in applications),
        "ISTIO_META_POD_PORTS": json.dumps(ports),
        **({} if plan.template == GATEWAY else {"ISTIO_META_INTERCEPTION_MODE": plan.mode}),
    }
    if pod.annotations.get("sidecar.istio.io/bootstrapOverride"):
        texts["ISTIO_BOOTSTRAP_OVERRIDE"] = "/etc/istio/custom-bootstrap/custom_bootstrap.json"
    texts |= plan.variables | (_WITH_NO_ENVOY if plan.template == PROXYLESS else {})
    sources: dict[str, Json] = {
        **{name: {"fieldRef": {"fieldPath": path}} for name, path in _POD_FIELDS.items()},
        "ISTIO_CPU_LIMIT": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "1"}},
    }
    # The pod's fields come first, so that a user's value can have $(HOST_IP) in it.
    fields = [{"name": name, "valueFrom": at} for name, at in sources.items() if name not in texts]
    return fields + variables_of(texts)
