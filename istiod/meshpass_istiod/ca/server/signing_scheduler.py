"""Runs queued work on the event loop in short slices, and leaves the loop to others between them.

grpcio hands over calls one at a time, in order of arrival. Were each signed as it came, a backlog
would stay inside grpcio, where nothing is fair. So taking calls in goes first, up to a limit.
Work that waits for an HSM is awaited in its turn, so that its backlog stays in the fair queue too.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, NamedTuple, NoReturn, TypeVar

from meshpass._internal.clock import Clock
from meshpass_istiod.ca.server.fair_queue import FairQueue
from meshpass_istiod.ca.server.refusals import Cause, RefusalError

T = TypeVar("T")

SLICE_SECONDS = 0.008
PAUSE_SECONDS = 0.002  # timers count whole milliseconds, so a pause of one may be none
LONGEST_PAUSE_SECONDS = 0.024


class _Job(NamedTuple, Generic[T]):
    work: Callable[[], T | Awaitable[T]]
    result: asyncio.Future[T]


class SigningScheduler(Generic[T]):
    """Queues signing work fairly among identities, and runs it without starving other calls."""

    def __init__(
        self,
        capacity: int,
        clock: Clock,
        elapsed: Callable[[], float] = time.monotonic,
        cpu_used: Callable[[], float] = time.process_time,
    ) -> None:
        self._queue = FairQueue[_Job[T]](capacity)
        self._clock = clock
        self._elapsed = elapsed
        self._cpu_used = cpu_used
        self._arrived = asyncio.Event()
        self._arrivals = 0

    def __len__(self) -> int:
        return len(self._queue)

    async def submit(self, owner: Hashable, work: Callable[[], T | Awaitable[T]]) -> T:
        """Queues `work` and returns its result. If this is cancelled first, it never runs."""
        job: _Job[T] = _Job(work, asyncio.get_running_loop().create_future())
        dropped = self._queue.add(owner, job)
        if dropped and not dropped.result.cancelled():
            reason = "the CA's queue is full, and no identity has more waiting than this one"
            dropped.result.set_exception(RefusalError(Cause.OVERLOAD, reason))
        self._arrivals += 1
        self._arrived.set()
        try:
            return await job.result
        finally:
            self._queue.discard(owner, job)

    async def run(self) -> NoReturn:
        while True:
            if not self._queue:
                self._arrived.clear()
                await self._arrived.wait()
            await self._work_for_a_slice(await self._pause_while_calls_arrive())

    async def _pause_while_calls_arrive(self) -> int:
        """Returns how many jobs the next slice may take."""
        end, at_start = self._elapsed() + LONGEST_PAUSE_SECONDS, self._arrivals
        cpu_at_start = self._cpu_used()
        while self._elapsed() < end:
            seen = self._arrivals
            await self._clock.sleep(PAUSE_SECONDS)
            if self._arrivals == seen:
                return len(self._queue)
        if self._cpu_used() - cpu_at_start < LONGEST_PAUSE_SECONDS / 2:
            return len(self._queue)  # a steady stream, with time to spare
        # grpcio has a backlog, which moves here only if fewer calls are answered than taken in.
        return math.ceil((self._arrivals - at_start) / 2)

    async def _work_for_a_slice(self, most_jobs: int) -> None:
        end = self._elapsed() + SLICE_SECONDS
        while most_jobs > 0 and self._queue:
            most_jobs -= 1
            work, result = self._queue.take()
            if not result.cancelled() and await _has_waited_for(work, result):
                # The loop was free meanwhile, so no pause is owed.
                most_jobs, end = len(self._queue), self._elapsed() + SLICE_SECONDS
            if self._elapsed() >= end:
                return


async def _has_waited_for(work: Callable[[], T | Awaitable[T]], result: asyncio.Future[T]) -> bool:
    """Work that has begun is finished, even if its caller leaves."""
    has_waited = False
    try:
        outcome = work()
        if isinstance(outcome, Awaitable):
            outcome, has_waited = await outcome, True
        if not result.cancelled():
            result.set_result(outcome)
    except Exception as error:
        if not result.cancelled():
            result.set_exception(error)
    return has_waited
