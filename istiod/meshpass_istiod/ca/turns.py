"""Runs queued work on the event loop in short slices, and leaves the loop to others between them.

grpcio hands over calls one at a time, in order of arrival. Were each signed as it came, a backlog
would stay inside grpcio, where nothing is fair. So taking calls in goes first, up to a limit.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, NoReturn, TypeVar

from meshpass._internal.clock import Clock
from meshpass_istiod.ca.fair_queue import FairQueue
from meshpass_istiod.ca.refusals import Cause, RefusalError

T = TypeVar("T")

SLICE_SECONDS = 0.004
PAUSE_SECONDS = 0.001
LONGEST_PAUSE_SECONDS = 0.016


class _Job(NamedTuple, Generic[T]):
    work: Callable[[], T]
    result: asyncio.Future[T]


class Turns(Generic[T]):
    def __init__(
        self, capacity: int, clock: Clock, elapsed: Callable[[], float] = time.monotonic
    ) -> None:
        self._queue = FairQueue[_Job[T]](capacity)
        self._clock = clock
        self._elapsed = elapsed
        self._arrived = asyncio.Event()

    def __len__(self) -> int:
        return len(self._queue)

    async def in_turn(self, owner: Hashable, work: Callable[[], T]) -> T:
        """If this is cancelled while it waits, `work` is never called."""
        job: _Job[T] = _Job(work, asyncio.get_running_loop().create_future())
        dropped = self._queue.add(owner, job)
        if dropped and not dropped.result.cancelled():
            reason = "the CA's queue is full, and no identity has more waiting than this one"
            dropped.result.set_exception(RefusalError(Cause.OVERLOAD, reason))
        self._arrived.set()
        try:
            return await job.result
        finally:
            self._queue.discard(owner, job)

    async def run(self) -> NoReturn:
        while True:
            if not self._queue:
                await self._arrived.wait()
            self._work_for_a_slice()
            await self._pause_while_calls_arrive()

    def _work_for_a_slice(self) -> None:
        end = self._elapsed() + SLICE_SECONDS
        while self._queue and self._elapsed() < end:
            work, result = self._queue.take()
            if not result.cancelled():
                try:
                    result.set_result(work())
                except Exception as error:
                    result.set_exception(error)

    async def _pause_while_calls_arrive(self) -> None:
        end = self._elapsed() + LONGEST_PAUSE_SECONDS
        while True:
            self._arrived.clear()
            await self._clock.sleep(PAUSE_SECONDS)
            if not self._arrived.is_set() or self._elapsed() >= end:
                return
