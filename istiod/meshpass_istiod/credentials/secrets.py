"""A cluster's Secrets. A namespace's are watched only while a gateway in it needs one."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.credentials.ca_keys import CA_SECRETS
from meshpass_istiod.credentials.contents import FIELD_NAMES, Fields, GoneError
from meshpass_istiod.credentials.permissions import Permissions, Refusal
from meshpass_istiod.credentials.sources import Needs, NotYetError
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer

Spawn = Callable[[Coroutine[Any, Any, NoReturn]], asyncio.Task[NoReturn]]

_CALLS_AT_ONCE = 16


class Secrets:
    """Reads gateways' credentials from the cluster's Secrets."""

    def __init__(self, cluster: Cluster, spawn: Spawn, wake: Callable[[], None]) -> None:
        self._cluster, self._spawn, self._wake = cluster, spawn, wake
        # These calls grow with the gateways, so they queue among themselves and delay no other.
        self._lists, self._reviews, self._rechecks = (
            cluster.api.limited(_CALLS_AT_ONCE) for _ in range(3)
        )
        self._informers: dict[str, Informer[Fields]] = {}
        self._refusals: dict[str, Refusal] = {}
        self._permissions: dict[SpiffeId, Permissions] = {}
        self._tasks: dict[str | SpiffeId, asyncio.Task[NoReturn]] = {}

    def origin(self, reader: SpiffeId, name: str) -> str:
        return f"the Secret {reader.namespace}/{name}"

    def place_of(self, reader: SpiffeId, name: str) -> str:
        return f"{reader.namespace}/{name}"

    def read(self, reader: SpiffeId, name: str) -> Fields | None:
        namespace = reader.namespace
        if namespace == self._cluster.own_namespace and name in CA_SECRETS:
            raise GoneError(f"{self.origin(reader, name)} is the mesh's CA")
        informer = self._informer_of(namespace)
        failure = informer.failure()
        # An istiod that may not watch would miss a deletion, so its copy stops counting.
        is_refused = self._refusals[namespace].lasts(failure)
        if is_refused or not informer.synced.is_set():
            if isinstance(failure, UnreachableError):
                raise failure
            if failure:
                raise (GoneError if is_refused else MeshpassError)(
                    f"istiod cannot list the Secrets of {namespace}: {failure}",
                    "Add that namespace to the chart's credentialNamespaces.",
                )
            raise NotYetError
        if (fields := informer.items.get((namespace, name))) is None:
            return None
        if not self._permissions_of(reader).allow(name):
            raise GoneError(
                f"the account {reader.service_account} may not get {self.origin(reader, name)}"
            )
        return fields

    def keep_only(self, needs: Needs) -> None:
        for permissions in self._permissions.values():
            permissions.keep_only(needs)
        readers = {reader for reader, _ in needs}
        for key in self._tasks.keys() - readers - {reader.namespace for reader in readers}:
            self._tasks.pop(key).cancel()
            if isinstance(key, str):
                del self._informers[key], self._refusals[key]
            else:
                del self._permissions[key]

    def _informer_of(self, namespace: str) -> Informer[Fields]:
        if namespace not in self._informers:
            informer = Informer(
                self._lists, kinds.SECRETS, _fields_of, namespace=namespace, drains=False
            )
            informer.page_size = 50  # Helm keeps each release in one
            informer.on_change(lambda _: self._wake())
            informer.on_sync(self._wake)
            self._informers[namespace], self._refusals[namespace] = informer, Refusal()
            self._tasks[namespace] = self._spawn(informer.run())
        return self._informers[namespace]

    def _permissions_of(self, reader: SpiffeId) -> Permissions:
        if reader not in self._permissions:
            self._permissions[reader] = Permissions(
                self._reviews, reader, self._wake, self._rechecks
            )
            self._tasks[reader] = self._spawn(self._permissions[reader].run())
        return self._permissions[reader]


def _fields_of(secret: Json) -> Fields:
    data = secret.get("data") or {}
    return {name: b64decode(data[name] or "") for name in FIELD_NAMES if name in data}
