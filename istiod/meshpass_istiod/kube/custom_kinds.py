"""Watches some custom kinds, each for as long as its CRD is installed.

Only a CRD's own absence shows that a kind is absent: a starting server answers 404 for any kind.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, NamedTuple, NoReturn, TypeVar

from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.kube.kinds import Kind

T = TypeVar("T")

_PREFERRED_VERSIONS = ("v1", "v1beta1", "v1alpha3")
_PAGE_SIZE = 25  # a CRD's schema can take a megabyte


class Installed(NamedTuple):
    name: str  # such as VirtualService
    group: str
    kind: Kind


class CustomKinds(Generic[T]):
    def __init__(
        self,
        cluster: Cluster,
        is_watched: Callable[[str, str], bool],
        trim: Callable[[Json], T],
        on_change: Callable[[Installed, Name, T | None], None],
        on_sync: Callable[[], None],
        optional_group: str,
    ) -> None:
        """`is_watched` takes a group and a kind.

        An istiod that may not list the kinds of `optional_group` gets ready without them.
        """
        self._optional_group = optional_group
        self._api, self._is_watched, self._trim = cluster.api, is_watched, trim
        self._on_change, self._on_sync = on_change, on_sync
        self._definitions = cluster.watch(kinds.CRDS, self._installed)
        self._definitions.page_size = _PAGE_SIZE
        self._informers: dict[Name, Informer[T]] = {}

    def kind_named(self, name: str, group: str | None = None) -> Kind | None:
        named = (item for item in self._definitions.items.values() if item.name == name)
        return next((item.kind for item in named if group in (None, item.group)), None)

    def why_unready(self, is_needed: Callable[[Installed], bool]) -> str | None:
        optional = self._informers_of(self._optional_group)
        is_refused = any(item and item.is_refused() for item in optional)
        for name, installed in self._definitions.items.items():
            if name not in self._informers:
                return f"{installed.kind.plural} have not been listed yet"
            if is_refused and installed.group == self._optional_group:
                continue
            if is_needed(installed) and (reason := self._informers[name].why_unready()):
                return reason
        return self._definitions.why_unready()

    def has_listed(self, group: str) -> bool:
        """Says whether the group has kinds installed, and each of them has been listed."""
        informers = self._informers_of(group)
        return bool(informers) and all(item and item.synced.is_set() for item in informers)

    def _informers_of(self, group: str) -> list[Informer[T] | None]:
        installed = self._definitions.items.items()
        return [self._informers.get(name) for name, item in installed if item.group == group]

    async def run(self) -> NoReturn:
        changed = asyncio.Event()
        self._definitions.on_change(lambda _: changed.set())
        running: dict[Name, tuple[Installed, asyncio.Task[NoReturn]]] = {}
        await self._definitions.synced.wait()
        async with asyncio.TaskGroup() as tasks:
            while True:
                changed.clear()
                wanted = self._definitions.items
                for name, (installed, task) in list(running.items()):
                    if wanted.get(name) != installed:
                        task.cancel()
                        del running[name]
                    if name not in wanted:
                        self._informers.pop(name).forget_all()
                for name in wanted.keys() - running.keys():
                    informer = self._informer_for(name, wanted[name])
                    running[name] = wanted[name], tasks.create_task(informer.run())
                self._on_sync()
                await changed.wait()

    def _informer_for(self, name: Name, installed: Installed) -> Informer[T]:
        drains = installed.group != self._optional_group
        informer = Informer(self._api, installed.kind, self._trim, drains=drains)
        if earlier := self._informers.get(name):  # of another version; its copy serves meanwhile
            informer.items = earlier.items
        informer.on_change(lambda item: self._on_change(installed, item, informer.items.get(item)))
        informer.on_sync(self._on_sync)
        self._informers[name] = informer
        return informer

    def _installed(self, item: Json) -> Installed | None:
        spec, conditions = item["spec"], item.get("status", {}).get("conditions") or ()
        if not self._is_watched(spec["group"], spec["names"]["kind"]):
            return None
        # One that was never established has no objects.
        if not any(
            (entry["type"], entry["status"]) == ("Established", "True") for entry in conditions
        ):
            return None
        versions = [entry["name"] for entry in spec["versions"]]
        served = [entry["name"] for entry in spec["versions"] if entry["served"]] or versions
        version = next((name for name in _PREFERRED_VERSIONS if name in served), served[0])
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["plural"])
        return Installed(spec["names"]["kind"], spec["group"], kind)
