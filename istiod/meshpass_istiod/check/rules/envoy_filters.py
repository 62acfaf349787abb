"""Applies the EnvoyFilters to the workloads that a check has seen, and reports what goes wrong."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import SERVICES, WORKLOADS, CheckedMesh
from meshpass_istiod.check.mesh.proxies import CheckedProxies
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.envoy_filter.spec import EnvoyFilter
from meshpass_istiod.config.extensions import IGNORE_UNSUPPORTED
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.patches.findings import findings_in, unmatched_patches


def envoy_filter_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    if not mesh.config.all(EnvoyFilter):
        return
    proxies = CheckedProxies(mesh)
    views = [proxies.view_of(item) for item in _workloads(mesh) if proxies.is_patched(item)]
    faults = dict.fromkeys(item for view in views for item in findings_in(view))
    # What a patch lacks here may come from a resource that was not read.
    is_sure = mesh.inventory.has_all(*SERVICES, *WORKLOADS, "VirtualService", "EnvoyFilter")
    for found in (*faults, *unmatched_patches(views, is_thorough=True)):
        assert found.resource
        placed = mesh.items[found.resource].placed(found)
        is_certain = is_sure or found.code is Code.PATCH_UNANCHORED
        yield placed if is_certain else placed._replace(severity=Severity.NOTE)


def newly_applied_filters(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    """Before an upgrade, finds those that the earlier version leaves unapplied."""
    for resource in mesh.config.all(EnvoyFilter):
        if resource.spec.values:
            yield mesh.items[resource.key].problem(
                Code.UPGRADE_CHANGE,
                ("spec", "configPatches"),
                "these have no effect now, and will be applied",
                f'delete it, or annotate it {IGNORE_UNSUPPORTED}: "true", to go on without it',
            )


def _workloads(mesh: CheckedMesh) -> Iterator[Workload]:
    yield from mesh.workloads()
    for gateway in mesh.config.all(Gateway):
        selector = gateway.spec.selector
        if selector and not mesh.selected_by(selector, None):
            yield Workload(gateway.key.namespace, pairs_of(selector))  # files seldom have its pods
