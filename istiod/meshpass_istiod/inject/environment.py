"""The agent's variables."""

import json

from meshpass._internal.sidecar import variables
from meshpass_istiod.inject.containers import with_users_variables
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.templates import GATEWAY, PROXYLESS
from meshpass_istiod.inject.variable_references import POD_FIELDS
from meshpass_istiod.inject.volumes import CUSTOM_BOOTSTRAP, DATA
from meshpass_istiod.kube.api import Json

_WITH_NO_ENVOY = {
    variables.DISABLE_ENVOY: "true",
    variables.OUTPUT_CERTS: str(DATA),
    variables.GENERATOR: "grpc",
    variables.DNS_CAPTURE: "false",
}


def agent_variables(plan: InjectionPlan) -> list[Json]:
    pod = plan.pod
    applications = pod.applications()
    ports = [port for container in applications for port in container.get("ports", ())]
    workload = pod.labels.get("service.istio.io/workload-name") or pod.workload_name()
    texts = {
        variables.PROXY_CONFIG: json.dumps(plan.proxy_config, default=str),
        variables.TRUST_DOMAIN: plan.mesh.trust_domain,
        variables.MESH_ID: plan.mesh.trust_domain,
        variables.CLUSTER_ID: "Kubernetes",
        variables.WORKLOAD_NAME: workload,
        variables.APP_CONTAINERS: ",".join(container["name"] for container in applications),
        variables.POD_PORTS: json.dumps(ports),
        **({} if plan.template == GATEWAY else {variables.INTERCEPTION_MODE: plan.mode}),
    }
    if pod.annotations.get("sidecar.istio.io/bootstrapOverride"):
        texts[variables.BOOTSTRAP_OVERRIDE] = f"{CUSTOM_BOOTSTRAP}/custom_bootstrap.json"
    if plan.template == PROXYLESS:
        texts[variables.PKCS8_KEY] = "true"  # grpc-java reads a key in no other form
    if plan.has_spire:
        # If SPIRE's agent is late, the sidecar must not take a certificate from istiod instead.
        texts["MESHPASS_EXTERNAL_SDS"] = "true"
    entries = with_users_variables(
        plan, texts, _WITH_NO_ENVOY if plan.template == PROXYLESS else {}
    )
    given = {entry["name"] for entry in entries}
    sources: dict[str, Json] = {
        **{name: {"fieldRef": {"fieldPath": path}} for name, path in POD_FIELDS.items()},
        variables.CPU_LIMIT: {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "1"}},
    }
    # The pod's fields come first, so that a user's value can have $(HOST_IP) in it.
    fields = [{"name": name, "valueFrom": at} for name, at in sources.items() if name not in given]
    return fields + entries
