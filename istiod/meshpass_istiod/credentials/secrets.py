"""A cluster's Secrets and CA ConfigMaps. A namespace's are watched only while one is needed."""

import asyncio
from base64 import b64decode
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from meshpass._internal.errors import MeshpassError, UnreachableError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.credentials.ca_keys import CA_SECRETS
from meshpass_istiod.credentials.contents import FIELD_NAMES, Fields, GoneError
from meshpass_istiod.credentials.permissions import Permissions
from meshpass_istiod.credentials.sources import Needs, NotYetError
from meshpass_istiod.ir.credential_names import NO_CREDENTIAL, CredentialPlace
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer

Spawn = Callable[[Coroutine[Any, Any, NoReturn]], asyncio.Task[NoReturn]]

_Watch = tuple[str, bool]  # a namespace, and whether it is of its ConfigMaps

_CALLS_AT_ONCE = 16


class Secrets:
    """Reads gateways' credentials from the cluster's Secrets."""

    def __init__(self, cluster: Cluster, spawn: Spawn, wake: Callable[[], None]) -> None:
        self._cluster, self._spawn, self._wake = cluster, spawn, wake
        # These calls grow with the gateways, so they queue among themselves and delay no other.
        self._lists, self._reviews, self._rechecks = (
            cluster.api.limited(_CALLS_AT_ONCE) for _ in range(3)
        )
        self._informers: dict[_Watch, Informer[Fields]] = {}
        self._permissions: dict[SpiffeId, Permissions] = {}
        self._tasks: dict[_Watch | SpiffeId, asyncio.Task[NoReturn]] = {}

    def origin(self, reader: SpiffeId, name: str) -> str:
        if name == NO_CREDENTIAL:
            return "the object of an invalid reference"
        place = CredentialPlace.named(name, reader.namespace)
        return f"the {_kind_of(place)} {place.namespace}/{place.name}"

    def place_of(self, reader: SpiffeId, name: str) -> str:
        place = CredentialPlace.named(name, reader.namespace)
        return f"{place.namespace}/{place.name}"

    def read(self, reader: SpiffeId, name: str) -> Fields | None:
        if name == NO_CREDENTIAL:
            return None
        place = CredentialPlace.named(name, reader.namespace)
        namespace, watch = place.namespace, _watch_of(place)
        if watch == (self._cluster.own_namespace, False) and place.name in CA_SECRETS:
            raise GoneError(f"{self.origin(reader, name)} is the mesh's CA")
        if not place.is_granted and namespace != reader.namespace:
            raise GoneError(f"only its Gateway's own pods are given {self.origin(reader, name)}")
        informer = self._informer_of(watch)
        failure = informer.failure()
        # An istiod that may not watch would miss a deletion, so its copy stops counting.
        is_refused = informer.is_refused()
        if is_refused or not informer.synced.is_set():
            if isinstance(failure, UnreachableError):
                raise failure
            if failure:
                raise (GoneError if is_refused else MeshpassError)(
                    f"istiod cannot list the {_kind_of(place)}s of {namespace}: {failure}",
                    "Add that namespace to the chart's credentialNamespaces.",
                )
            raise NotYetError
        if (fields := informer.items.get((namespace, place.name))) is None:
            return None
        if not (place.is_granted or self._permissions_of(reader).allow(name)):
            raise GoneError(
                f"the account {reader.service_account} may not get {self.origin(reader, name)}"
            )
        return fields

    def keep_only(self, needs: Needs) -> None:
        for permissions in self._permissions.values():
            permissions.keep_only(needs)
        readers = {reader for reader, _ in needs}
        watches = {_watch_of(CredentialPlace.named(name, x.namespace)) for x, name in needs}
        for key in self._tasks.keys() - readers - watches:
            self._tasks.pop(key).cancel()
            if isinstance(key, SpiffeId):
                del self._permissions[key]
            else:
                del self._informers[key]

    def _informer_of(self, watch: _Watch) -> Informer[Fields]:
        if watch not in self._informers:
            namespace, of_maps = watch
            kind, trim = (kinds.CONFIG_MAPS, _cas_of) if of_maps else (kinds.SECRETS, _fields_of)
            informer = Informer(self._lists, kind, trim, namespace=namespace, drains=False)
            informer.page_size = 50  # Helm keeps each release in one
            informer.on_change(lambda _: self._wake())
            informer.on_sync(self._wake)
            self._informers[watch] = informer
            self._tasks[watch] = self._spawn(informer.run())
        return self._informers[watch]

    def _permissions_of(self, reader: SpiffeId) -> Permissions:
        if reader not in self._permissions:
            self._permissions[reader] = Permissions(
                self._reviews, reader, self._wake, self._rechecks
            )
            self._tasks[reader] = self._spawn(self._permissions[reader].run())
        return self._permissions[reader]


def _watch_of(place: CredentialPlace) -> _Watch:
    return place.namespace, place.is_config_map


def _kind_of(place: CredentialPlace) -> str:
    return "ConfigMap" if place.is_config_map else "Secret"


def _cas_of(config_map: Json) -> Fields:
    data = config_map.get("data") or {}
    return {name: data[name].encode() for name in ("ca.crt", "ca.crl") if name in data}


def _fields_of(secret: Json) -> Fields:
    data = secret.get("data") or {}
    return {name: b64decode(data[name] or "") for name in FIELD_NAMES if name in data}
