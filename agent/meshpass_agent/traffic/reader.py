"""Empties Envoy's pipe however fast it fills, as Envoy keeps in memory whatever waits."""

import asyncio
import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from meshpass._internal.tasks import forever
from meshpass_agent.runtime import metrics

_BLOCK_BYTES = 2**16
_LONGEST_RECORD = 2**20
_SHARE, _BURST_SECONDS = 0.5, 2.0  # of the agent's time, that counting may take
_LONGEST_BLOCK_SECONDS = 0.2  # a longer one means that the whole process was paused
STUCK_SECONDS = 2.0
_DISCARD_SECONDS = 0.01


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
        self._reading = threading.Lock()

    async def read_from(self, pipe: int) -> NoReturn:
        loop = asyncio.get_running_loop()

        def read() -> None:
            with self._reading, suppress(BlockingIOError):
                if data := os.read(pipe, _BLOCK_BYTES):
                    self.take(data)
                else:
                    loop.remove_reader(pipe)

        os.set_blocking(pipe, False)
        loop.add_reader(pipe, read)
        has_ended, (stop_reader, stop_writer) = threading.Event(), os.pipe()
        arguments = (pipe, stop_reader, loop, has_ended)
        guard = threading.Thread(target=self._guard, args=arguments, daemon=True)
        guard.start()
        try:
            await forever()
        finally:
            has_ended.set()
            os.write(stop_writer, b".")
            guard.join()
            os.close(stop_reader)
            os.close(stop_writer)
            loop.remove_reader(pipe)

    def _guard(
        self, pipe: int, stop: int, loop: asyncio.AbstractEventLoop, has_ended: threading.Event
    ) -> None:
        """Discards the records for as long as the event loop is stuck."""
        readable = select.poll()  # so that an idle agent is never woken
        readable.register(pipe, select.POLLIN)
        readable.register(stop, select.POLLIN)
        while readable.poll() and not has_ended.is_set():
            is_running, dropped = threading.Event(), 0
            loop.call_soon_threadsafe(is_running.set)
            has_ended.wait(STUCK_SECONDS)
            # The first wait lets the loop run if the whole process was paused.
            while not (has_ended.wait(_DISCARD_SECONDS) or is_running.is_set()):
                with self._reading, suppress(BlockingIOError):
                    while not is_running.is_set() and (data := os.read(pipe, _BLOCK_BYTES)):
                        dropped += len(self._records_in(data))
            if dropped:
                loop.call_soon_threadsafe(
                    partial(metrics.TRAFFIC_FAULTS.add, dropped, reason="dropped")
                )

    def _records_in(self, data: bytes) -> list[bytes]:
        *records, self._rest = (self._rest + data).split(self._record_end)
        if len(self._rest) > _LONGEST_RECORD:
            self._rest = b""  # its remainder is unreadable, and is counted as such
        return records

    def take(self, data: bytes) -> None:
        records, now = self._records_in(data), self._now()
        earned = (now - self._last_read) * _SHARE
        self._seconds_left, self._last_read = min(self._seconds_left + earned, _BURST_SECONDS), now
        if self._seconds_left > 0:
            self._count(records)
            self._seconds_left -= min(self._now() - now, _LONGEST_BLOCK_SECONDS)
        else:
            metrics.TRAFFIC_FAULTS.add(len(records), reason="dropped")
