"""A whole check, of files, of a cluster, or of files as they would apply to a cluster."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.check.diff.patches import ProxyDiff, proxy_diff
from meshpass_istiod.check.inputs.cluster import read_cluster
from meshpass_istiod.check.inputs.files import read_files
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.inputs.pod_templates import PodTemplate, templates_in
from meshpass_istiod.check.installation.injector import injector_problems
from meshpass_istiod.check.installation.istiod import ControlPlane
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.resources import Resources
from meshpass_istiod.check.mesh.settings import MeshSettings, mesh_settings
from meshpass_istiod.check.rules.envoy_filters import envoy_filter_problems, newly_applied_filters
from meshpass_istiod.check.rules.gateway_api import gateway_api_problems
from meshpass_istiod.check.rules.gateways import gateway_problems
from meshpass_istiod.check.rules.ingresses import ingress_problems
from meshpass_istiod.check.rules.ownership import ownership_problems
from meshpass_istiod.check.rules.references import References
from meshpass_istiod.check.rules.translation import translation_problems
from meshpass_istiod.check.rules.virtual_services import RouteCheck
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.check.upgrade.caller_headers import caller_header_problems
from meshpass_istiod.check.upgrade.endpoints import endpoint_problems
from meshpass_istiod.check.upgrade.file_readers import file_reader_problems
from meshpass_istiod.check.upgrade.gateway_api import newly_served_problems
from meshpass_istiod.check.upgrade.permissions import permission_problems
from meshpass_istiod.check.upgrade.protocols import protocol_problems
from meshpass_istiod.check.upgrade.proxy_settings import proxy_setting_problems
from meshpass_istiod.check.upgrade.revocations import revocation_problems
from meshpass_istiod.check.upgrade.server_limits import server_limit_problems
from meshpass_istiod.check.upgrade.settings import EARLIER_VERSION, upgrade_problems
from meshpass_istiod.check.workloads.capture import (
    capture_problems,
    capture_upgrade_problems,
    of_pods,
)
from meshpass_istiod.check.workloads.gateway_accounts import gateway_account_problems
from meshpass_istiod.check.workloads.injection import (
    may_get_a_sidecar,
    own_proxy_problems,
    pod_problems,
)
from meshpass_istiod.check.workloads.injectors import unserved_label_problems
from meshpass_istiod.check.workloads.proxy_configs import (
    newly_applied_proxy_configs,
    proxy_config_problems,
)
from meshpass_istiod.check.workloads.unsupported import unsupported_problems
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.resources import Config
from meshpass_istiod.kube.kubeconfig import Context

_REVISION_AFTER_A_MOVE = "meshpass"


class CheckReport(NamedTuple):
    problems: list[Diagnostic]  # by place
    gaps: list[str]  # what could not be read
    objects: int
    diff: ProxyDiff | None = None


def check(
    paths: Sequence[Path],
    namespace: str,
    context: Context | None,
    target: CheckTarget,
    diff_of: str | None = None,
) -> CheckReport:
    """Checks files, a cluster or both.

    With both, it leaves out the faults that the cluster has already. `diff_of` names a workload.
    """
    files = read_files(paths, namespace) if paths else None
    cluster = asyncio.run(read_cluster(context, target)) if context else Inventory()
    inventory = cluster if files is None else cluster.under(files)
    problems = _problems_in(inventory, target)
    if files is not None and context:
        before = {item for item in _problems_in(cluster, target) if not item.file}
        problems = [item for item in problems if item not in before]
    problems.sort(key=lambda item: (not item.file, item.file, item.line, item.resource or ()))
    report = CheckReport(problems, inventory.gaps, len(cluster if files is None else files))
    if diff_of is None:
        return report
    applied = Inventory() if files is None else cluster
    try:
        return report._replace(diff=_diff(inventory, applied, target, diff_of, namespace))
    except MeshpassError as error:
        return report._replace(gaps=[*report.gaps, f"--diff: {error}"])


def _diff(
    inventory: Inventory, applied: Inventory, target: CheckTarget, workload: str, namespace: str
) -> ProxyDiff:
    istiod, every = ControlPlane(inventory, target), list(templates_in(inventory))
    mesh = _mesh_of(inventory, target, mesh_settings(inventory, target), istiod, every)
    filters = [item for item in applied.resources if item.key.kind == "EnvoyFilter"]
    earlier = Resources(filters, _revision(istiod, target), mesh.is_discovered).valid
    return proxy_diff(mesh, Config(earlier), workload, namespace)


def _revision(istiod: ControlPlane, target: CheckTarget) -> str:
    return _REVISION_AFTER_A_MOVE if istiod.is_istios else target.revision


def _mesh_of(
    inventory: Inventory,
    target: CheckTarget,
    settings: MeshSettings,
    istiod: ControlPlane,
    templates: list[PodTemplate],
) -> CheckedMesh:
    return CheckedMesh(
        inventory,
        settings,
        templates,
        revision=_revision(istiod, target),
        domain=target.domain or istiod.domain,
        local_gateways=istiod.has_local_gateways,
    )


def _problems_in(inventory: Inventory, target: CheckTarget) -> list[Diagnostic]:
    settings = mesh_settings(inventory, target)
    return list(dict.fromkeys(_every_problem(inventory, target, settings)))


def _every_problem(
    inventory: Inventory, target: CheckTarget, settings: MeshSettings
) -> Iterator[Diagnostic]:
    istiod, every = ControlPlane(inventory, target), list(templates_in(inventory))
    mesh = _mesh_of(inventory, target, settings, istiod, every)
    for part in (inventory, settings, istiod, mesh):
        yield from part.problems
    yield from injector_problems(inventory, target)
    yield from translation_problems(mesh)
    yield from RouteCheck(mesh).problems()
    yield from References(mesh).problems()
    yield from gateway_problems(mesh)
    yield from envoy_filter_problems(mesh)
    yield from gateway_api_problems(mesh)
    yield from ingress_problems(mesh)
    if istiod.deployment and istiod.version == EARLIER_VERSION:
        yield from permission_problems(inventory, target, istiod.deployment)
        yield from upgrade_problems(mesh)
        yield from newly_served_problems(mesh)
        yield from newly_applied_filters(mesh)
        yield from newly_applied_proxy_configs(mesh)
        yield from protocol_problems(mesh)
        yield from endpoint_problems(mesh)
        yield from server_limit_problems(mesh)
        yield from revocation_problems(inventory, target)
        yield from capture_upgrade_problems(mesh, every)
        yield from of_pods(file_reader_problems, every)
        yield from of_pods(proxy_setting_problems, every)
    yield from capture_problems(every)
    yield from proxy_config_problems(mesh, target.ask_agent)
    if istiod.version == EARLIER_VERSION or istiod.is_istios:
        yield from caller_header_problems(mesh, every)
    yield from ownership_problems(mesh)
    templates = [template for template in every if not template.is_copy]
    yield from gateway_account_problems(inventory, templates, target.namespace)
    yield from unsupported_problems(inventory, templates)
    yield from unserved_label_problems(inventory, templates)
    for template in templates:
        namespace = mesh.namespaces.get(template.item.key.namespace, {})
        if may_get_a_sidecar(template, namespace, is_sure=inventory.has_all("Namespace")):
            yield from pod_problems(template, settings.config, target.ask_agent)
        if istiod.is_istios:
            yield from own_proxy_problems(template)
