"""Joins the files and the cluster into one model."""

import asyncio
from pathlib import Path
from typing import TypeVar, cast

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.pacing import Steps
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.config.claims import ENDPOINTS, ListedEndpoints
from meshpass_istiod.config.common.policies import AccessPolicy, DenyPlaceholder
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.envoy_filter.spec import EnvoyFilter
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.namespace import selects_namespaces
from meshpass_istiod.config.ingress import INGRESS_GROUP
from meshpass_istiod.config.ingress_classes import without_other_ingresses
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.proxy_config import ProxyConfig, ProxyConfigResource
from meshpass_istiod.config.resources import NO_CLAIMS, ClaimTimes, Config, ConfigResource, Key
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.config.workload_group import WorkloadGroup
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.model import catalog
from meshpass_istiod.model.catalog import Catalog, Changes
from meshpass_istiod.model.instances import ENTRY
from meshpass_istiod.model.services import ServiceKey
from meshpass_istiod.sources.claim_order import ClaimOrder
from meshpass_istiod.sources.claim_store import ClaimStore
from meshpass_istiod.sources.cluster_source import ClusterSource
from meshpass_istiod.sources.files import FileRegistry

log = get_logger("config")

T = TypeVar("T")
Entry = ConfigResource[WorkloadEntry]
Resources = list[
    ConfigResource[Model]
]  # under one key: one resource, or any number of placeholders

_GROUP = "WorkloadGroup"
# A change of these rebuilds no outbound view, and a filter changes along with its placeholder.
_POLICIES = (AccessPolicy, EnvoyFilter)


class Registry:
    """The mesh's configuration in force, from every source.

    The sources set `changed`, and `refresh` then updates the catalog, the rules and the policies.
    """

    def __init__(
        self,
        mesh: Watched[MeshConfig],
        config_dir: Path | None,
        cluster: Cluster | None,
        domain: str,
        revision: str | None,
        *,
        has_gateway_api: bool = True,
    ) -> None:
        """`revision` is None unless the operator has set REVISION."""
        # These change only in `refresh`.
        self.catalog = Catalog(mesh.value.trust_domain)
        self.policies = Config(())  # those that say who may call, and EnvoyFilters
        self.rules: Config | None = None  # the rest, but for services and workloads, once synced
        self.groups: dict[Key, ConfigResource[WorkloadGroup]] = {}
        self.entries: dict[Key, Entry] = {}
        self.entries_version = Watched(0)  # grows as `groups` or `entries` change
        self.version = Watched(0)  # grows with each `refresh` that has read the sources
        self.changed = asyncio.Event()  # `refresh` has something to do
        self.cluster = (
            ClusterSource(
                cluster, domain, revision, self.changed.set, has_gateway_api=has_gateway_api
            )
            if cluster
            else None
        )
        self._claims = ClaimOrder()
        self._claim_store = ClaimStore(cluster, self._claims, self.changed.set) if cluster else None
        self._listed: dict[Key, ConfigResource[Model]] = {}  # each service's ListedEndpoints
        self._has_dated = False  # this refresh has something for the record
        self._mesh = mesh
        self._files = FileRegistry(config_dir)
        self._files_seen: Config | None = None
        self._in_files: dict[Key, Resources] = {}
        self._in_memory: dict[Key, Entry] = {}
        self._newly_kept: set[Key] = set()
        self._rules: dict[Key, Resources] = {}
        self._sorted_under: MeshConfig | None = None  # which says whose an Ingress is
        self._relabellings: int | None = None  # that `rules` has seen, if it has namespaces

    async def load(self) -> None:
        """Reads the files for the first time."""
        await self._files.load_in_thread()

    async def run(self) -> None:
        await first_of(
            self._files.follow(),
            at_each_change(self.changed.set, self._files.config, self._mesh),
            *(part.run() for part in (self.cluster, self._claim_store) if part),
        )

    def why_unready(self) -> str | None:
        parts = (self._files, self.cluster, self._claim_store)
        return next(filter(None, (part.why_unready() for part in parts if part)), None)

    def diagnostics(self) -> list[Diagnostic]:
        """What is wrong with the resources now: the files' first, then the cluster's."""
        in_cluster = self.cluster.diagnostics if self.cluster else ()
        return [*sorted(self._files.diagnostics, key=str), *sorted(in_cluster, key=str)]

    def proxy_configs(self) -> list[ProxyConfigResource]:
        """Returns them oldest first. A pod made before they are read would never get them."""
        if self.rules is None:
            raise MeshpassError("istiod has not read the mesh's configuration yet")
        return self.rules.all(ProxyConfig)

    def is_in_files(self, key: Key) -> bool:
        return key in self._in_files

    def is_discovered(self, key: Key) -> bool:
        cluster = self.cluster
        return not cluster or self.is_in_files(key) or cluster.is_discovered(key.namespace)

    def keep(self, key: Key, entry: Entry | None) -> None:
        """Keeps an entry in memory, in place of a file's version until that is edited."""
        _put(self._in_memory, key, entry)
        self._newly_kept.add(key)
        self.changed.set()

    def refresh(self) -> Steps[Changes]:
        """Take in what the sources have gathered. Rules and policies stay the same if equal."""
        if self.rules is None and self.why_unready():
            return Changes()
        keys, self._newly_kept = self._take_files() | self._newly_kept, set()
        if self.cluster:
            keys |= yield from self.cluster.deliver(
                self.catalog, self._mesh.value.discovery_selectors
            )
            keys |= yield from self._dating_claims(self.cluster, keys)
        has_new_rules = self._has_stale_namespaces() or self._sorted_under is not self._mesh.value
        for key in keys:
            has_new_rules |= self._place(key)
            yield
        if has_new_rules or self.rules is None:
            self._sort_rules()
        if any(key.kind in (ENTRY, _GROUP) for key in keys):
            self.entries_version.set(self.entries_version.value + 1)
        self.version.set(self.version.value + 1)
        return (yield from self.catalog.settling(self._date_members if self.cluster else None))

    def _dating_claims(self, cluster: ClusterSource, keys: set[Key]) -> Steps[set[Key]]:
        """Returns the resources whose claims have new times. Files have their creation times."""
        mesh, served = self._mesh.value, set()
        if self._sorted_under is not mesh or any(key.group == INGRESS_GROUP for key in keys):
            known = {key for key in (*keys, *self._rules) if key.group == INGRESS_GROUP}
            found = [item for key in known if (item := cluster.resources.get(key))]
            found += (item for key in known for item in self._in_files.get(key, ()))
            keys, served = keys | known, {x.key for x in without_other_ingresses(found, mesh)}
        for key in keys:
            is_served = key not in self._in_files and (key in served or key.group != INGRESS_GROUP)
            self._claims.put(key, cluster.resources.get(key) if is_served else None)
            yield
        self._claims.note_service(cluster.newest_service)
        changed = self._claims.settle(of_endpoints=False)
        self._has_dated |= bool(changed) or self.rules is None
        return changed

    def _date_members(self, recomputed: set[ServiceKey]) -> dict[ServiceKey, ClaimTimes]:
        """Without this, an old service could take an address by gaining an endpoint."""
        for name in recomputed:
            key = Key(ENDPOINTS, *name)
            if (listed := self._listed_endpoints(key)) != self._listed.get(key):
                _put(self._listed, key, listed)
                self._claims.put(key, listed)
        changed = self._claims.settle(of_endpoints=True)
        if self._claim_store and (changed or self._has_dated):
            self._claim_store.save_soon()
        self._has_dated = False
        return {
            key.namespaced_name: self._claims.dated(self._listed[key]).claimed
            if key in self._listed
            else NO_CLAIMS
            for key in changed
        }

    def _listed_endpoints(self, key: Key) -> ConfigResource[Model] | None:
        service = self.catalog.services.get(key.namespaced_name)
        if not (service and service.in_mesh and (members := service.dialled_members)):
            return None
        places = frozenset((x.address, x.service_port) for x in members if not x.is_pods_address)
        if not places or self.is_in_files(service.source):
            return None
        return ConfigResource(key, ListedEndpoints(places), created=service.created, is_edited=True)

    def _has_stale_namespaces(self) -> bool:
        return bool(self.cluster and self._relabellings not in (None, self.cluster.relabellings))

    def _sort_rules(self) -> None:
        self._sorted_under = self._mesh.value
        every = [item for found in self._rules.values() for item in found]
        every = without_other_ingresses(every, self._sorted_under)
        self._relabellings = None
        if self.cluster and selects_namespaces(every):
            every += self.cluster.namespace_resources()
            self._relabellings = self.cluster.relabellings
        policies = Config(item for item in every if isinstance(item.spec, _POLICIES))
        rules = Config(item for item in every if not isinstance(item.spec, _POLICIES))
        if policies != self.policies:
            self.policies = policies
        if rules != self.rules:
            self.rules = rules

    def _take_files(self) -> set[Key]:
        if (config := self._files.config.value) is None or config is self._files_seen:
            return set()
        old, self._in_files, self._files_seen = self._in_files, {}, config
        for item in config:
            self._in_files.setdefault(item.key, []).append(item)
        keys = old.keys() | self._in_files.keys()
        edited = {key for key in keys if old.get(key) != self._in_files.get(key)}
        for key in edited:
            self._in_memory.pop(key, None)
        return edited

    def _place(self, key: Key) -> bool:
        """Whether the rules have changed."""
        found = self._in_force(key)
        first = found[0] if found else None
        if key.kind in catalog.KINDS:
            self.catalog.put_resource(key, first)
            if key.kind == ENTRY:
                _put(self.entries, key, cast(Entry | None, first))
        elif key.kind == _GROUP:
            _put(self.groups, key, cast(ConfigResource[WorkloadGroup] | None, first))
        elif found != self._rules.get(key, []):
            _put(self._rules, key, found or None)
            return True
        return False

    def _in_force(self, key: Key) -> Resources:
        if key in self._in_memory:
            return [self._in_memory[key]]
        in_files = self._in_files.get(key, [])
        if not (self.cluster and (in_cluster := self.cluster.resources.get(key))):
            return in_files
        if not in_files or isinstance(in_cluster.spec, DenyPlaceholder):
            return [*in_files, self._claims.dated(in_cluster)]
        log.warning("%s is both in --configDir and in the cluster; the file's is served", key)
        return in_files


def _put(items: dict[Key, T], key: Key, item: T | None) -> None:
    if item is None:
        items.pop(key, None)
    else:
        items[key] = item
