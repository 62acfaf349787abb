"""Follows a cluster's services, pods and custom kinds."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from meshpass._internal.logs import get_logger
from meshpass._internal.pacing import Steps
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.namespace import namespace_resource
from meshpass_istiod.config.ingress import INGRESS_GROUP
from meshpass_istiod.config.kinds import (
    GATEWAY_API_GROUP,
    GROUPS,
    find_kind,
    is_needed_to_serve,
    key_of,
)
from meshpass_istiod.config.mesh.label_selectors import LabelSelector
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.custom_kinds import CustomKinds, Installed
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.definitions import Definition
from meshpass_istiod.model.index import Index
from meshpass_istiod.model.instances import POD, Instance
from meshpass_istiod.model.kube_addresses import faults_of_pod
from meshpass_istiod.model.kube_services import (
    Slice,
    definition_of_service,
    locality_of_node,
    warnings_about_service,
)
from meshpass_istiod.sources.ingress_watch import IngressWatch
from meshpass_istiod.sources.last_good import in_force
from meshpass_istiod.sources.parsing import ParseResult, parse_for_revision
from meshpass_istiod.sources.stored import StoredObject, StoredObjects

log = get_logger("config")

_SERVICE, _SLICE, _NODE, _NAMESPACE = "Service", "EndpointSlice", "Node", "Namespace"
_GROUPS = {_SLICE: "discovery.k8s.io"}  # the other built-in kinds are in the core group
_GROUPS_WITH_STATUS = (GATEWAY_API_GROUP, INGRESS_GROUP)
_LOOK_SECONDS = 0.2


class ClusterSource:
    """Gathers a cluster's changes as they come, and hands them over in `deliver`."""

    def __init__(
        self,
        cluster: Cluster,
        domain: str,
        revision: str | None,
        wake: Callable[[], None],
        *,
        has_gateway_api: bool = True,
    ) -> None:
        self.resources: dict[Key, ConfigResource[Model]] = {}  # changes only in `deliver`
        self.stored = StoredObjects()
        self.relabellings = 0  # grows in `deliver` as namespaces change
        self.newest_service = 0.0  # the latest creation time of those that `deliver` has seen
        self._parse = partial(parse_for_revision, revision)
        is_watched = partial(_is_watched, has_gateway_api=has_gateway_api)
        self.custom_kinds = CustomKinds(
            cluster, is_watched, self._read, self._take, wake, GATEWAY_API_GROUP
        )
        # Not before all its kinds are listed, or a route could be served without its policy.
        self.serves_gateway_api = False
        self._ingresses = (
            IngressWatch(cluster.api, self._read, self._take, wake) if has_gateway_api else None
        )
        self._wake = wake
        self._pods, self._namespaces = cluster.pods, cluster.namespaces
        self._services = cluster.watch(kinds.SERVICES, partial(_read_service, domain))
        self._slices = cluster.watch(kinds.ENDPOINT_SLICES, Slice.of)
        self._nodes = cluster.watch(kinds.NODES, locality_of_node)
        self._informers: dict[str, Informer[Any]] = {
            POD: self._pods,
            _NAMESPACE: self._namespaces,
            _SERVICE: self._services,
            _SLICE: self._slices,
            _NODE: self._nodes,
        }
        self._pods_by_node: Index[str, Key] = Index()
        self._parse_results: dict[Key, ParseResult] = {}
        self._good: dict[Key, ConfigResource[Model]] = {}
        self._reported: dict[Key, tuple[Diagnostic, ...]] = {}
        self._selectors: tuple[LabelSelector, ...] = ()
        self._pending: set[Key] = set()
        for kind, informer in self._informers.items():
            self._pending.update(_built_in_key(kind, name) for name in informer.items)
            informer.on_change(partial(self._note, kind))
            informer.on_sync(wake)

    async def run(self) -> None:
        ingresses = [self._ingresses.run()] if self._ingresses else []
        await first_of(self.custom_kinds.run(), self._wake_when_ready(), *ingresses)

    async def _wake_when_ready(self) -> None:
        """An informer announces a listing, but no refusal."""
        never = asyncio.Event()
        while self.why_unready():
            await wait_at_most(_LOOK_SECONDS, never.wait())
        self._wake()
        await never.wait()

    def why_unready(self) -> str | None:
        reasons = [informer.why_unready() for informer in self._informers.values()]
        reasons.append(self._ingresses.why_unready() if self._ingresses else None)
        reasons.append(self.custom_kinds.why_unready(_is_needed))
        return next(filter(None, reasons), None)

    @property
    def diagnostics(self) -> set[Diagnostic]:
        """What is wrong with the cluster's resources now."""
        return {item for reported in self._reported.values() for item in reported}

    def is_discovered(self, namespace: str) -> bool:
        if not self._selectors:
            return True
        found = self._namespaces.items.get(("", namespace))
        return found is not None and any(item.selects(found.labels) for item in self._selectors)

    def namespace_resources(self) -> list[ConfigResource[Model]]:
        return [
            namespace_resource(name, x.labels) for (_, name), x in self._namespaces.items.items()
        ]

    def is_pending(self, key: Key) -> bool:
        """Says whether the object has changed since `deliver` last began."""
        return key in self._pending

    def deliver(self, catalog: Catalog, selectors: tuple[LabelSelector, ...]) -> Steps[set[Key]]:
        """Put Kubernetes' own kinds into `catalog`. Returns what may be new in `resources`."""
        pending, self._pending = self._pending, set()
        if not self.serves_gateway_api and self.custom_kinds.has_listed(GATEWAY_API_GROUP):
            self.serves_gateway_api = True
            pending |= {key for key in self._parse_results if key.group == GATEWAY_API_GROUP}
        pending |= self._rediscover(selectors, pending)
        for node in [key.name for key in pending if key.kind == _NODE]:
            pending |= self._pods_by_node[node]
        for key in pending:
            yield
            if key.kind == POD:
                catalog.put_instance(key, self._instance_of(key))
            elif key.kind == _NAMESPACE:
                self.relabellings += 1
            elif key.kind == _SLICE:
                catalog.put_slice(key, self._slices.items.get(key.namespaced_name))
            elif key.kind == _SERVICE:
                if service := self._services.items.get(key.namespaced_name):
                    self.newest_service = max(self.newest_service, service.created)
                catalog.put_definition(key, service if self.is_discovered(key.namespace) else None)
            self._report_addresses(key)
        keys = {key for key in pending if key.kind not in self._informers}
        for key in sorted(keys):
            self._settle(key)
            yield
        return keys

    def _note(self, kind: str, name: Name) -> None:
        self._pending.add(_built_in_key(kind, name))
        self._wake()

    def _read(self, item: Json) -> ParseResult | StoredObject:
        metadata, group = item["metadata"], item["apiVersion"].rpartition("/")[0]
        if group not in _GROUPS_WITH_STATUS:
            return self._parse(item)
        key = key_of(group, item["kind"], metadata.get("namespace", ""), metadata["name"])
        return StoredObject.of(item, self._parse, self.stored.items.get(key))

    def _take(
        self, installed: Installed, name: Name, item: ParseResult | StoredObject | None
    ) -> None:
        key = key_of(installed.group, installed.name, *name)
        if installed.group in _GROUPS_WITH_STATUS and not isinstance(item, ParseResult):
            self.stored.put(key, installed.kind, item)
        parsed = item.parsed if isinstance(item, StoredObject) else item
        if parsed is self._parse_results.get(key):
            return  # only its status has changed
        if parsed:
            self._parse_results[key] = parsed
        else:
            self._parse_results.pop(key, None)
            self._good.pop(key, None)
        self._pending.add(key)
        self._wake()

    def _rediscover(self, selectors: tuple[LabelSelector, ...], pending: set[Key]) -> set[Key]:
        """What is in the namespaces that may have come into view, or left it."""
        is_new, self._selectors = selectors != self._selectors, selectors
        relabelled = {key.name for key in pending if key.kind == _NAMESPACE and selectors}
        if not (is_new or relabelled):
            return set()
        keys = (*self._parse_results, *(Key(_SERVICE, *name) for name in self._services.items))
        return {key for key in keys if is_new or key.namespace in relabelled}

    def _instance_of(self, key: Key) -> Instance | None:
        pod = self._pods.items.get(key.namespaced_name)
        self._pods_by_node.file(key, [pod.node] if pod else [])
        if pod is None:
            return None
        return Instance.of_pod(key.namespace, pod, self._nodes.items.get(("", pod.node), ""))

    def _settle(self, key: Key) -> None:
        self.resources.pop(key, None)
        reported = self._reported.pop(key, ())
        if (parsed := self._parse_results.get(key)) is None:
            return
        if key.group == GATEWAY_API_GROUP and not self.serves_gateway_api:
            return
        if parsed.can_be_hidden and not self.is_discovered(key.namespace):
            return
        good, placeholders, problem = in_force([parsed], self._good.get(key))
        if good:
            self._good[key] = good
        else:
            self._good.pop(key, None)  # it has gone to another revision
        if good or placeholders:
            self.resources[key] = good or placeholders[0]
        self._report(key, tuple(filter(None, (problem, *parsed.warnings))), reported)

    def _report_addresses(self, key: Key) -> None:
        if key.kind in (POD, _SLICE, _SERVICE):
            reported = self._reported.pop(key, ())
            item = self._informers[key.kind].items.get(key.namespaced_name)
            if item and self.is_discovered(key.namespace):
                found = faults_of_pod(key, item.addresses) if key.kind == POD else item.faults
                self._report(key, found, reported)

    def _report(
        self, key: Key, found: tuple[Diagnostic, ...], reported: tuple[Diagnostic, ...]
    ) -> None:
        if found:
            self._reported[key] = found
        for item in found:
            if item not in reported:
                log.warning("%s", item)


def _is_watched(group: str, kind: str, *, has_gateway_api: bool) -> bool:
    """An unknown kind of Istio's may be a policy. One of the Gateway API's is not istiod's."""
    if group == GATEWAY_API_GROUP:
        return has_gateway_api and find_kind(group, kind) is not None
    return group in GROUPS


def _is_needed(installed: Installed) -> bool:
    return is_needed_to_serve(installed.group, installed.name)


def _built_in_key(kind: str, name: Name) -> Key:
    return Key(kind, *name, _GROUPS.get(kind, ""))


def _read_service(domain: str, item: Json) -> Definition:
    for warning in warnings_about_service(item):
        log.warning("%s", warning)
    return definition_of_service(item, domain)
