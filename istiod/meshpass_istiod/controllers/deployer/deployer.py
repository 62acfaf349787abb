"""Creates, repairs and removes what Gateways own. Kubernetes removes what a deleted one owned."""

from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of
from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.deployer.ownership import Owned
from meshpass_istiod.controllers.deployer.patches import RECORD, patch_for, with_record
from meshpass_istiod.controllers.services import Services
from meshpass_istiod.controllers.work_queue import WorkQueue
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError, ApiUnreachableError, Json
from meshpass_istiod.kube.informer import Informer, Name
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.model.index import Index

log = get_logger("kube")

_NOUNS = {
    kinds.SERVICE_ACCOUNTS: "ServiceAccount",
    kinds.SERVICES: "Service",
    kinds.DEPLOYMENTS: "Deployment",
}
_WITHOUT_PERMISSION = (
    "Where istiod may not deploy, as under the chart on Kubernetes 1.29,"
    " bind the Gateway to an existing gateway with an address of the type Hostname."
)
# Another has changed or deleted the object since it was read, as when its Gateway is deleted.
_OVERTAKEN = HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND
_Place = tuple[Kind, Name]


class Wanted(NamedTuple):
    """What one Gateway is to own. With no `items`, those called `name` stay as they are."""

    uid: str
    name: str  # what it owns under any other name is deleted
    items: Mapping[Kind, Json]


class Deployer:
    """It writes an object only if that does not exist, or has the Gateway as its owner."""

    def __init__(
        self,
        api: Api,
        services: Services,
        may_write: Callable[[], bool],
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called when `problems` has changed."""
        self.problems: dict[Key, str] = {}
        self._api, self._may_write, self._on_change = api, may_write, on_change
        self._wanted: Mapping[Key, Wanted] = {}
        self._by_uid: dict[str, Key] = {}
        self._owned: dict[_Place, Owned] = {}
        self._places: Index[str, _Place] = Index()  # by the Gateway's uid
        # What was asked for and what the server made of it, as it adds defaults.
        self._written: dict[_Place, tuple[Json, Owned | None]] = {}
        self._queue = WorkQueue(self._reconcile)
        self._informers = [
            Informer(api, kind, Owned.of, label=GATEWAY_NAME, drains=False)
            for kind in (kinds.SERVICE_ACCOUNTS, kinds.DEPLOYMENTS)
        ]
        for informer in self._informers:
            self._follow(informer, lambda item: item)
        self._follow(services.informer, lambda item: item.owned)

    def want(self, wanted: Mapping[Key, Wanted]) -> None:
        last, self._wanted = self._wanted, wanted
        self._by_uid = {item.uid: key for key, item in wanted.items()}
        for key in last.keys() | wanted.keys():
            if last.get(key) != wanted.get(key):
                self._queue.add(key)

    async def run(self) -> None:
        await first_of(self._queue.run(), *(informer.run() for informer in self._informers))

    def _follow(self, informer: Informer[Any], read: Callable[[Any], Owned | None]) -> None:
        def note(kind: Kind, name: Name) -> None:
            item = informer.items.get(name)
            self._note((kind, name), read(item) if item else None)

        informer.on_change(partial(note, informer.kind))

    def _note(self, place: _Place, owned: Owned | None) -> None:
        last = self._owned.pop(place, None)
        if owned:
            self._owned[place] = owned
        else:
            self._written.pop(place, None)
        self._places.file(place, [owned.gateway_uid] if owned else [])
        for item in filter(None, (last, owned)):
            if key := self._by_uid.get(item.gateway_uid):
                self._queue.add(key)

    async def _reconcile(self, key: Key) -> bool:
        if not self._may_write():
            return False
        try:
            if wanted := self._wanted.get(key):
                # The old ones go first, as they select the same pods as the new.
                await self._remove_others(key.namespace, wanted)
                for kind, item in wanted.items.items():
                    await self._apply((kind, (key.namespace, wanted.name)), item, wanted.uid)
        except ApiError as error:
            if not isinstance(error, ApiUnreachableError) and error.status not in _OVERTAKEN:
                remedy = _WITHOUT_PERMISSION if error.status == HTTPStatus.FORBIDDEN else ""
                self._report(key, str(MeshpassError(str(error), remedy)))
            return False
        except MeshpassError as error:
            self._report(key, str(error))
            return False
        self._report(key, "")
        return True

    async def _apply(self, place: _Place, item: Json, gateway_uid: str) -> None:
        if self._written.get(place) == (item, self._owned.get(place)):
            return
        kind, (namespace, name) = place
        path, noun = kind.path(namespace, name), _NOUNS[kind]
        if not (found := await self._api.get_if_present(path)):
            written = await self._api.call("POST", kind.path(namespace), with_record(item))
            log.info("created the %s %s/%s for its Gateway", noun, namespace, name)
        elif (owned := Owned.of(found)) and owned.gateway_uid == gateway_uid:
            written = await self._api.call("PATCH", path, patch_for(item, found))
        else:
            raise MeshpassError(f"the {noun} {name} exists, and this Gateway does not own it")
        self._written[place] = item, Owned.of(written)

    async def _remove_others(self, namespace: str, wanted: Wanted) -> None:
        for kind, (found_in, name) in list(self._places[wanted.uid]):
            if found_in != namespace or name == wanted.name:
                continue
            found = await self._api.get_if_present(kind.path(namespace, name))
            metadata = found["metadata"] if found else {}
            # Others may give their objects the same owner, to have them removed with it.
            if RECORD in metadata.get("annotations", {}):
                same = {field: metadata[field] for field in ("uid", "resourceVersion")}
                await self._api.call("DELETE", kind.path(namespace, name), {"preconditions": same})
                log.info("deleted the %s %s/%s of a Gateway", _NOUNS[kind], namespace, name)

    def _report(self, key: Key, problem: str) -> None:
        if problem != self.problems.pop(key, ""):
            self._on_change()
            if problem:
                log.warning("cannot deploy %s: %s", key, problem)
        if problem:
            self.problems[key] = problem
