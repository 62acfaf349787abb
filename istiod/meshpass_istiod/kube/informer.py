"""Keeps a copy of every object of one kind, which also serves while the API is unreachable."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, NoReturn, TypeVar

from meshpass._internal.backoff import Backoff
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.pacing import Pace
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.kube.kinds import Kind

log = get_logger("kube")

T = TypeVar("T")
Name = tuple[str, str]  # the namespace, which is empty for a kind that has none, and the name

_PAGE_SIZE = 1000
_LONGEST_RETRY = 3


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
    ) -> None:
        """`trim` keeps what is needed, if anything. A change that it does not show is no change."""
        self.kind = kind
        self.items: dict[Name, T] = {}
        self.page_size = _PAGE_SIZE
        self.synced = asyncio.Event()
        self.outage = Outage(log, f"cannot watch {kind.plural}", f"watching {kind.plural}")
        self._api = api
        self._trim = trim
        self._pace = Pace()
        self._path = kind.path(namespace)
        self._query = {"fieldSelector": f"metadata.name={name}"} if name else {}
        self._version: str | None = None
        self._failure = ApiError, 0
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

    def forget_all(self) -> None:
        for name in list(self.items):
            self._set(name, None)

    async def run(self) -> NoReturn:
        backoff = Backoff(0.1, _LONGEST_RETRY)
        with self.outage:
            while True:
                try:
                    if self._version is None:
                        await self._list()
                    await self._watch(backoff.reset)
                except ApiError as error:
                    self._take_in(error)
                await asyncio.sleep(backoff.next_delay())

    def _take_in(self, error: ApiError) -> None:
        if error.status in (HTTPStatus.GONE, HTTPStatus.NOT_FOUND):
            self._version = None
        if error.status != HTTPStatus.GONE:
            self._failure = type(error), error.status
            self.outage.report(error)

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
        self.synced.set()
        for listener in self._sync_listeners:
            listener()

    async def _watch(self, on_event: Callable[[], None]) -> None:
        query = {
            **self._query,
            "resourceVersion": str(self._version),
            "allowWatchBookmarks": "true",
        }
        async with self._api.watch(self._path, query) as events:
            self.outage.clear()
            async for event in events:
                await self._pace.step()
                kind, item = event["type"], event["object"]
                if kind == "ERROR":
                    # Whatever it was, as with a restored etcd, the version cannot be resumed from.
                    raise ApiError(HTTPStatus.GONE, item.get("message", ""))
                if kind != "BOOKMARK":
                    self._set(_name_of(item), None if kind == "DELETED" else self._trim(item))
                self._version = item["metadata"]["resourceVersion"]
                on_event()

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
