"""A clock that moves only when told to."""

import asyncio
import heapq
import itertools


class FakeClock:
    def __init__(self, now=1_800_000_000.0):
        self._wall = now
        self.elapsed = 0.0
        self._sleepers = []
        self._order = itertools.count()

    def now(self):
        return self._wall

    async def sleep(self, seconds):
        woken = asyncio.get_running_loop().create_future()
        # As on a real clock, a wait too short to count still moves time on.
        heapq.heappush(
            self._sleepers, (self.elapsed + max(seconds, 1e-3), next(self._order), woken)
        )
        await woken

    def step(self, seconds):
        """A suspend or a correction: timers do not notice."""
        self._wall += seconds

    async def advance(self, seconds):
        end = self.elapsed + seconds
        await settle()
        while self._sleepers and self._sleepers[0][0] <= end:
            due, _, woken = heapq.heappop(self._sleepers)
            if not woken.done():
                self._move_to(due)
                woken.set_result(None)
                await settle()
        self._move_to(end)

    def _move_to(self, elapsed):
        self._wall += elapsed - self.elapsed
        self.elapsed = elapsed


async def settle():
    """Let every task run until it waits."""
    await asyncio.sleep(0)
    while asyncio.get_running_loop()._ready:
        await asyncio.sleep(0)
