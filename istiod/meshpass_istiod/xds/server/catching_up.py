"""Brings the streams that a change does not seem to concern to the new snapshot, a few at a time.

They are sent nothing, as a rule. But each would keep an old snapshot alive, and if they all looked
at once, the callers of a new service would wait behind them.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_AT_ONCE = 10
_PAUSE_SECONDS = 0.002
# A stream takes about a millisecond to look, so this takes a few percent of a core at most.
_SECONDS_PER_STREAM = 0.03
_LONGEST_DELAY_SECONDS = 60


class CatchingUp(Generic[T]):
    """Calls `wake` once for each stream that was added, however often it was."""

    def __init__(self, wake: Callable[[T], None]) -> None:
        self._wake = wake
        self._waiting: dict[T, None] = {}
        self._current: dict[T, None] = {}
        self._start: asyncio.TimerHandle | None = None
        self._is_running = False

    def add(self, streams: Iterable[T], *, is_urgent: bool) -> None:
        self._waiting |= dict.fromkeys(streams)
        if is_urgent:
            self._begin()
        elif self._waiting and not self._start:
            delay = min(len(self._waiting) * _SECONDS_PER_STREAM, _LONGEST_DELAY_SECONDS)
            self._start = asyncio.get_running_loop().call_later(delay, self._begin)

    def discard(self, stream: T) -> None:
        self._waiting.pop(stream, None)
        self._current.pop(stream, None)

    def _begin(self) -> None:
        if self._start:
            self._start.cancel()
        self._current |= self._waiting
        self._start, self._waiting = None, {}
        if not self._is_running:
            self._wake_some()

    def _wake_some(self) -> None:
        for stream in list(islice(self._current, _AT_ONCE)):
            del self._current[stream]
            self._wake(stream)
        self._is_running = bool(self._current)
        if self._is_running:
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._wake_some)
