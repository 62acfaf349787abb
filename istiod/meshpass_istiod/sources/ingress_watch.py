"""Watches a cluster's Ingresses and IngressClasses."""

import asyncio
from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar

from meshpass_istiod.config.ingress import INGRESS_GROUP
from meshpass_istiod.kube.api import Api, Json
from meshpass_istiod.kube.custom_kinds import Installed
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.kube.kinds import Kind

T = TypeVar("T")

_CLASSES, _INGRESSES = (
    Installed(name, INGRESS_GROUP, Kind(f"{INGRESS_GROUP}/v1", plural))
    for name, plural in (("IngressClass", "ingressclasses"), ("Ingress", "ingresses"))
)


class IngressWatch(Generic[T]):
    """Every cluster has these kinds, so an istiod that may not list them serves all the rest."""

    def __init__(
        self,
        api: Api,
        trim: Callable[[Json], T],
        on_change: Callable[[Installed, Name, T | None], None],
        on_ready: Callable[[], None],
    ) -> None:
        self._api, self._trim, self._on_change, self._on_ready = api, trim, on_change, on_ready
        self._classes, self._ingresses = map(self._informer_for, (_CLASSES, _INGRESSES))

    def why_unready(self) -> str | None:
        for informer in (self._classes, self._ingresses):
            if reason := informer.why_unready():
                return None if informer.is_refused() else reason
        return None

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._classes.run())
            await self._classes.synced.wait()  # a class may give an Ingress to another controller
            await self._ingresses.run()

    def _informer_for(self, installed: Installed) -> Informer[T]:
        # The items of a built-in kind's list do not say what they are.
        implied = {"apiVersion": installed.kind.api_version, "kind": installed.name}
        informer = Informer(
            self._api, installed.kind, lambda item: self._trim(implied | item), drains=False
        )
        informer.on_change(lambda name: self._on_change(installed, name, informer.items.get(name)))
        informer.on_sync(self._on_ready)
        return informer
