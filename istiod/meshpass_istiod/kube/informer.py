"""Keeps a copy of every object of one kind, which also serves while the API is unreachable.

A watch cannot show that etcd was restored: from a version that is now in the future, the server
accepts it and sends nothing. So only a watch that ended in good order is resumed, and only once the
server has confirmed that it has come as far. Anything else leads to a new list.
"""

import asyncio
import random
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, NoReturn, TypeVar

from meshpass._internal.backoff import Backoff
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.pacing import Pace
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.kube.refusal import Refusal

log = get_logger("kube")

T = TypeVar("T")
Name = tuple[str, str]  # the namespace, which is empty for a kind that has none, and the name

_PAGE_SIZE = 1000
_LONGEST_RETRY = 3
# A server that answers so has not gone away, and a list would only add to its load.
_REFUSALS = HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS
_WORKING_SECONDS = 5  # a watch that lasted so long was working, whoever ended it
_WATCH_SECONDS = 30, 45  # under the minute after which load balancers cut an idle connection
# These bound what no check can see, such as a server's cache that has stopped following etcd.
_LONGEST_SILENCE, _LONGEST_UNLISTED = 300, 3600


class Informer(Generic[T]):
    """Lists and watches one kind, keeps a trimmed copy of each object, and reports changes."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        trim: Callable[[Json], T | None],
        *,
        namespace: str = "",
        name: str = "",
        label: str = "",
        drains: bool = True,
    ) -> None:
        """`trim` keeps what is needed, if anything. A change that it does not show is no change.

        With `label`, it sees only the objects that have that label. `drains` is as for an Outage.
        """
        self.kind = kind
        self.items: dict[Name, T] = {}
        self.page_size = _PAGE_SIZE
        self.synced = asyncio.Event()
        self.outage = Outage(
            log, f"cannot watch {kind.plural}", f"watching {kind.plural}", "watch", drains=drains
        )
        self._api = api
        self._trim = trim
        self._pace = Pace()
        self._path = kind.path(namespace)
        self._query = {"fieldSelector": f"metadata.name={name}"} if name else {}
        self._query |= {"labelSelector": label} if label else {}
        self._version: str | None = None
        self._failure = ApiError, 0
        self._refusal = Refusal()
        self._backoff = Backoff(0.1, _LONGEST_RETRY)
        self._breaks = 0  # of the watches that the server accepted, in a row and with no progress
        self._heard_at = self._list_due_at = 0.0
        self._listeners: list[Callable[[Name], None]] = []
        self._sync_listeners: list[Callable[[], None]] = []

    def on_change(self, listener: Callable[[Name], None]) -> None:
        """It is called with each name that appears, changes or goes, and must not block."""
        self._listeners.append(listener)

    def on_sync(self, listener: Callable[[], None]) -> None:
        """It is called after each full listing, even of nothing."""
        self._sync_listeners.append(listener)

    def why_unready(self) -> str | None:
        if self.synced.is_set():
            return None
        waiting = f"{self.kind.plural} have not been listed yet"
        return ": ".join(filter(None, [waiting, self.outage.reason]))

    def failure(self) -> ApiError | None:
        """Why it cannot watch just now. It is a new one each time, so it may be raised."""
        kind, status = self._failure
        return kind(status, self.outage.reason) if self.outage.reason else None

    def is_refused(self) -> bool:
        """Says whether istiod lacks the permission. That shows only after seconds of asking."""
        return self._refusal.lasts(self.failure())

    def forget_all(self) -> None:
        for name in list(self.items):
            self._set(name, None)

    async def run(self) -> NoReturn:
        with self.outage:
            while True:
                try:
                    if not await self._may_resume():
                        await self._list()
                    await self._watch()
                except ApiError as error:
                    self._breaks = 0
                    self._report(error)
                    if error.status not in _REFUSALS:
                        self._version = None
                await asyncio.sleep(self._backoff.next_delay())

    def _report(self, error: ApiError) -> None:
        self._failure = type(error), error.status
        self.outage.report(error)

    async def _may_resume(self) -> bool:
        is_due = time.monotonic() > min(self._heard_at + _LONGEST_SILENCE, self._list_due_at)
        if self._version is None or is_due:
            return False
        # This asks for etcd's version, as the server's cache of a quiet kind is always behind that.
        # With a label, the server might read every object to find one.
        query = {name: text for name, text in self._query.items() if name != "labelSelector"}
        try:
            page = await self._api.metadata_only().call(
                "GET", self._path, query={**query, "limit": "1"}
            )
        except ApiError as error:
            if error.status in (0, HTTPStatus.TOO_MANY_REQUESTS):
                raise
            return False
        latest, own = page["metadata"].get("resourceVersion", ""), self._version
        return latest.isdecimal() and own.isdecimal() and int(latest) >= int(own)

    async def _list(self) -> None:
        """No listener hears of it until the last page, so none sees half of a change."""
        found: dict[Name, T | None] = {}
        async for page in self._api.pages(self._path, self.page_size, self._query):
            for item in page["items"] or ():
                await self._pace.step()
                found[_name_of(item)] = self._trim(item)
        for name in self.items.keys() | found.keys():
            self._set(name, found.get(name))
        self._version = page["metadata"]["resourceVersion"]
        self._heard_at = time.monotonic()
        self._list_due_at = self._heard_at + _LONGEST_UNLISTED * random.uniform(0.5, 1)
        self.synced.set()
        for listener in self._sync_listeners:
            listener()

    async def _watch(self) -> None:
        """One watch that breaks is no outage, as the list that follows shows how things stand."""
        query = {
            **self._query,
            "resourceVersion": str(self._version),
            "allowWatchBookmarks": "true",
        }
        is_accepted, seconds = False, random.randint(*_WATCH_SECONDS)
        started = time.monotonic()
        try:
            async with self._api.watch(self._path, query, seconds) as events:
                is_accepted = True
                if self._breaks <= 1:
                    self.outage.clear()
                async for event in events:
                    await self._pace.step()
                    self._take(event)
        except ApiError as error:
            if not is_accepted and error.status != HTTPStatus.GONE:
                raise
            if _WORKING_SECONDS < time.monotonic() - started < seconds:  # any later, it was silent
                self._note_progress()
            self._version, self._breaks = None, self._breaks + 1
            if self._breaks > 1:
                self._report(error)
        else:
            if time.monotonic() - started > min(_WORKING_SECONDS, seconds / 2):
                self._note_progress()

    def _take(self, event: Json) -> None:
        kind, item = event["type"], event["object"]
        if kind == "ERROR":
            raise ApiError(HTTPStatus.GONE, f"the API server ended it: {item.get('message', '')}")
        if kind != "BOOKMARK":
            self._set(_name_of(item), None if kind == "DELETED" else self._trim(item))
        self._version, self._heard_at = item["metadata"]["resourceVersion"], time.monotonic()
        self._note_progress()

    def _note_progress(self) -> None:
        self._breaks = 0
        self._backoff.reset()
        self.outage.clear()

    def _set(self, name: Name, item: T | None) -> None:
        if item == self.items.get(name):
            return
        if item is None:
            del self.items[name]
        else:
            self.items[name] = item
        for listener in self._listeners:
            listener(name)


def _name_of(item: Json) -> Name:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]
