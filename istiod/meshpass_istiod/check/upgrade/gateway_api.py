"""Finds the Gateways, routes and Ingresses that Meshpass 0.1.0 ignored, and that will be served."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.controllers import Controller, parents_of
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION
from meshpass_istiod.config.common.policies import TargetedPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.references import Route
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.telemetry.spec import Telemetry

_REMEDY = "delete it if it is unwanted, or set the chart's gatewayApi.enabled=false"


def newly_served_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for resource in mesh.config:
        if change := _change_in(mesh, resource):
            is_policy = isinstance(resource.spec, TargetedPolicy)
            yield mesh.items[resource.key].problem(
                Code.UPGRADE_CHANGE,
                ("spec",),
                f"{EARLIER_VERSION} ignores this, and after the upgrade {change}",
                "delete it if it is unwanted" if is_policy else _REMEDY,
            )


def _change_in(mesh: CheckedMesh, resource: ConfigResource[Model]) -> str:
    key, spec = resource.key, resource.spec
    if key in mesh.rules.ingresses.served:
        return "the ingress gateway will expose its backends"
    if gateway := mesh.rules.gateway_api.gateways.get(key):
        if gateway.bound_hosts:
            return "the gateway at its address will open its listeners"
        return f"istiod will expose it with a Deployment and a Service, {gateway.deployment_name}"
    if isinstance(spec, Route) and mesh.controllers.of(mesh.items[key]) is Controller.MESHPASS:
        if any(item.kind == "Service" for item in parents_of(mesh.items[key]).values()):
            return "it will route the mesh's requests to its Service, and refuse the unmatched"
        return "its Gateway will expose its backends"
    if isinstance(spec, TargetedPolicy):
        ignored = ("GatewayClass", "Gateway") if isinstance(spec, Telemetry) else ("GatewayClass",)
        if any(item.labels and item.kind in ignored for item in spec.targets):
            return "it will apply to the gateways that it targets"
    return ""
