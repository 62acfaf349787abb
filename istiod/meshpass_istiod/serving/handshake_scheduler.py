"""Starts new connections one at a time, so that clients in a loop cannot delay other hosts.

grpcio hands over one call in every few iterations of the event loop. If connections started any
faster, their calls would queue inside it without bound, and every caller would wait behind them.
"""

import asyncio
from contextlib import suppress

from meshpass_istiod.serving.recent_counts import RecentCounts

LONGEST_WAIT_SECONDS = 5
_WINDOW_SECONDS = 30
_USUAL_ITERATIONS, _FAILING_ITERATIONS = 4, 20
_FAILING_PACE_SECONDS = 0.005


class HandshakeScheduler:
    """Keeps a slower queue for addresses whose clients have failed lately."""

    def __init__(self) -> None:
        self._failures = RecentCounts(_WINDOW_SECONDS)
        self._usual, self._failing = asyncio.Lock(), asyncio.Lock()

    def note_failure(self, address: str) -> None:
        """Takes note of a client that left unauthenticated, or without answering a response."""
        self._failures.add(address)

    async def until_turn(self, address: str) -> None:
        """Waits a few seconds at most, or a long queue would start only clients that have left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                await self._queue(address)

    async def _queue(self, address: str) -> None:
        if self._failures[address]:
            async with self._failing:
                await asyncio.sleep(_FAILING_PACE_SECONDS)
                await _iterations(_FAILING_ITERATIONS)
        async with self._usual:
            await _iterations(_USUAL_ITERATIONS)


async def _iterations(count: int) -> None:
    """Takes no time while the event loop is idle, and longer the busier it is."""
    for _ in range(count):
        await asyncio.sleep(0)
