"""Selects the EnvoyFilters of a workload, in the order in which they are applied."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import to_builtins

from meshpass_istiod.config.envoy_filter.spec import REFERENCED_SERVICES, EnvoyFilter
from meshpass_istiod.config.extensions import (
    ExtensionPlaceholder,
    ProtectedPorts,
    ports_protected_by,
)
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import Config, ConfigResource, Key
from meshpass_istiod.ir.patches import Patch
from meshpass_istiod.model.services import Pairs, Workload, pairs_of
from meshpass_istiod.translate.authz.selection import PolicyIndex, PolicySelectors
from meshpass_istiod.translate.patches.references import clusters_in, secrets_in


class FilterVersion(NamedTuple):
    """One version of an EnvoyFilter. One that cannot be applied has no patches."""

    key: Key
    rank: tuple[int, bool, float, str] = (0, False, 0, "")
    selectors: tuple[Pairs, ...] = ()
    patches: tuple[Patch, ...] = ()
    protected: tuple[ProtectedPorts, ...] = ()
    is_denying: bool = False  # those ports
    services: frozenset[str] = frozenset()  # whose clusters it says that it uses

    def selects(self, workload: Workload) -> bool:
        readings = [set(labels) for labels in workload.readings]
        return any(own.issuperset(selector) for selector in self.selectors for own in readings)

    def unapplied(self) -> "FilterVersion":
        return self._replace(patches=(), is_denying=True, services=frozenset())


Choice = Callable[[tuple[FilterVersion, ...], Workload], tuple[FilterVersion, ...]]


class EnvoyFilters:
    """The mesh's EnvoyFilters, with the placeholders of the invalid ones that guard ports."""

    def __init__(self, config: Config, root_namespace: str, last: "EnvoyFilters | None") -> None:
        """What `last` has read is not read again, as every change of any policy comes here."""
        self.keys: set[Key] = set()
        self._root_namespace = root_namespace
        self._read: dict[Key, tuple[ConfigResource[Model], FilterVersion]] = {}
        known = last._read if last and last._root_namespace == root_namespace else {}
        self._versions: PolicySelectors[FilterVersion] = PolicySelectors(root_namespace)
        for item in config:
            if isinstance(spec := item.spec, EnvoyFilter):
                read = known.get(item.key)
                if not read or read[0] is not item:
                    read = item, _version_of(item, spec, root_namespace)
                selection, version, self._read[item.key] = spec.selection, read[1], read
            elif isinstance(spec, ExtensionPlaceholder) and item.key.kind == "EnvoyFilter":
                selection, version = spec, FilterVersion(item.key, protected=spec.ports).unapplied()
            else:
                continue
            version = version._replace(selectors=tuple(map(pairs_of, selection.selectors)))
            self._versions.add(ConfigResource(item.key, selection), version)
            self.keys.add(item.key)

    def of(self, workload: Workload) -> tuple[FilterVersion, ...]:
        readings = workload.readings if self.keys else ()
        found = (x for labels in readings for x in self._versions.of(workload.namespace, labels))
        return tuple(dict.fromkeys(found))


_indexes: WeakKeyDictionary[PolicyIndex, EnvoyFilters] = WeakKeyDictionary()


def envoy_filters_in(access: PolicyIndex) -> EnvoyFilters:
    """They are published with the policies, so they are indexed once for each set of those."""
    if (found := _indexes.get(access)) is None:
        last = next(reversed([*_indexes.values()]), None)
        found = _indexes[access] = EnvoyFilters(access.config, access.mesh.root_namespace, last)
    return found


def _version_of(
    item: ConfigResource[Model], spec: EnvoyFilter, root_namespace: str
) -> FilterVersion:
    patches, protected, key = [], [], item.key
    for position, value in spec.values.items():
        entry = spec.config_patches[position]
        match, written = entry.match, to_builtins(entry)
        protected += (ports := ports_protected_by(written))
        patches.append(
            Patch(
                key,
                position,
                entry.apply_to,
                entry.patch.operation,
                entry.patch.filter_class,
                match.context,
                match.listener,
                match.route_configuration,
                match.cluster,
                value,
                is_guard=bool(ports),
                clusters=clusters_in(entry.patch.value),
                secrets=secrets_in(entry.patch.value),
                proxy_version=match.proxy.proxy_version if match.proxy else "",
                proxy_metadata=pairs_of(match.proxy.metadata) if match.proxy else (),
            )
        )
    listed = item.annotations.get(REFERENCED_SERVICES, "").split(",")
    return FilterVersion(
        key,
        (spec.priority, key.namespace != root_namespace, item.created, key.name),
        patches=tuple(patches),
        protected=tuple(dict.fromkeys(protected)),
        services=frozenset(filter(None, (name.strip().rpartition("/")[2] for name in listed))),
    )
