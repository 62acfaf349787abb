"""Warnings that a caller can cause at will, logged at a limited rate."""

import asyncio
import logging
from collections import Counter

from meshpass._internal.logs import with_fields
from meshpass._internal.outage import cause_of

WINDOW_SECONDS = 60
MOST_ALIKE, MOST_IN_ALL = 3, 100  # in one window


class LimitedLog:
    """Logs the first few warnings of each minute, and at its end says how many it left out."""

    def __init__(self, log: logging.Logger, subject: str) -> None:
        """`subject` is a plural, such as "refusals"."""
        self._log = log
        self._subject = subject
        self._logged: Counter[tuple[str, str]] = Counter()
        self._left_out = 0
        self._loop: asyncio.AbstractEventLoop | None = None  # on which the window's timer runs

    def allows(self, caller: object, reason: object) -> bool:
        """Counts a warning, and returns whether to log it."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._end_window()
            self._loop = loop
            loop.call_later(WINDOW_SECONDS, self._end_window)
        if self._logged.total() < MOST_IN_ALL:
            alike = (str(caller), cause_of(reason))
            if self._logged[alike] < MOST_ALIKE:
                self._logged[alike] += 1
                return True
        self._left_out += 1
        return False

    def warning(self, message: str, caller: object, reason: object) -> None:
        """`message` has a placeholder for the caller, and then one for the reason."""
        if self.allows(caller, reason):
            self._log.warning(message, caller, reason)

    def _end_window(self) -> None:
        if count := self._left_out:
            fields = with_fields(event="suppressed", count=str(count))
            self._log.warning(
                "%d more %s in the last minute were not logged", count, self._subject, extra=fields
            )
        self._logged, self._left_out, self._loop = Counter(), 0, None
