"""Wall-clock time, injected so that tests can move it."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch. It can step either way."""

    async def sleep(self, seconds: float) -> None:
        """Wait for elapsed time, which ignores steps and stands still during a suspend."""


class SystemClock:
    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


# Timers miss a suspend or a clock step, so long waits look at the wall clock this often.
GLANCE_SECONDS = 1.0


async def sleep_while_within(clock: Clock, start: float, end: float) -> None:
    """Return once the wall clock is outside [start, end), however it got there."""
    while start <= (now := clock.now()) < end:
        await clock.sleep(min(end - now, GLANCE_SECONDS))


def to_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def format_time(timestamp: float) -> str:
    return to_datetime(timestamp).strftime("%Y-%m-%dT%H:%M:%SZ")
