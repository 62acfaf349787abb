"""Bounds the bytes of large responses that are on their way to proxies, and so istiod's memory.

A response counts until the proxy's host has received it, and not until the ACK, so a proxy that is
slow to apply it delays nobody. One that does not read keeps its bytes counted until it is cut off.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from meshpass._internal.clock import Clock

WRITE_SECONDS = 30  # for which a response may make no progress
CROWDED_WRITE_SECONDS = 1  # the same, once such responses are what keeps others waiting
PROGRESS_BYTES = 16 * 1024  # more than pings add up to
FEWEST_AT_ONCE = 8  # however large they are, so that a few slow links do not stop the rest
CHECK_SECONDS = 0.05


class Link(Protocol):
    """All that the budget needs of a proxy's connection."""

    def delivered(self) -> int | None:
        """The bytes that the peer has received so far, or None once the connection is closed."""


@dataclass(eq=False, slots=True)
class _Push:
    size: int
    link: Link
    cut_off: Callable[[str], None]
    start: int  # of `delivered`
    progress: int
    is_written: bool = False
    stalled_seconds: float = 0


class PushBudget:
    """Makes large responses wait while too many bytes are in flight, and ends stalled ones."""

    def __init__(self, most_bytes: int, clock: Clock) -> None:
        self._most_bytes = most_bytes
        self._clock = clock
        self._bytes = 0
        self._pushes: set[_Push] = set()
        self._waiting: dict[asyncio.Future[None], None] = {}
        self._newcomers: dict[asyncio.Future[None], None] = {}  # some of those
        self._watcher: asyncio.Task[None] | None = None

    @property
    def has_room(self) -> bool:
        return self._bytes < self._most_bytes or len(self._pushes) < FEWEST_AT_ONCE

    async def until_room(self, *, is_newcomer: bool) -> None:
        """A client that has just lost a stream is no newcomer, and cannot pass anyone."""
        if not self.has_room:
            self._waiting[turn := asyncio.get_running_loop().create_future()] = None
            if is_newcomer:
                self._newcomers[turn] = None
            try:
                await turn
            finally:
                self._waiting.pop(turn, None)
                self._newcomers.pop(turn, None)

    @contextmanager
    def writing(self, size: int, link: Link, cut_off: Callable[[str], None]) -> Iterator[None]:
        """Counts a response from the start of its write. `cut_off` must close the connection."""
        start = link.delivered() or 0
        self._pushes.add(push := _Push(size, link, cut_off, start, start))
        self._bytes += size
        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            yield
        except BaseException:
            self._release(push)
            raise
        push.is_written = True

    async def _watch(self) -> None:
        """Counts checks and not the time, so that a busy istiod blames no proxy for its delays."""
        takes_newest = True
        while self._pushes or self._waiting:
            await self._clock.sleep(CHECK_SECONDS)
            for push in list(self._pushes):
                self._check(push)
            if self._waiting and not self.has_room:
                self._cut_off_the_stalled()
            while self._waiting and self.has_room:
                # The ends take turns. A newcomer then need not wait for thousands of streams that
                # will never read, and the oldest cannot starve.
                newest = next(reversed(self._newcomers), None) if takes_newest else None
                turn = newest or next(iter(self._waiting))
                takes_newest = not takes_newest
                del self._waiting[turn]
                self._newcomers.pop(turn, None)
                if not turn.done():
                    turn.set_result(None)
                    await asyncio.sleep(0)  # in which it takes its room

    def _check(self, push: _Push) -> None:
        delivered = push.link.delivered()
        if delivered is None or (push.is_written and delivered >= push.start + push.size):
            self._release(push)
        elif delivered >= push.progress + PROGRESS_BYTES:
            push.progress, push.stalled_seconds = delivered, 0
        else:
            push.stalled_seconds += CHECK_SECONDS
            if push.stalled_seconds >= WRITE_SECONDS:
                self._release(push)
                push.cut_off(f"it has not read its response for {WRITE_SECONDS} s")

    def _cut_off_the_stalled(self) -> None:
        stalled = [push for push in self._pushes if push.stalled_seconds >= CROWDED_WRITE_SECONDS]
        if sum(push.size for push in stalled) * 2 > self._bytes:
            for push in stalled:
                self._release(push)
                push.cut_off("it is not reading its response, and others are waiting")

    def _release(self, push: _Push) -> None:
        if push in self._pushes:
            self._pushes.remove(push)
            self._bytes -= push.size
