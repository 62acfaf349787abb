"""Says whether a Kubernetes Service selects a caller's pod."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import NoReturn

from meshpass_istiod.authn.caller import Caller, UndecidedError
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer

_SYNC_SECONDS = 2


class ServiceSelectors:
    """Watches the Services' selectors, from the first time that a pod asks for a Service's name."""

    def __init__(self, cluster: Cluster) -> None:
        self._pods = cluster.pods
        self._selectors = Informer(cluster.api, kinds.SERVICES, _selector_of)
        self._is_needed = asyncio.Event()

    async def run(self) -> NoReturn:
        await self._is_needed.wait()
        await self._selectors.run()

    async def selects(self, service: str, caller: Caller) -> bool:
        """`service` is in the caller's own namespace."""
        self._is_needed.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SYNC_SECONDS):
                await self._selectors.synced.wait()
        namespace = caller.identity.namespace
        pod = self._pods.items.get((namespace, caller.pod))
        if not (pod and self._selectors.synced.is_set()):
            raise UndecidedError("istiod has yet to read the caller's pod and the Services")
        selector = self._selectors.items.get((namespace, service))
        is_own = pod.service_account == caller.identity.service_account
        return bool(is_own and selector and selector.items() <= pod.labels.items())


def _selector_of(item: Json) -> Mapping[str, str] | None:
    """Kubernetes ignores the selector of an ExternalName Service."""
    spec = item["spec"]
    return None if spec.get("type") == "ExternalName" else spec.get("selector")
