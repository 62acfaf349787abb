"""Slows down clients that reconnect in a loop, so that they cannot take the CPU from others."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable

WINDOW_SECONDS = 10  # an ending counts in its own window and the next
PACE_SECONDS = 0.05  # between two streams of all such clients together
LONGEST_DELAY_SECONDS = 5


class ReconnectPacer:
    """Counts each client's streams that ended. Many that stay open, as gRPC's do, are no loop."""

    def __init__(self, elapsed: Callable[[], float] = time.monotonic) -> None:
        self._elapsed = elapsed
        self._window = 0
        # By hash, because a client chooses its name and so its length.
        self._endings: Counter[int] = Counter()
        self._earlier: Counter[int] = Counter()
        self._last_turn = -math.inf

    def note_end(self, client: Hashable) -> None:
        self._move_window()
        self._endings[hash(client)] += 1

    def recent_endings(self, client: Hashable) -> int:
        self._move_window()
        return self._endings[key := hash(client)] + self._earlier[key]

    def delay_for(self, client: Hashable) -> float:
        """Returns the seconds for which this client's new stream must wait."""
        if not self.recent_endings(client):
            return 0
        now = self._elapsed()
        self._last_turn = min(max(self._last_turn + PACE_SECONDS, now), now + LONGEST_DELAY_SECONDS)
        return self._last_turn - now

    def _move_window(self) -> None:
        window = int(self._elapsed() // WINDOW_SECONDS)
        if window != self._window:
            self._earlier = self._endings if window == self._window + 1 else Counter()
            self._window, self._endings = window, Counter()
