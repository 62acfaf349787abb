"""Delays new streams while many proxies reconnect at once, so that CSRs get through.

grpcio hands over calls one at a time, in order of arrival. Were each stream served as it came, a
CSR would wait inside grpcio until every stream ahead of it had its configuration.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

LONGEST_WAIT_SECONDS = 5
BURST, _BURST_SECONDS = 8, 0.4  # so many arrivals, in so long
_LOOK_SECONDS = 0.02


class StreamAdmission:
    """Delays a new stream's first response, for a few seconds at most, during a burst."""

    def __init__(
        self,
        elapsed: Callable[[], float] = time.monotonic,
        cpu_used: Callable[[], float] = time.process_time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._sleep = sleep
        self._elapsed = elapsed
        self._cpu_used = cpu_used
        self._arrivals: deque[float] = deque(maxlen=BURST)
        self._line = asyncio.Lock()  # one at a time, so that no turn of the loop is long
        self._waiting = 0
        self._most_waiting = 0  # since the line was last empty

    async def enter(self) -> None:
        self._arrivals.append(arrived := self._elapsed())
        self._waiting += 1
        self._most_waiting = max(self._most_waiting, self._waiting)
        try:
            async with self._line:
                while (
                    self._elapsed() < arrived + LONGEST_WAIT_SECONDS and await self._has_backlog()
                ):
                    pass
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._most_waiting = 0

    async def _has_backlog(self) -> bool:
        """Whether the line is still growing, and accepting its streams takes most of the CPU.

        Clients that come back as soon as they are served keep arriving, but make it no longer.
        """
        started, longest, used = self._elapsed(), self._most_waiting, self._cpu_used()
        if len(self._arrivals) < BURST or started - self._arrivals[0] > _BURST_SECONDS:
            return False
        await self._sleep(_LOOK_SECONDS)
        is_busy = self._cpu_used() - used > (self._elapsed() - started) / 2
        return is_busy and self._most_waiting > longest
