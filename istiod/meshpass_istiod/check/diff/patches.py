"""Builds one proxy's configuration before and after some EnvoyFilters, and compares the two."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.check.diff.hunks import Hunk, hunks_between
from meshpass_istiod.check.diff.workloads import find_workload
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.mesh.proxies import CheckedProxies
from meshpass_istiod.config.envoy_filter.spec import EnvoyFilter
from meshpass_istiod.config.resources import Config, Key
from meshpass_istiod.translate.view import View

_TYPES = {
    "listener": type_urls.LISTENER,
    "route configuration": type_urls.ROUTES,
    "cluster": type_urls.CLUSTER,
    "extension config": type_urls.FILTERS,
}


class Change(NamedTuple):
    type: str
    action: Literal["added", "removed", "changed"]
    names: list[str]  # of the resources with the same changed lines; the hunks are the first's
    hunks: list[Hunk]


class ProxyDiff(NamedTuple):
    workload: str
    is_gateway: bool
    filters: list[Key]  # that select it, before or after
    changes: list[Change]


def proxy_diff(mesh: CheckedMesh, applied: Config, wanted: str, namespace: str) -> ProxyDiff:
    """Compares the EnvoyFilters in `applied` with the mesh's. All else is the mesh's in both."""
    workload, account = find_workload(mesh, wanted, namespace)
    earlier = list(applied.all(EnvoyFilter))
    others = (item for item in mesh.config if not isinstance(item.spec, EnvoyFilter))
    kept = (item for item in earlier if item.key in mesh.faulty_keys)  # the webhook refuses those
    before, after = (
        CheckedProxies(mesh, config).view_of(workload, account)
        for config in (Config([*others, *earlier]), Config([*mesh.config, *kept]))
    )
    filters = {item.key for view in (before, after) for item in view.patches.versions}
    changes = [item for kind in _TYPES for item in _changes(kind, before, after)]
    return ProxyDiff(wanted, after.merged_gateway is not None, sorted(filters), changes)


def _changes(kind: str, before: View, after: View) -> Iterator[Change]:
    old, new = _resources(before, _TYPES[kind]), _resources(after, _TYPES[kind])
    alike: dict[tuple[str, ...], Change] = {}
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name), new.get(name)
        if was and now and was.version == now.version:
            continue
        if hunks := hunks_between(was, now):
            changed = tuple(line for hunk in hunks for line in hunk.lines if line[0] != " ")
            change = Change(
                kind, "added" if not was else "changed" if now else "removed", [], hunks
            )
            alike.setdefault(changed, change).names.append(name)
    yield from alike.values()


def _resources(view: View, type_url: str) -> dict[str, Resource]:
    is_filters = type_url == type_urls.FILTERS
    tables = (view.authorization_filters.table,) if is_filters else view.tables(type_url)
    return {name: item for table in tables for name, item in table.resources.items()}
