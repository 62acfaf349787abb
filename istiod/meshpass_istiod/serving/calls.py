"""This process's signing and webhook calls, which a stop lets finish."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FLUSH_SECONDS = 0.1  # for a reply to pass through the front


class Calls:
    """Counts the calls in flight, so that a shutdown can wait for them."""

    def __init__(self) -> None:
        self.is_draining = False
        self._in_flight: set[asyncio.Event] = set()
        self._last_at = -math.inf

    def __len__(self) -> int:
        return len(self._in_flight)

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._last_at

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._in_flight.add(ended := asyncio.Event())
        try:
            yield
        finally:
            self._in_flight.remove(ended)
            self._last_at = time.monotonic()
            ended.set()

    async def finish(self) -> None:
        """Waits for the calls that have begun, and not for later ones, which may never stop."""
        for ended in list(self._in_flight):
            await ended.wait()
        if self.idle_seconds < _FLUSH_SECONDS:
            await asyncio.sleep(_FLUSH_SECONDS)


CALLS = Calls()
