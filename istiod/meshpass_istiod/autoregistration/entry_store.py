"""Writes WorkloadEntries: to the cluster or, with none and for a file's entries, to memory."""

from http import HTTPStatus

import msgspec

from meshpass._internal.clock import Clock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.autoregistration.entries import GROUP
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.validation import is_health_checked
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.model.instances import ENTRY
from meshpass_istiod.sources.parsing import parse_cluster_object
from meshpass_istiod.sources.registry import Entry, Registry


class EntryStore:
    """Creates, updates and deletes WorkloadEntries, each only if it is still as last seen."""

    def __init__(self, api: Api | None, registry: Registry, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._registry = registry

    async def replace(self, key: Key, seen: Entry | None, new: Entry | None, fault: str) -> bool:
        """False, with nothing done, if the entry is no longer as `seen`; the watch will tell.

        `fault` is why the workload is unhealthy, if it has said.
        """
        if self._api is None or self._registry.is_in_files(key):
            created = seen.created if seen else self._clock.now()
            self._registry.keep(key, new and msgspec.structs.replace(new, created=created))
            return True
        try:
            return await self._replace_in_cluster(self._api, key, seen, new, fault)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            return False

    async def _replace_in_cluster(
        self, api: Api, key: Key, seen: Entry | None, new: Entry | None, fault: str
    ) -> bool:
        if not (kind := self._kind_named(ENTRY)):
            raise MeshpassError("the cluster has no CRD for WorkloadEntry")
        path = kind.path(key.namespace, key.name)
        item = await api.get_if_present(path)
        if item is None:
            if new is None or seen:
                return False
            blank = {"apiVersion": kind.api_version, "kind": ENTRY}
            metadata = {"name": key.name, "ownerReferences": await self._owners_of(api, new)}
            item = _with_fields_of(new, blank | {"metadata": metadata})
            item = await api.call("POST", kind.path(key.namespace), item)
        elif seen is None or parse_cluster_object(item).resource != seen:
            return False
        elif new is None:
            unchanged = {"resourceVersion": item["metadata"]["resourceVersion"]}
            await api.call("DELETE", path, {"preconditions": unchanged})
            return True
        elif (new.spec, new.annotations) != (seen.spec, seen.annotations):
            item = await api.call("PUT", path, _with_fields_of(new, item))
        said = [(one.get("status"), one.get("message", "")) for one in _health_in(item)]
        if new.is_healthy or fault:
            is_current = said == [(str(new.is_healthy), "" if new.is_healthy else fault)]
        else:
            is_current = not said
        if is_health_checked(new.annotations) and not is_current:
            await api.call("PUT", f"{path}/status", self._with_health(item, new.is_healthy, fault))
        return True

    def _kind_named(self, name: str) -> Kind | None:
        cluster = self._registry.cluster
        return cluster.custom_kinds.kind_named(name) if cluster else None

    async def _owners_of(self, api: Api, entry: Entry) -> list[Json]:
        """Names its WorkloadGroup as its owner, so that Kubernetes deletes the two together."""
        kind, name = self._kind_named("WorkloadGroup"), entry.annotations[GROUP]
        if not (kind and (group := await api.get_if_present(kind.path(entry.key.namespace, name)))):
            return []
        owner = {"apiVersion": kind.api_version, "kind": group["kind"], "name": name}
        return [owner | {"uid": group["metadata"]["uid"], "controller": True}]

    def _with_health(self, item: Json, is_healthy: bool, fault: str) -> Json:
        """Unhealthy with no fault is unknown, and has no condition."""
        status, now = item.get("status") or {}, format_time(self._clock.now())
        conditions = [one for one in _conditions_in(item) if one not in _health_in(item)]
        if is_healthy or fault:
            times = {"lastProbeTime": now, "lastTransitionTime": now}
            conditions.append(
                {"type": "Healthy", "status": str(is_healthy), "message": fault} | times
            )
        return item | {"status": status | {"conditions": conditions}}


def _conditions_in(item: Json) -> list[Json]:
    return (item.get("status") or {}).get("conditions") or []


def _health_in(item: Json) -> list[Json]:
    return [one for one in _conditions_in(item) if one.get("type") == "Healthy"]


def _with_fields_of(entry: Entry, item: Json) -> Json:
    spec = {name: value for name, value in msgspec.to_builtins(entry.spec).items() if value}
    return item | {"metadata": item["metadata"] | {"annotations": entry.annotations}, "spec": spec}
