"""Counts recent events by client, in bounded memory."""

import time
from collections import Counter
from collections.abc import Callable, Hashable


class RecentCounts:
    """An event counts in its own window of time and in the next."""

    def __init__(self, window_seconds: float, elapsed: Callable[[], float] = time.monotonic):
        self._window_seconds = window_seconds
        self._elapsed = elapsed
        self._window = 0
        # By hash, because a client may choose its name and so its length.
        self._current: Counter[int] = Counter()
        self._earlier: Counter[int] = Counter()

    def add(self, client: Hashable) -> None:
        self._move_window()
        self._current[hash(client)] += 1

    def __getitem__(self, client: Hashable) -> int:
        self._move_window()
        return self._current[key := hash(client)] + self._earlier[key]

    def _move_window(self) -> None:
        window = int(self._elapsed() // self._window_seconds)
        if window != self._window:
            self._earlier = self._current if window == self._window + 1 else Counter()
            self._window, self._current = window, Counter()
