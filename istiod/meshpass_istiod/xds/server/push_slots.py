"""Lets only some large responses be on their way at once, which bounds istiod's memory."""

import asyncio

LARGE_BYTES = 64 * 1024
SLOTS = 32
# A proxy that is slow to answer loses its slot, and so holds up nobody for long.
HOLD_SECONDS = 1


class PushSlot:
    """One stream's right to send a large push. It lasts until the ACK, as writes are buffered."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots = slots
        self._deadline: asyncio.TimerHandle | None = None

    @property
    def is_held(self) -> bool:
        return self._deadline is not None

    async def take(self) -> None:
        if self._deadline is None:
            await self._slots.acquire()
            self._deadline = asyncio.get_running_loop().call_later(HOLD_SECONDS, self.release)

    def release(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            self._slots.release()
