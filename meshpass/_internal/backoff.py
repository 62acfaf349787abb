"""Delays between retries."""

import random


class Backoff:
    """Doubles up to a ceiling, with jitter so that a fleet does not retry in step."""

    def __init__(self, first: float, ceiling: float, rng: random.Random | None = None) -> None:
        self._first = first
        self._ceiling = ceiling
        self._rng = rng or random.Random()
        self._next = first

    def next_delay(self, at_most: float = float("inf")) -> float:
        delay = min(self._next, at_most)
        self._next = min(self._next * 2, self._ceiling)
        return delay * self._rng.uniform(0.5, 1.0)

    def reset(self) -> None:
        self._next = self._first
