"""Keeps one key of one ConfigMap right in every namespace."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NoReturn

from meshpass._internal import pem
from meshpass._internal.backoff import Backoff
from meshpass._internal.credential import CRL_FILE
from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import ApiError, Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer

log = get_logger("ca")

_LEFT_OUT = frozenset({"kube-public", "kube-node-lease", "local-path-storage"})
_LABELS = {"istio.io/config": "true"}
_ABSENT = "absent"  # no PEM, and not empty, so never right
_WRITES_AT_ONCE = 8
_LONGEST_PAUSE = 30
_CALM_SECONDS = 2 * _LONGEST_PAUSE  # with no write for so long, a namespace starts afresh
_REWRITES_OF_A_FIGHT = 5


@dataclass
class _Pace:
    """Spaces out the writes to one namespace, be they refused or undone by another writer."""

    backoff: Backoff = field(default_factory=lambda: Backoff(0.1, _LONGEST_PAUSE))
    next_at: float = 0
    writes: int = 0
    problem: str | ApiError | None = None


class NamespaceCopies:
    """Writes one value to a ConfigMap in every namespace, and repairs a copy that differs."""

    def __init__(self, cluster: Cluster, name: str, key: str, wanted: Watched[str]) -> None:
        self._cluster = cluster
        self._name, self._key = name, key
        self._wanted = wanted
        self._outage = Outage(
            log, "publishing", f"{name} is in every namespace", "write", drains=False
        )
        # Not one of the cluster's watches: a replica can sign without it, and only a leader looks.
        self._copies: Informer[str] | None = None
        self._paces: dict[str, _Pace] = {}
        self._changed = asyncio.Event()
        cluster.namespaces.on_change(lambda _: self._changed.set())

    @property
    def problem(self) -> str | None:
        return (self._copies.outage.reason or self._outage.reason) if self._copies else None

    def lagging(self, wanted: str) -> dict[str, str]:
        """The namespaces whose copy is not seen to be `wanted`, each with any obstacle."""
        copies, namespaces = self._copies, self._cluster.namespaces
        if not namespaces.synced.is_set():
            return {self._cluster.own_namespace: namespaces.outage.reason or ""}
        items, unseen = (copies.items, copies.outage.reason) if copies else ({}, None)
        problems = {name: pace.problem for name, pace in self._paces.items()}
        return {
            name: str(problems.get(name) or unseen or "")
            for name in self._namespaces()
            if not self._means(items.get((name, self._name), _ABSENT), wanted)
        }

    async def run(self) -> None:
        self._copies = copies = Informer(
            self._cluster.api, kinds.CONFIG_MAPS, self._content_of, name=self._name, drains=False
        )
        copies.on_change(lambda _: self._changed.set())
        try:
            with self._outage, self._wanted.waking(self._changed):
                await first_of(copies.run(), self._keep(copies))
        finally:
            self._copies = None

    async def _keep(self, copies: Informer[str]) -> NoReturn:
        await copies.synced.wait()
        published = None
        while True:
            self._changed.clear()
            if published != self._wanted.value:
                published, self._paces = self._wanted.value, {}
            now = time.monotonic()
            self._paces = {
                namespace: pace
                for namespace, pace in self._paces.items()
                if now < pace.next_at + _CALM_SECONDS
            }
            wrong = {
                namespace: self._paces.setdefault(namespace, _Pace())
                for namespace in self._namespaces()
                if not self._is_right(copies.items.get((namespace, self._name), _ABSENT))
            }
            self._report(wrong)
            await self._write_all([name for name, pace in wrong.items() if pace.next_at <= now])
            next_at = min(
                (
                    pace.next_at + (0 if namespace in wrong else _CALM_SECONDS)
                    for namespace, pace in self._paces.items()
                ),
                default=None,
            )
            await wait_at_most(next_at and next_at - time.monotonic(), self._changed.wait())

    def _namespaces(self) -> list[str]:
        """istiod's own comes first: its copy is what shows that a mesh exists."""
        names = [
            name
            for (_, name), namespace in self._cluster.namespaces.items.items()
            if name not in _LEFT_OUT and not namespace.is_terminating
        ]
        return sorted(names, key=lambda name: name != self._cluster.own_namespace)

    def _report(self, wrong: dict[str, _Pace]) -> None:
        if failing := sorted(name for name, pace in wrong.items() if pace.problem):
            problem = wrong[failing[0]].problem
            placed = f"the ConfigMap {failing[0]}/{self._name}: {problem}"
            self._outage.report(problem if isinstance(problem, UnreachableError) else placed)
        elif not wrong and all(pace.writes < _REWRITES_OF_A_FIGHT for pace in self._paces.values()):
            self._outage.clear()

    async def _write_all(self, namespaces: list[str]) -> None:
        waiting = iter(namespaces)

        async def write_some() -> None:
            for namespace in waiting:
                await self._write(namespace, self._paces[namespace])

        await asyncio.gather(*(write_some() for _ in range(_WRITES_AT_ONCE)))

    async def _write(self, namespace: str, pace: _Pace) -> None:
        path = kinds.CONFIG_MAPS.path(namespace, self._name)
        try:
            pace.writes += bool(await self._cluster.api.update(path, self._repaired))
            is_fight = pace.writes >= _REWRITES_OF_A_FIGHT
            pace.problem = "another writer keeps changing it" if is_fight else None
        except ApiError as error:
            pace.problem = error
        pace.next_at = time.monotonic() + pace.backoff.next_delay()

    def _repaired(self, config_map: Json) -> Json | None:
        if self._is_right(self._content_of(config_map)):
            return None
        metadata = config_map["metadata"]
        config_map.get("binaryData", {}).pop(self._key, None)  # a key cannot be in both
        return config_map | {
            "metadata": metadata | {"labels": metadata.get("labels", {}) | _LABELS},
            "data": config_map.get("data", {}) | {self._key: self._wanted.value},
        }

    def _content_of(self, config_map: Json) -> str:
        return str(config_map.get("data", {}).get(self._key, _ABSENT))

    def _is_right(self, content: str) -> bool:
        return self._means(content, self._wanted.value)

    def _means(self, content: str, wanted: str) -> bool:
        """Istio's istiod copies its files as they were typed, so only the meaning is compared."""
        return content == wanted or _meaning_of(content, self._key) == _meaning_of(
            wanted, self._key
        )


@lru_cache(maxsize=8)
def _meaning_of(text: str, key: str) -> frozenset[bytes] | None:
    parse = pem.parse_crls if key == CRL_FILE else pem.parse_certificates
    try:
        return frozenset(pem.encode_der(parse(text.encode(), key)) if text.strip() else ())
    except MeshpassError:
        return None
