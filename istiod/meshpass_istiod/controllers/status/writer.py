"""Writes the status of objects of any kind, when it differs from what is stored."""

from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple, Protocol

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.work_queue import WorkQueue
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.sources.stored import StoredObject, StoredObjects

log = get_logger("kube")


class Status(Protocol):
    """What istiod has to say about one object. Equal values must give equal fields."""

    def fields(self, stored: StoredObject, now: str) -> Json:
        """Returns the fields of `status` to set, with other controllers' entries left in them."""


class _Wanted(NamedTuple):
    uid: str
    generation: int
    status: Status


class StatusWriter:
    """Each write names the version that it was made from, so it can undo no other writer's."""

    def __init__(self, api: Api, stored: StoredObjects, may_write: Callable[[], bool]) -> None:
        self._api, self._stored, self._may_write = api, stored, may_write
        self._wanted: dict[Key, _Wanted] = {}
        self._replaced: dict[Key, str] = {}  # a version that the watch has yet to move on from
        self._queue = WorkQueue(self._write)
        self._outage = Outage(log, "cannot write status", "writing status again")
        self._failing: set[Key] = set()
        stored.on_change(self._note)

    def want(self, key: Key, status: Status | None) -> None:
        """`status` must have been decided from the object as it is stored now."""
        if not (status and (stored := self._stored.items.get(key))):
            self._wanted.pop(key, None)
        elif self._wanted.get(key) != (wanted := _Wanted(stored.uid, stored.generation, status)):
            self._wanted[key] = wanted
            self._queue.add(key)

    async def run(self) -> None:
        with self._outage:
            await self._queue.run()

    def _note(self, key: Key) -> None:
        self._replaced.pop(key, None)
        if key not in self._stored.items:
            self._wanted.pop(key, None)
        elif key in self._wanted:
            self._queue.add(key)

    async def _write(self, key: Key) -> bool:
        if not self._may_write():
            return False
        try:
            await self._patch(key)
        except ApiError as error:
            # After either of these, the watch brings the object's newer state.
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                self._failing.add(key)
                self._outage.report(error)
            return False
        self._failing.discard(key)
        if not self._failing:
            self._outage.clear()
        return True

    async def _patch(self, key: Key) -> None:
        wanted, stored = self._wanted.get(key), self._stored.items.get(key)
        if not (wanted and stored) or self._replaced.get(key) == stored.version:
            return
        if (wanted.uid, wanted.generation) != (stored.uid, stored.generation):
            return  # it was decided from an older spec
        fields = wanted.status.fields(stored, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        if all((stored.status.get(name) or None) == (fields[name] or None) for name in fields):
            return
        patch = {"metadata": {"resourceVersion": stored.version}, "status": fields}
        written = await self._api.call("PATCH", f"{self._stored.path_of(key)}/status", patch)
        is_changed = written["metadata"]["resourceVersion"] != stored.version
        if is_changed and self._stored.items.get(key) is stored:
            self._replaced[key] = stored.version
