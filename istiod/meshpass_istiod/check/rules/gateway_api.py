"""The faults that the status of the Gateway API's resources would show, and missing parents."""

from collections.abc import Iterator
from functools import partial

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.check.mesh.controllers import Controller, parents_of
from meshpass_istiod.check.mesh.model import WORKLOADS, CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.check.objects import CheckedObject, texts_at
from meshpass_istiod.config.common.policies import TargetedPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath, Severity
from meshpass_istiod.config.gateway_api.gateway_class import CLASS_NAMES
from meshpass_istiod.config.kinds import (
    GATEWAY_API_GROUP,
    GATEWAY_API_REFUSAL,
    KUBERNETES_GATEWAY,
)
from meshpass_istiod.config.resources import Key
from meshpass_istiod.credentials.contents import roots_in
from meshpass_istiod.ir.credential_names import CredentialPlace, CredentialRef
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.gateway_api.backend_tls_outcomes import policy_outcomes
from meshpass_istiod.translate.gateway_api.outcomes import Condition, Outcomes
from meshpass_istiod.translate.gateway_api.reporting import outcomes_of

# Each reason that an object which was not read could make untrue, with the kinds of that object.
_DEPENDS_ON = {
    "BackendNotFound": ("Service",),
    "TargetNotFound": ("Service",),
    "RefNotPermitted": ("ReferenceGrant",),
    "InvalidCertificateRef": ("Secret",),
    "InvalidClientCertificateRef": ("Secret",),
    "InvalidCACertificateRef": ("ConfigMap",),
    "NoValidCACertificate": ("ConfigMap",),
}


def gateway_api_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    yield from _conditions(mesh)
    yield from _unsupported_kinds(mesh)
    items = [item for item in mesh.items.values() if item.key.group == GATEWAY_API_GROUP]
    names = Spellings("/".join(x.key.namespaced_name) for x in items if x.key.kind == "Gateway")
    for item in items:
        if item.key.kind == "Gateway" and mesh.controllers.of(item) is Controller.ISTIO:
            yield _left_to_istio(item)
        for path, parent in parents_of(item).items():
            if parent.group == GATEWAY_API_GROUP and parent not in mesh.items:
                yield _missing_parent(mesh, item, path, parent, names)
    for policy in mesh.config.all(TargetedPolicy):
        yield from _targets(mesh, mesh.items[policy.key], policy.spec, names)


def _conditions(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    def find_service(namespace: str, host: str) -> Service | None:
        return mesh.catalog.services.get((namespace, host))

    fault = partial(_credential_fault, mesh)
    outcomes = outcomes_of(mesh.rules, mesh.directory, fault)
    policies = [*policy_outcomes(mesh.rules, find_service, fault)]
    every = [*_conditions_in(outcomes), *(x for item in policies for x in item.conditions)]
    doubtful = {
        item.message
        for item in every
        if item.reason in _DEPENDS_ON and not mesh.inventory.has_all(*_DEPENDS_ON[item.reason])
    }
    for found in (*outcomes.diagnostics(), *(x for item in policies for x in item.diagnostics())):
        if found.resource and (item := mesh.items.get(found.resource)):
            if found.message in doubtful:
                found = found._replace(severity=Severity.NOTE, suggestion="going by what was read")
            yield item.placed(found)


def _conditions_in(outcomes: Outcomes) -> Iterator[Condition]:
    for owners in (outcomes.gateways, outcomes.listener_sets):
        for owner in owners.values():
            yield from owner.conditions
            yield from (item for listener in owner.listeners for item in listener.conditions)
    for route in outcomes.routes.values():
        yield from (item for parent in route.parents for item in parent.conditions)


def _credential_fault(mesh: CheckedMesh, sds_name: str) -> str:
    """Only a ConfigMap's content is judged, because no Secret's is read."""
    place = CredentialPlace.named(CredentialRef.named(sds_name).secrets[0], "")
    key = Key("ConfigMap" if place.is_config_map else "Secret", place.namespace, place.name)
    if not place.is_config_map:
        return "" if key.namespace in mesh.secrets.get(key.name, ()) else f"{key} does not exist"
    if not (item := next((x for x in mesh.inventory.of(key.kind) if x.key == key), None)):
        return f"{key} does not exist"
    try:
        fields = {name: text.encode() for name, text in texts_at(item.content, "data").items()}
        roots_in(fields, str(key), sds_name)
    except MeshpassError as error:
        return error.cause
    return ""


def _unsupported_kinds(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    """Those of another controller go on working, and are left out."""
    for (group, _), items in mesh.inventory.others.items():
        for item in items if group == GATEWAY_API_GROUP else ():
            if (controller := mesh.controllers.of(item)) is not Controller.ANOTHER:
                severity = Severity.WARNING if controller is Controller.UNKNOWN else Severity.ERROR
                yield item.problem(Code.GATEWAY_API, (), GATEWAY_API_REFUSAL, severity=severity)


def _left_to_istio(gateway: CheckedObject) -> Diagnostic:
    name = texts_at(gateway.content, "spec")["gatewayClassName"]
    text = f"the class {name} is Istio's, so Meshpass does not serve this"
    remedy = f"use the class {CLASS_NAMES[0]}"
    if name in CLASS_NAMES:
        remedy += f", or delete the GatewayClass {name} once Istio has gone"
    path = ("spec", "gatewayClassName")
    return gateway.problem(Code.GATEWAY_API, path, text, remedy, severity=Severity.ERROR)


def _missing_parent(
    mesh: CheckedMesh, item: CheckedObject, path: FieldPath, parent: Key, names: Spellings
) -> Diagnostic:
    if parent.kind == "Service":
        text = f"a parent's group is {GATEWAY_API_GROUP} by default, so this names no Service"
        return item.problem(Code.MISSING_REFERENCE, path, text, 'add group: ""')
    hint = names.did_you_mean("/".join(parent.namespaced_name))
    return mesh.missing(item, path, str(parent), hint, kinds=(parent.kind,))


def _targets(
    mesh: CheckedMesh, item: CheckedObject, spec: TargetedPolicy, names: Spellings
) -> Iterator[Diagnostic]:
    """Finds the Gateways that a policy names, and that it does not protect."""
    namespace = item.key.namespace
    for index, target in enumerate(spec.targets):
        path = ("spec", "targetRef") if spec.target_ref else ("spec", "targetRefs", index)
        if target.kind != "Gateway":
            continue
        key = KUBERNETES_GATEWAY.key(namespace, target.name)
        if gateway := mesh.items.get(key):
            if mesh.controllers.of(gateway) is Controller.ANOTHER:
                text = f"another controller serves {key}, so this has no effect on it"
                yield item.problem(Code.INEFFECTIVE, path, text)
        elif not mesh.selected_by(target.labels, namespace):
            hint = names.did_you_mean(f"{namespace}/{target.name}")
            kinds = ("Gateway", *WORKLOADS)
            yield mesh.missing(item, path, str(key), hint, kinds=kinds, severity=Severity.WARNING)
