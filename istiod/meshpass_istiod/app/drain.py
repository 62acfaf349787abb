"""What istiod does between a signal and its exit."""

import asyncio
import signal
import time
from contextlib import suppress

from meshpass._internal.durations import format_duration
from meshpass._internal.logs import get_logger
from meshpass_istiod.connections.registry import (
    ConnectionRegistry,
    EndableStream,
)
from meshpass_istiod.serving.calls import CALLS

log = get_logger("istiod")

USUAL_SECONDS = 10

_LONGEST_LINGER = 5
_QUIET_SECONDS = 1  # with no caller for so long, the balancer has caught up
_LAST_WRITES_SECONDS = 2.5  # the last writes to the API server come after the drain


def signals() -> asyncio.Queue[None]:
    """Returns a queue that gets an item for each SIGTERM and SIGINT."""
    received: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, received.put_nowait, None)
    return received


class ServerDrain:
    """Shuts down gracefully: turns unready, moves streams away, and lets open calls finish."""

    def __init__(
        self, connections: ConnectionRegistry[EndableStream], seconds: float, *, is_balanced: bool
    ) -> None:
        """`is_balanced` is whether a balancer sends callers here while it thinks this ready."""
        self.begun = asyncio.Event()
        self._connections = connections
        self._seconds = seconds
        self._is_balanced = is_balanced

    def why_unready(self) -> str | None:
        return "shutting down" if self.begun.is_set() else None

    async def run(self) -> None:
        self.begun.set()
        CALLS.is_draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(
                self._seconds - min(self._seconds / 8, _LAST_WRITES_SECONDS)
            ):
                if self._is_balanced:
                    await self._hand_over()
                await CALLS.finish()
                return
        if cut := len(CALLS):
            log.warning("--shutdownDuration is over, with %d calls in flight", cut)

    async def _hand_over(self) -> None:
        log.info("draining, for at most %s", format_duration(self._seconds))
        end = time.monotonic() + self._seconds * 3 / 4
        # Until the balancer has caught up, a stream that is moved may come straight back.
        await asyncio.sleep(min(self._seconds / 4, _LONGEST_LINGER))
        while (left := end - time.monotonic()) > 0:
            await self._connections.move(self._connections.movable(), "drain", left)
            await asyncio.sleep(min(_QUIET_SECONDS, end - time.monotonic()))
            if not self._connections.counts() and CALLS.idle_seconds >= _QUIET_SECONDS:
                return
