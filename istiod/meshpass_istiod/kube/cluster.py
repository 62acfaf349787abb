"""One connection to a cluster, and the watches that istiod's parts share."""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, Json
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.kube.objects import Account, Namespace, Pod

T = TypeVar("T")


class Cluster:
    """Runs istiod's watches of one cluster, and says whether they have synced."""

    def __init__(self, api: Api, own_namespace: str) -> None:
        self.api = api
        self.own_namespace = own_namespace
        self._informers: list[Informer[Any]] = []
        self._unstarted: asyncio.Queue[Informer[Any]] = asyncio.Queue()
        self.pods = self.watch(kinds.PODS, Pod.of)
        self.accounts = self.watch(kinds.SERVICE_ACCOUNTS, Account.of)
        self.namespaces = self.watch(kinds.NAMESPACES, Namespace.of)

    def watch(
        self, kind: Kind, trim: Callable[[Json], T | None], *, namespace: str = "", name: str = ""
    ) -> Informer[T]:
        """It runs for as long as `run` does, and istiod is not ready until it has synced."""
        informer = Informer(self.api, kind, trim, namespace=namespace, name=name)
        self._informers.append(informer)
        self._unstarted.put_nowait(informer)
        return informer

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task((await self._unstarted.get()).run())

    def why_unready(self) -> str | None:
        return next(filter(None, (item.why_unready() for item in self._informers)), None)
