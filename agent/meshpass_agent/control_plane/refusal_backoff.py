"""Keeps the agent from showing the control plane a refused credential again and again."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from meshpass._internal.backoff import Backoff
from meshpass._internal.errors import MeshpassError

FIRST_SECONDS, LONGEST_SECONDS = 0.25, 30


class RefusedError(MeshpassError):
    """The server is there, and does not accept the agent's credential or identity."""


class _Refusal(NamedTuple):
    error: RefusedError
    credentials: object
    until: float


class RefusalBackoff:
    """Repeats the last refusal without a call, for longer each time, until a credential changes.

    The caller goes on retrying at its own pace, and so tries a new token as soon as it would have.
    """

    def __init__(
        self, credentials: Callable[[], object], elapsed: Callable[[], float] = time.monotonic
    ) -> None:
        self._credentials = credentials
        self._elapsed = elapsed
        self._backoff = Backoff(FIRST_SECONDS, LONGEST_SECONDS)
        self._last: _Refusal | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        credentials = self._credentials()
        if self._last and self._last.credentials != credentials:
            self.clear()
        if self._last and self._elapsed() < self._last.until:
            raise self._last.error.with_traceback(None)
        try:
            yield
        except RefusedError as error:
            self._last = _Refusal(error, credentials, self._elapsed() + self._backoff.next_delay())
            raise
        self.clear()

    def clear(self) -> None:
        """The server has accepted the agent."""
        self._last = None
        self._backoff.reset()
