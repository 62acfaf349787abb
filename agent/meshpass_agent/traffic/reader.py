"""Empties Envoy's pipe however fast it fills, as Envoy keeps in memory whatever waits."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import NoReturn

from meshpass._internal.tasks import forever
from meshpass_agent.runtime import metrics

_BLOCK_BYTES = 2**16
_LONGEST_RECORD = 2**20
_SHARE, _BURST_SECONDS = 0.5, 2.0  # of the agent's time, that counting may take
_LONGEST_BLOCK_SECONDS = 0.2  # a longer one means that the whole process was paused


class RecordReader:
    """Splits the log into records, and drops those that there is no time to count."""

    def __init__(
        self,
        record_end: bytes,
        count: Callable[[list[bytes]], None],
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._record_end, self._count, self._now = record_end, count, now
        self._rest = b""
        self._seconds_left, self._last_read = _BURST_SECONDS, now()

    async def read_from(self, pipe: int) -> NoReturn:
        loop = asyncio.get_running_loop()

        def read() -> None:
            if data := os.read(pipe, _BLOCK_BYTES):
                self.take(data)
            else:
                loop.remove_reader(pipe)

        loop.add_reader(pipe, read)
        try:
            await forever()
        finally:
            loop.remove_reader(pipe)

    def take(self, data: bytes) -> None:
        *records, self._rest = (self._rest + data).split(self._record_end)
        if len(self._rest) > _LONGEST_RECORD:
            self._rest = b""  # its remainder is unreadable, and is counted as such
        now = self._now()
        earned = (now - self._last_read) * _SHARE
        self._seconds_left, self._last_read = min(self._seconds_left + earned, _BURST_SECONDS), now
        if self._seconds_left > 0:
            self._count(records)
            self._seconds_left -= min(self._now() - now, _LONGEST_BLOCK_SECONDS)
        else:
            metrics.TRAFFIC_FAULTS.add(len(records), reason="dropped")
