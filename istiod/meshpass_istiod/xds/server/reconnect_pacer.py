"""Slows down clients that reconnect in a loop, so that they cannot take the CPU from others."""

import math
import random
import time
from collections.abc import Callable, Hashable

from meshpass_istiod.serving.recent_counts import RecentCounts

WINDOW_SECONDS = 30
PACE_SECONDS = 0.05  # between two streams in one queue
LONGEST_DELAY_SECONDS = (5, 20)  # after one stream has ended, and after more


class ReconnectPacer:
    """Counts each client's streams that ended. Many that stay open, as gRPC's do, are no loop.

    Clients that lost one stream have a queue of their own, so that a loop does not delay them.
    """

    def __init__(self, elapsed: Callable[[], float] = time.monotonic) -> None:
        self._elapsed = elapsed
        self.endings = RecentCounts(WINDOW_SECONDS, elapsed)
        self._last_turns = dict.fromkeys(LONGEST_DELAY_SECONDS, -math.inf)

    def delay_for(self, client: Hashable) -> float:
        """Returns the seconds for which this client's new stream must wait."""
        if not (endings := self.endings[client]):
            return 0
        now, longest = self._elapsed(), LONGEST_DELAY_SECONDS[endings > 1]
        turn = max(self._last_turns[longest] + PACE_SECONDS, now)
        if turn > now + longest:
            return random.uniform(0, longest)  # or all that do not fit would come at once
        self._last_turns[longest] = turn
        return turn - now
