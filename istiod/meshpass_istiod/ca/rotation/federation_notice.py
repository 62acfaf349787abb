"""Holds a new root back until other trust domains have had time to fetch it."""

import math
import time

from meshpass_istiod.ca.keys.keyring import Step
from meshpass_istiod.ca.rotation.progress import Progress


class FederationNotice:
    """They acknowledge nothing, so only time counts, and only while this replica serves them.

    A restart therefore begins the wait again, and a step of the clock cannot end it.
    """

    def __init__(self) -> None:
        self.seconds = 0.0  # none without a bundle endpoint
        self._generation, self._started, self._until = 0, 0.0, 0

    def added_to(self, progress: Progress, now: float) -> Progress:
        if progress.rotation.step is not Step.SPREADING or progress.rotation.keeps_root:
            return progress
        if self._generation != progress.generation:
            self._generation, self._started = progress.generation, time.monotonic()
            self._until = math.ceil(now + self.seconds)
        is_over = time.monotonic() >= self._started + self.seconds
        return progress if is_over else progress.awaiting_federation(self._until)
