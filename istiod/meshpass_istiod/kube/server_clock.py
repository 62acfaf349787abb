"""The API server's clock, as a second opinion on this machine's."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


class ServerClock:
    """Follows the `Date` headers of the API server's answers, so it is good to about a second."""

    def __init__(self) -> None:
        self._offset: float | None = None  # from monotonic time

    def note(self, date: str) -> None:
        with suppress(ValueError, OverflowError):
            self._offset = parsedate_to_datetime(date).timestamp() - time.monotonic()

    def now(self) -> float | None:
        """It is None until the server has answered."""
        return None if self._offset is None else self._offset + time.monotonic()
