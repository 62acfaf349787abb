"""Gives freed memory back to the system. glibc keeps it, and the pod is charged for it."""

import asyncio
import ctypes
import gc
from typing import NoReturn

from meshpass._internal.files import MIB

_QUIET_SECONDS = 1
_WORTH_RETURNING = MIB
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8

_libc = ctypes.CDLL(None)
_is_glibc = hasattr(_libc, "gnu_get_libc_version")


def tune_allocator() -> None:
    """Call before any thread starts."""
    if _is_glibc:
        _libc.mallopt(_M_MMAP_THRESHOLD, MIB)  # left alone, it rises with each large message
        _libc.mallopt(_M_ARENA_MAX, 1)  # the end of a thread's own arena is never trimmed


class HeapTrimmer:
    def __init__(self) -> None:
        self._passed = 0
        self._due = asyncio.Event()
        self._due.set()  # starting up frees a good deal too

    def note(self, size: int) -> None:
        """A message of this size has passed through."""
        self._passed += size
        if self._passed >= _WORTH_RETURNING:
            self._due.set()

    async def run(self) -> NoReturn:
        while True:
            await self._due.wait()
            await asyncio.sleep(_QUIET_SECONDS)
            self._due.clear()
            self._passed = 0
            gc.collect()
            if _is_glibc:
                _libc.malloc_trim(0)
