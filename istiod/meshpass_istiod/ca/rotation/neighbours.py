"""Finds the other control planes that share the root, whose workloads a rotation may cut off.

No one sign is enough: a Service outlasts its pods, and an istiod outside the cluster has neither.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn, Protocol

from meshpass._internal import pem
from meshpass._internal.clock import Clock
from meshpass._internal.credential import ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import wait_at_most
from meshpass_istiod.ca.keys.cluster_settings import DEFAULT_ROOTS_MAP
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import ApiError, Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.settings.environment import DEFAULT_REVISION

log = get_logger("rotation")

_ISTIOS_HOME = "istio-system"
_ISTIOS_LOCK = "istio-namespace-controller-election"
_LOCK_RECORD = "control-plane.alpha.kubernetes.io/leader"
_ISTIOS_MARK = "operator.istio.io/component"
_RECENT_SECONDS = 300
_LOOK_SECONDS = 15

Labels = Mapping[str, str]


class ReportHeader(Protocol):
    """The istiod that wrote a report to the replica status store, and the time of writing."""

    @property
    def server(self) -> str: ...
    @property
    def revision(self) -> str: ...
    @property
    def reported_at(self) -> float: ...


class Neighbours:
    """Watches for Istio's istiod, and for other revisions, that sign with this mesh's root."""

    def __init__(
        self,
        cluster: Cluster,
        keys: Keys,
        reports: Callable[[], Awaitable[Sequence[ReportHeader]]],
        revision: str,
        pod_name: str,
        clock: Clock,
    ) -> None:
        self.found: tuple[str, ...] = ()  # at the last look, each in words
        self._cluster, self._home = cluster, cluster.own_namespace
        self._keys, self._revision, self._pod_name, self._clock = keys, revision, pod_name, clock
        self._reports = reports
        self._services = [
            cluster.watch(kinds.SERVICES, _labels_of_istiod, namespace=namespace)
            for namespace in dict.fromkeys((self._home, _ISTIOS_HOME))
        ]
        self._watches: list[Informer[Any]] = [cluster.pods, *self._services]

    async def run(self) -> NoReturn:
        changed = asyncio.Event()

        def note(name: Name) -> None:
            if name[0] in (self._home, _ISTIOS_HOME):
                changed.set()

        for informer in self._watches:
            informer.on_change(note)
        await self._keys.roots.wait_for(bool)
        while True:
            changed.clear()
            await self.look()
            await wait_at_most(_LOOK_SECONDS, changed.wait())

    async def look(self) -> tuple[str, ...]:
        for informer in self._watches:
            await informer.synced.wait()
        try:
            signs = await self._installed() or await self._at_work()
        except ApiError as error:
            signs = [f"perhaps one that cannot be seen, as {error}"]
        found = tuple(dict.fromkeys(signs))
        if found and not self.found:
            log.info("the root is shared with %s, so it will not rotate by itself", found[0])
        elif self.found and not found:
            log.info("no other control plane shares the root now")
        self.found = found
        return found

    def ready_replicas(self) -> set[str]:
        """Returns the other pods of this control plane to which its Service sends workloads."""
        return {
            name
            for (namespace, name), pod in self._cluster.pods.items.items()
            if _is_istiods(pod.labels) and pod.is_ready and not pod.deleted_at
            if namespace == self._home and not self._is_another(namespace, pod.labels)
        } - {self._pod_name}

    async def _installed(self) -> list[str]:
        """Finds each revision by its Service, or else by one of its pods."""
        services = [item for watch in self._services for item in watch.items.items()]
        pods = [
            (name, pod.labels)
            for name, pod in self._cluster.pods.items.items()
            if _is_istiods(pod.labels) and not pod.has_ended
        ]
        signs: dict[tuple[str, str], str] = {}
        for kind, items in (("Service", services), ("Pod", pods)):
            for (namespace, name), labels in sorted(items):
                if self._is_another(namespace, labels):
                    revision = labels.get(REVISION, DEFAULT_REVISION)
                    sign = f"the revision {revision} ({kind} {namespace}/{name})"
                    signs.setdefault((namespace, revision), sign)
        if any(namespace != self._home for namespace, _ in signs) and await self._is_apart():
            return [sign for (namespace, _), sign in signs.items() if namespace == self._home]
        return list(signs.values())

    def _is_another(self, namespace: str, labels: Labels) -> bool:
        if namespace != self._home:
            return namespace == _ISTIOS_HOME  # or any tenant could stop the root's renewal
        if labels.get(REVISION, DEFAULT_REVISION) != self._revision:
            return True
        # Istio's own chart may be what runs this istiod.
        own = self._cluster.pods.items.get((self._home, self._pod_name))
        return _ISTIOS_MARK in labels and not (own and _ISTIOS_MARK in own.labels)

    async def _is_apart(self) -> bool:
        """Says whether an istiod in another namespace is seen to publish none of these roots."""
        text = (await self._config_map(DEFAULT_ROOTS_MAP)).get("data", {}).get(ROOTS_FILE, "")
        try:
            theirs = pem.parse_certificates(text.encode(), DEFAULT_ROOTS_MAP)
        except MeshpassError:
            return False
        ours = [pem.public_key_of(root) for root in self._keys.roots.value]
        return not any(pem.public_key_of(root) in ours for root in theirs)

    async def _at_work(self) -> list[str]:
        since, signs = self._clock.now() - _RECENT_SECONDS, []
        if (lock := await self._config_map(_ISTIOS_LOCK)) and _is_renewed(lock, since):
            signs.append(f"Istio's istiod (ConfigMap {self._home}/{_ISTIOS_LOCK})")
        # A report that cannot be read holds up every step anyway.
        for report in await self._reports():
            if report.revision != self._revision and report.reported_at > since:
                signs.append(f"the revision {report.revision} (istiod {report.server})")
        return signs

    async def _config_map(self, name: str) -> Json:
        path = kinds.CONFIG_MAPS.path(self._home, name)
        return await self._cluster.api.get_if_present(path) or {}


def _is_istiods(labels: Labels) -> bool:
    return labels.get("app") == "istiod"


def _labels_of_istiod(service: Json) -> Labels | None:
    labels: Labels = service["metadata"].get("labels", {})
    return labels if _is_istiods(labels) else None


def _is_renewed(lock: Json, since: float) -> bool:
    try:
        record = json.loads(lock["metadata"]["annotations"][_LOCK_RECORD])
        return datetime.fromisoformat(record["renewTime"]).timestamp() > since
    except (LookupError, TypeError, ValueError, RecursionError):
        return True
