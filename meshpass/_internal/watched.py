"""A value with one owner and any number of watchers."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NoReturn, TypeVar

T = TypeVar("T")


class Watched(Generic[T]):
    """Watchers see the latest value, never a backlog, so a slow one costs nothing."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._watchers: set[asyncio.Event] = set()

    @property
    def value(self) -> T:
        return self._value

    def set(self, value: T) -> None:
        if value != self._value:
            self._value = value
            for watcher in self._watchers:
                watcher.set()

    @contextmanager
    def waking(self, event: asyncio.Event) -> Iterator[None]:
        """Set `event` at each change. One event can watch several values."""
        self._watchers.add(event)
        try:
            yield
        finally:
            self._watchers.discard(event)

    async def wait_for(self, condition: Callable[[T], object]) -> T:
        changed = asyncio.Event()
        with self.waking(changed):
            while not condition(self._value):
                await changed.wait()
                changed.clear()
        return self._value

    async def changed_from(self, seen: T) -> T:
        return await self.wait_for(lambda value: value != seen)


async def at_each_change(react: Callable[[], object], *values: Watched[Any]) -> NoReturn:
    """Call `react` now, and again after any of the values changes."""
    changed = asyncio.Event()
    with ExitStack() as watches:
        for value in values:
            watches.enter_context(value.waking(changed))
        while True:
            changed.clear()
            react()
            await changed.wait()
