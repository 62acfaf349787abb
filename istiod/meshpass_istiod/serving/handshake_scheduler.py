"""Starts new connections one at a time, so that clients in a loop cannot delay other hosts.

grpcio hands over one call in every few iterations of the event loop. If connections started any
faster, their calls would queue inside it without bound, and every caller would wait behind them.
"""

import asyncio
import select
import socket
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from meshpass_istiod.serving.recent_counts import RecentCounts

OVERLOADED_AFTER_SECONDS = 5
_WINDOW_SECONDS = 30
_USUAL_ITERATIONS, _FAILING_ITERATIONS = 4, 20
_FAILING_PACE_SECONDS = 0.005


class HandshakeScheduler:
    """Keeps a slower queue for addresses whose clients have failed lately."""

    def __init__(self, elapsed: Callable[[], float] = time.monotonic) -> None:
        self._failures = RecentCounts(_WINDOW_SECONDS, elapsed)
        self._usual, self._failing = _Queue(elapsed), _Queue(elapsed)

    def note_failure(self, address: str) -> None:
        """Takes note of a client that left unauthenticated, or without answering a response."""
        self._failures.add(address)

    async def until_turn(self, connection: socket.socket, address: str) -> bool:
        """Returns whether the client is still there. One that has left takes no time."""
        if self._failures[address]:
            async with self._failing.turn():
                if _has_left(connection):
                    return False
                await asyncio.sleep(_FAILING_PACE_SECONDS)
                await _iterations(_FAILING_ITERATIONS)
        async with self._usual.turn():
            if _has_left(connection):
                return False
            await _iterations(_USUAL_ITERATIONS)
        return True


class _Queue:
    """Gives turns in order of arrival, but to the newest first once the oldest has waited long.

    In order of arrival, an overloaded port would start only clients that are about to give up.
    """

    def __init__(self, elapsed: Callable[[], float]) -> None:
        self._elapsed = elapsed
        self._arrivals: OrderedDict[asyncio.Event, float] = OrderedDict()
        self._current: asyncio.Event | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self._arrivals[mine := asyncio.Event()] = self._elapsed()
        try:
            if not self._current:
                self._advance()
            await mine.wait()
            yield
        finally:
            self._arrivals.pop(mine, None)
            if self._current is mine:
                self._advance()

    def _advance(self) -> None:
        self._current = None
        if self._arrivals:
            longest_wait = self._elapsed() - next(iter(self._arrivals.values()))
            self._current, _ = self._arrivals.popitem(last=longest_wait > OVERLOADED_AFTER_SECONDS)
            self._current.set()


def _has_left(connection: socket.socket) -> bool:
    # A read would not show it, because the client's greeting comes before the end.
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


async def _iterations(count: int) -> None:
    """Takes no time while the event loop is idle, and longer the busier it is."""
    for _ in range(count):
        await asyncio.sleep(0)
