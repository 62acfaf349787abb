"""Finds the patches that do not do what their authors meant."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import product

from meshpass._internal.sidecar.ports import OUTBOUND_CAPTURE
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.envoy_filter.spec import ADDITIONS, TO_ROUTES, anchor_of
from meshpass_istiod.ir.patches import ANY_CLUSTER, Patch
from meshpass_istiod.translate.patches.selection import FilterVersion
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.patches.extension_configs import PatchedFilters
from meshpass_istiod.xds.generators.patches.patcher import Outcome, PatchedTable

_PATCHED_TYPES = (type_urls.LISTENER, type_urls.ROUTES, type_urls.CLUSTER)


def findings_in(view: View) -> Iterator[Diagnostic]:
    """Finds one proxy's guards that lack their anchor, and the clusters that it cannot get."""
    unanchored = {patch for outcome in _own_outcomes(view) for patch in outcome.unanchored}
    for patch in sorted(unanchored, key=lambda item: (item.source, item.position)):
        anchor = anchor_of(patch.target, patch.listener) or patch.listener.filter_chain.filter.name
        yield Code.PATCH_UNANCHORED.at(
            patch.source,
            patch.path,
            f"a filter chain that it matches has no filter {anchor} that it can act on",
            "match on a filter that the chain has, or on its port",
            effect="it may refuse callers, so that chain's traffic is denied",
        )
    yield from _overruled_in(view)
    patchers, outbound = view.patches.patchers, view.outbound
    added = {name for item in patchers for name in item.added(type_urls.CLUSTER)}
    for patch in dict.fromkeys(patch for item in patchers for patch in item.patches):
        for name in sorted(patch.clusters - added - {ANY_CLUSTER}):
            if not outbound.on_demand.of_cluster(name, outbound.scope.clusters_of):
                text = f"it names the cluster {name}, which the proxy does not have"
                yield Code.PATCH_CLUSTER_MISSING.at(patch.source, patch.path, text)


def _overruled_in(view: View) -> Iterator[Diagnostic]:
    """Finds the patches to a filter that enforces the root namespace's policies."""
    if not (patcher := view.patches.inbound):
        return
    for patch, name in product(patcher.patches, sorted(patcher.locked.names)):
        if patch.target in TO_ROUTES:
            is_aimed = name.encode() in patch.value
        else:
            is_aimed = patch.operation not in ADDITIONS and name == anchor_of(
                patch.target, patch.listener
            )
        if is_aimed and patcher.locked.forbid(patch, name):
            text = f"the built-in {name} enforces a mesh-wide policy, so it stays as it is"
            hint = f"patch it from the namespace {patcher.locked.root_namespace}"
            yield Code.PATCH_REMOVES_POLICIES.at(patch.source, patch.path, text, hint)


def proxyless_findings(versions: Iterable[FilterVersion]) -> Iterator[Diagnostic]:
    for item in versions:
        if item.patches and any(ports.inbound for ports in item.protected):
            effect = "it may refuse callers, so the ports that it matches are denied"
            yield Code.INEFFECTIVE.at(item.key, (), "proxyless gRPC takes no patch", effect=effect)


def unmatched_patches(views: Iterable[View], *, is_thorough: bool) -> list[Diagnostic]:
    """Finds the patches that match nothing on any of these proxies, though meant for some.

    Unless it is thorough, it builds no outbound resource, and only looks up the port and the
    service that an outbound patch names.
    """
    meant: dict[Patch, None] = {}
    matched: set[Patch] = set()
    for view in {_inputs_of(x): x for x in views if x.patches.versions}.values():
        is_gateway = view.merged_gateway is not None
        wanted = [
            patch
            for version in view.patches.versions
            for patch in version.patches
            if any(version.selectors)
            or patch.context == "ANY"
            or (patch.context == "GATEWAY") == is_gateway
        ]
        meant |= dict.fromkeys(wanted)
        for outcome in () if matched.issuperset(wanted) else _own_outcomes(view):
            matched |= outcome.matched | outcome.unanchored
        if not matched.issuperset(wanted):
            matched.update(_matched_outbound(view) if is_thorough else _plausible_outbound(view))
    text = "matches nothing on the proxies that it selects"
    return [
        Code.PATCH_UNMATCHED.at(patch.source, patch.path, text, is_predicate=True)
        for patch in meant
        if patch not in matched
    ]


def _inputs_of(view: View) -> Hashable:
    """Proxies for which these are equal match the same patches."""
    own = (item for table in view.inbound.values() for item in table.resources.values())
    return view.outbound, view.patches, view.authorization_filters, *own


def _own_outcomes(view: View) -> Iterator[Outcome]:
    """Yields all but what happens to the shared outbound resources."""
    if patcher := view.patches.inbound:
        resources = (item for table in view.inbound.values() for item in table.resources.values())
        yield from map(patcher.outcome, resources)
    for patcher in view.patches.patchers:
        yield from (item for url in _PATCHED_TYPES for item in patcher.added(url).values())
    if isinstance(view.authorization_filters, PatchedFilters):
        yield from view.authorization_filters.outcomes.values()


def _matched_outbound(view: View) -> Iterator[Patch]:
    patcher = view.patches.outbound
    for type_url in filter(patcher.touches, _PATCHED_TYPES) if patcher else ():
        if isinstance(table := view.tables(type_url)[0], PatchedTable):
            yield from (patch for outcome in table.outcomes.values() for patch in outcome.matched)


def _plausible_outbound(view: View) -> Iterator[Patch]:
    outbound, patcher = view.outbound, view.patches.outbound
    for patch in patcher.patches if patcher else ():
        if patch.target == "CLUSTER":
            name = patch.cluster.name
            is_of_service = name.startswith(names.SERVICE_CLUSTER)
            host = names.service_of(name) if is_of_service else patch.cluster.service
            if not host or outbound.services.get(host):
                yield patch
        elif not view.merged_gateway:
            port = patch.listener.port_number or patch.routes.port_number
            is_virtual = port == OUTBOUND_CAPTURE
            if not port or is_virtual or port in outbound.on_demand.ports.numbers:
                yield patch
