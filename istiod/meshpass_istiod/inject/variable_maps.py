"""Keeps each namespace's ConfigMap of the variables that its pods refer to."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NoReturn

from meshpass._internal.backoff import Backoff
from meshpass._internal.errors import UnreachableError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.proxy_config import ProxyConfig, ProxyConfigResource
from meshpass_istiod.config.resources import Config
from meshpass_istiod.inject.selection import SYSTEM_NAMESPACES
from meshpass_istiod.inject.variable_references import referenced_variables
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import ApiError, Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.sources.registry import Registry

log = get_logger("webhook")

_SWEEP_SECONDS = 30
_LONGEST_PAUSE = 30
_WRITES_AT_ONCE = 8

Data = dict[str, str]


class VariableMaps:
    """Every replica does this. All write the same, so none need wait for a Lease.

    A key stays for as long as a pod refers to it, or that pod's containers could not restart.
    """

    def __init__(
        self, cluster: Cluster, name: str, registry: Registry, mesh: Watched[MeshConfig]
    ) -> None:
        self._cluster, self._name, self._registry, self._mesh = cluster, name, registry, mesh
        self._copies: Informer[Data] = Informer(
            cluster.api, kinds.CONFIG_MAPS, _data_of, name=name, drains=False
        )
        self._outage = Outage(
            log, "cannot store ProxyConfig variables", f"wrote {name}", "write", drains=False
        )
        self._changed = asyncio.Event()
        self._rules: Config | None = None
        self._root = ""
        self._own: dict[str, Data] = {}  # by namespace
        self._mesh_wide: Data = {}
        self._unused: dict[str, set[str]] = {}  # at the last sweep
        self._expired: dict[str, set[str]] = {}  # at the last two
        self._pauses: dict[str, tuple[Backoff, float]] = {}  # each with when it ends
        self._errors: dict[str, ApiError] = {}

    async def run(self) -> None:
        self._copies.on_change(lambda _: self._changed.set())
        self._cluster.namespaces.on_change(lambda _: self._changed.set())
        reading = at_each_change(self._read_rules, self._registry.version, self._mesh)
        with self._outage:
            await first_of(self._copies.run(), reading, self._keep(), self._sweep())

    def _read_rules(self) -> None:
        rules, root = self._registry.rules, self._mesh.value.root_namespace
        if rules is None or (rules is self._rules and root == self._root):
            return
        self._rules, self._root = rules, root
        grouped: dict[str, list[ProxyConfigResource]] = defaultdict(list)
        for item in rules.all(ProxyConfig):
            grouped[item.key.namespace].append(item)
        # Only the one that applies everywhere may leave the root namespace.
        wide = [item for item in grouped[root] if not item.spec.selector.match_labels]
        own = {namespace: _stored(items) for namespace, items in grouped.items()}
        if (own, mesh_wide := _stored(wide[:1])) != (self._own, self._mesh_wide):
            self._own, self._mesh_wide = own, mesh_wide
            for namespace, keys in (*self._unused.items(), *self._expired.items()):
                keys.difference_update(self._wanted(namespace))  # a new pod may refer to them
            self._pauses.clear()
            self._changed.set()

    def _wanted(self, namespace: str) -> Data:
        return self._mesh_wide | self._own.get(namespace, {})

    def _corrected(self, namespace: str, data: Data) -> Data:
        expired = self._expired.get(namespace, ())
        return {key: data[key] for key in data if key not in expired} | self._wanted(namespace)

    def _wrong_namespaces(self) -> list[str]:
        return [
            name
            for (_, name), namespace in self._cluster.namespaces.items.items()
            if name not in SYSTEM_NAMESPACES and not namespace.is_terminating
            if self._corrected(name, data := self._copies.items.get((name, self._name), {})) != data
        ]

    async def _keep(self) -> NoReturn:
        await self._copies.synced.wait()
        while True:
            self._changed.clear()
            wrong, now = self._wrong_namespaces(), time.monotonic()
            due = iter([x for x in wrong if x not in self._pauses or self._pauses[x][1] <= now])
            await asyncio.gather(*(self._write(due) for _ in range(_WRITES_AT_ONCE)))
            self._report(wrong)
            ends = [self._pauses[name][1] for name in wrong if name in self._pauses]
            await wait_at_most(min(ends) - time.monotonic() if ends else None, self._changed.wait())

    async def _write(self, namespaces: Iterable[str]) -> None:
        """Each namespace has its own pause, so one that refuses writes delays no other."""
        for namespace in namespaces:
            path = kinds.CONFIG_MAPS.path(namespace, self._name)
            try:
                await self._cluster.api.update(path, partial(self._repaired, namespace))
                self._errors.pop(namespace, None)
            except ApiError as error:
                self._errors[namespace] = error
            backoff, _ = self._pauses.get(namespace) or (Backoff(0.1, _LONGEST_PAUSE), 0)
            self._pauses[namespace] = backoff, time.monotonic() + backoff.next_delay()

    def _repaired(self, namespace: str, config_map: Json) -> Json | None:
        data = self._corrected(namespace, found := _data_of(config_map))
        return None if data == found else config_map | {"data": data}

    def _report(self, wrong: list[str]) -> None:
        self._errors = {name: self._errors[name] for name in wrong if name in self._errors}
        if not self._errors:
            self._outage.clear()
            return
        error = self._errors[namespace := min(self._errors)]
        placed = f"the ConfigMap {namespace}/{self._name}: {error}"
        self._outage.report(error if isinstance(error, UnreachableError) else placed)

    async def _sweep(self) -> NoReturn:
        """A key goes at its second sweep, as a pod that was just admitted may not be seen yet."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            before, self._unused = self._unused, self._unused_keys()
            self._expired = {x: keys & before.get(x, set()) for x, keys in self._unused.items()}
            calm = time.monotonic() - _LONGEST_PAUSE
            self._pauses = {x: pause for x, pause in self._pauses.items() if pause[1] > calm}
            self._changed.set()

    def _unused_keys(self) -> dict[str, set[str]]:
        pods = self._cluster.pods
        if self._rules is None or pods.why_unready() or pods.outage.reason:
            return {}
        unused = {
            namespace: keys
            for (namespace, _), data in self._copies.items.items()
            if (keys := data.keys() - self._wanted(namespace).keys())
        }
        for (namespace, _), pod in pods.items.items() if unused else ():
            if namespace in unused and not pod.has_ended:
                unused[namespace].difference_update(pod.variable_keys)
        return unused


def _data_of(config_map: Json) -> Data:
    return dict(config_map.get("data", {}))


def _stored(resources: Iterable[ProxyConfigResource]) -> Data:
    return {
        key: text
        for resource in resources
        for variable in referenced_variables(resource).values()
        for key, text in variable.parts.items()
    }
