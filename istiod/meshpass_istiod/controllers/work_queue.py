"""Brings objects up to date a few at a time, and retries each failure by itself."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NoReturn, TypeVar

from meshpass._internal.backoff import Backoff
from meshpass._internal.pacing import take_turn

T = TypeVar("T", bound=Hashable)

_WORKERS = 4
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.2, 15


class WorkQueue(Generic[T]):
    """Holds each item once, and never gives one to two workers at a time."""

    def __init__(self, work: Callable[[T], Awaitable[bool]]) -> None:
        """`work` returns False to be called again later."""
        self._work = work
        self._line: asyncio.Queue[T] = asyncio.Queue()
        self._due: set[T] = set()
        self._running: set[T] = set()
        self._retries: dict[T, tuple[Backoff, asyncio.TimerHandle]] = {}

    def add(self, item: T) -> None:
        if item not in self._due:
            self._due.add(item)
            if item not in self._running:
                self._line.put_nowait(item)

    async def run(self) -> None:
        """It can be cancelled and run again, and then takes up what was left."""
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WORKERS):
                tasks.create_task(self._serve())

    async def _serve(self) -> NoReturn:
        while True:
            item = await self._line.get()
            self._due.remove(item)
            self._running.add(item)
            is_done = False
            try:
                await take_turn()
                is_done = await self._work(item)
            finally:
                self._finish(item, is_done=is_done)

    def _finish(self, item: T, *, is_done: bool) -> None:
        self._running.remove(item)
        if item in self._due:
            self._line.put_nowait(item)
        backoff, timer = self._retries.pop(item, (None, None))
        if timer:
            timer.cancel()
        if not is_done:
            backoff = backoff or Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
            timer = asyncio.get_running_loop().call_later(backoff.next_delay(), self.add, item)
            self._retries[item] = backoff, timer
