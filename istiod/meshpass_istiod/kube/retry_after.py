"""Keeps requests back for as long as the API server's `Retry-After` asks."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx2 as httpx

_LONGEST_SECONDS = 300  # so that one wrong header cannot stop a watch for good


class Pause(NamedTuple):
    """How long a path must still be left alone, and the reply that asked for it."""

    seconds: float
    reply: httpx.Response


class Pauses:
    """They go by path, so that a throttled list never holds back the Lease."""

    def __init__(self) -> None:
        self._by_path: dict[str, tuple[float, httpx.Response]] = {}

    def note(self, path: str, reply: httpx.Response) -> None:
        if seconds := _seconds_in(reply.headers.get("retry-after", "")):
            now = time.monotonic()
            self._by_path = {key: item for key, item in self._by_path.items() if item[0] > now}
            self._by_path[path] = now + seconds, reply

    def of(self, path: str) -> Pause | None:
        if (found := self._by_path.get(path)) and (left := found[0] - time.monotonic()) > 0:
            return Pause(left, found[1])
        return None


def _seconds_in(header: str) -> float:
    """The API server sends a number, and a proxy before it may send a date."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        is_number = header.isdigit()
        seconds = (
            int(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
        )
    return min(max(seconds, 0), _LONGEST_SECONDS)
