"""A second opinion on the time, for decisions that cannot be undone.

The wall clock may be wrong, and istiod cannot tell a step from a long stop. So steady time counts
elapsed seconds, and follows a jump of the wall clock only gradually. The ledger stores it, which
makes a start under a wrong clock look like any other step.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from meshpass._internal.clock import Clock, format_time
from meshpass._internal.logs import get_logger
from meshpass_istiod.ca.keys.issuer import BACKDATE_SECONDS

log = get_logger("ca")

# Steady time gains or loses this many seconds in each second, until it agrees with the wall clock.
CATCH_UP_RATE = 10
_AGREEING_SECONDS = 1
_since_boot = partial(time.clock_gettime, time.CLOCK_BOOTTIME)  # it counts a suspend too


class Times(NamedTuple):
    """What each clock reads. The true time is taken to be one of them, or between them."""

    wall: float
    steady: float

    @property
    def agree(self) -> bool:
        return abs(self.wall - self.steady) <= _AGREEING_SECONDS


class _Reading(NamedTuple):
    elapsed: float
    times: Times
    stepped_at: float  # in elapsed time


class SteadyClock:
    """Reads the wall clock beside steady time. Any thread may read it."""

    def __init__(self, clock: Clock, elapsed: Callable[[], float] = _since_boot) -> None:
        self._clock, self._elapsed = clock, elapsed
        self._last: _Reading | None = None
        self._wall_at_boot = clock.now() - elapsed()
        self.cluster_time: Callable[[], float | None] = lambda: None

    @property
    def is_set(self) -> bool:
        return self._last is not None

    def resume_from(self, steady: float) -> None:
        """Sets steady time to what it last was, before this process started."""
        elapsed = self._elapsed()
        self._last = _Reading(elapsed, Times(self._clock.now(), steady), elapsed)

    def read(self) -> Times:
        """Until it is set, steady time is the wall clock's."""
        last, elapsed, wall = self._last, self._elapsed(), self._clock.now()
        if last is None:
            return Times(wall, wall)
        passed, stepped_at = max(elapsed - last.elapsed, 0), last.stepped_at
        if abs(wall - (expected := last.times.wall + passed)) > BACKDATE_SECONDS:
            log.warning("the clock stepped from %s to %s", *map(format_time, (expected, wall)))
            stepped_at = elapsed
        steady, reach = last.times.steady + passed, passed * CATCH_UP_RATE
        times = Times(wall, min(max(wall, steady - reach), steady + reach))
        self._last = _Reading(elapsed, times, stepped_at)
        return times

    def ordering_time(self) -> float:
        """The time for generations and serials: the wall clock's, less its jumps since the start.

        Steady time alone will not do. After a restore it resumes from the backup's time, and so
        is behind the numbers that agents already have. In a cluster, the API server's time tells
        a restore from a start under a wrong clock.
        """
        times = self.read()
        even = self._wall_at_boot + self._elapsed()
        own = min(times.wall, max(even, times.steady if self.is_set else even))
        if (theirs := self.cluster_time()) is None:
            return own
        return median([own, theirs, times.steady]) if self.is_set else theirs

    def seconds_without_step(self) -> float:
        """How long this process has seen the wall clock run evenly, as of the last reading."""
        return self._last.elapsed - self._last.stepped_at if self._last else 0
