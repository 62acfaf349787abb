"""Builds the service account, Service and Deployment of a Gateway."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.gateway_api.deployment_name import LONGEST_NAME, deployment_name
from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME, KubernetesGateway
from meshpass_istiod.config.gateway_api.infrastructure import SERVICE_TYPE, service_type_fault
from meshpass_istiod.config.gateway_api.references import GROUP
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.proxy_config import ProxyConfigResource
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.deployer.metadata import Copied, copied_metadata
from meshpass_istiod.inject.containers import ANY_IMAGE
from meshpass_istiod.inject.injection import inject
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.plan import InjectionPlan, Site
from meshpass_istiod.inject.pod import PROXY, AdmittedPod
from meshpass_istiod.inject.selection import INJECT
from meshpass_istiod.inject.templates import GATEWAY
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.id_ranges import IdRanges
from meshpass_istiod.kube.kinds import Kind

CLASS_NAME = f"{GROUP}/gateway-class-name"


class Template(NamedTuple):
    """What the operator has set for every gateway's pods."""

    site: Site
    mesh: MeshConfig
    options: InjectorOptions
    pod_annotation_domains: Collection[str]
    proxy_configs: Collection[ProxyConfigResource] = ()


class DeployedGateway(NamedTuple):
    key: Key
    uid: str
    annotations: Mapping[str, str]
    spec: KubernetesGateway
    ports: tuple[int, ...]
    id_ranges: IdRanges | None = None  # of its namespace


class GatewayObjects(NamedTuple):
    # The Deployment is last, so that it never runs as an account that the Gateway does not own.
    items: dict[Kind, Json]
    left_out: tuple[str, ...]


def requested_ips(spec: KubernetesGateway) -> list[str]:
    return [item.value for item in spec.addresses if item.type == "IPAddress" and item.value]


def objects_of(
    gateway: DeployedGateway, template: Template, selectors: Iterable[Mapping[str, str]]
) -> GatewayObjects:
    """`selectors` are those of the Services in the Gateway's namespace."""
    key, spec = gateway.key, gateway.spec
    if max(len(key.name), len(spec.gateway_class_name)) > LONGEST_NAME:
        raise MeshpassError(f"its name and its class's may have {LONGEST_NAME} characters each")
    name, own = (
        deployment_name(key.name, spec.gateway_class_name),
        {GATEWAY_NAME: key.name, CLASS_NAME: spec.gateway_class_name},
    )
    pod = _pod(gateway, name, own, template)
    copied = copied_metadata(
        spec.infrastructure,
        gateway.annotations,
        pod["metadata"]["labels"],
        selectors,
        template.pod_annotation_domains,
    )
    owner = {"apiVersion": f"{GROUP}/v1", "kind": key.kind, "name": key.name, "uid": gateway.uid}

    def metadata(annotations: Labels) -> Json:
        return {
            "name": name,
            "labels": copied.labels | own,
            "annotations": annotations,
            "ownerReferences": [owner | {"controller": True}],
        }

    items: dict[Kind, Json] = {
        kinds.SERVICE_ACCOUNTS: {
            "metadata": metadata(copied.annotations),
            "automountServiceAccountToken": False,
        },
        kinds.SERVICES: {
            "metadata": metadata(copied.service_annotations),
            "spec": _service(gateway, own),
        },
        kinds.DEPLOYMENTS: {
            "metadata": metadata(copied.annotations),
            "spec": _deployment(key.name, pod, copied),
        },
    }
    return GatewayObjects(items, copied.left_out)


def _service(gateway: DeployedGateway, labels: Labels) -> Json:
    annotations = {**gateway.annotations, **gateway.spec.infrastructure.annotations}
    if fault := service_type_fault(kind := annotations.get(SERVICE_TYPE, "LoadBalancer")):
        raise MeshpassError(f"the annotation {SERVICE_TYPE} {fault}")
    ips = requested_ips(gateway.spec) if kind == "LoadBalancer" else []
    return {
        "type": kind,
        "loadBalancerIP": ips[0] if ips else None,
        "selector": {GATEWAY_NAME: labels[GATEWAY_NAME]},
        # The API server keeps a port's nodePort for as long as its name stays.
        "ports": [{"name": f"port-{n}", "port": n, "targetPort": n} for n in gateway.ports],
    }


def _deployment(gateway_name: str, pod: Json, copied: Copied) -> Json:
    """It has no `replicas`, which is left to `kubectl scale` or an autoscaler."""
    metadata = {
        "labels": copied.pod_labels | pod["metadata"]["labels"],
        "annotations": copied.pod_annotations | pod["metadata"]["annotations"],
    }
    return {
        "selector": {"matchLabels": {GATEWAY_NAME: gateway_name}},
        "template": {"metadata": metadata, "spec": pod["spec"]},
    }


def _pod(gateway: DeployedGateway, name: str, labels: Labels, template: Template) -> Json:
    """The injector builds it with none of the Gateway's annotations, and needs no webhook later."""
    annotations = {
        "inject.istio.io/templates": GATEWAY,
        "readiness.status.sidecar.istio.io/periodSeconds": "2",
    }
    spec = {
        "serviceAccountName": name,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "containers": [{"name": PROXY, "image": ANY_IMAGE}],
    }
    metadata = {"name": name, "labels": labels | {INJECT: "false"}, "annotations": annotations}
    pod = AdmittedPod({"metadata": metadata, "spec": spec}, gateway.key.namespace)
    plan = InjectionPlan(
        pod,
        template.site,
        template.mesh,
        template.options,
        None,
        gateway.id_ranges,
        template.proxy_configs,
    )
    plan.proxy_config.setdefault("terminationDrainDuration", "25s")
    # New connections keep coming until every node has seen that a pod is ending.
    plan.variables.setdefault("MINIMUM_DRAIN_DURATION", "5s")
    inject(plan)
    del pod.spec["initContainers"]
    return {"metadata": {"labels": pod.labels, "annotations": pod.annotations}, "spec": pod.spec}
