"""The ADS streams at this replica. One that is ended in good order comes back, at any replica."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from meshpass._internal.tls_front import FrontConnection
from meshpass_istiod.serving.metrics import Count

PACE_SECONDS = 0.05  # between two moves, where there is time

_JITTER = 0.1  # as gRPC's own
_CLOSE_SECONDS = 1

MOVES = Count("meshpass_xds_moved_streams", "Streams ended so that they reconnect.", ["reason"])


@dataclass(eq=False)
class Guest:
    kind: str  # proxies are spread apart from the agents' streams for roots, which cost little
    end: Callable[[], None]
    connection: FrontConnection | None
    arrived: float = field(default_factory=time.monotonic)
    age_factor: float = field(default_factory=lambda: random.uniform(1 - _JITTER, 1 + _JITTER))


class Streams:
    def __init__(self) -> None:
        self._guests: dict[Guest, None] = {}  # the oldest first

    @contextmanager
    def hosting(self, guest: Guest) -> Iterator[None]:
        self._guests[guest] = None
        try:
            yield
        finally:
            self._guests.pop(guest, None)

    def counts(self) -> dict[str, int]:
        return dict(Counter(guest.kind for guest in self._guests))

    def oldest_first(self, kind: str | None = None) -> list[Guest]:
        return [guest for guest in self._guests if kind in (None, guest.kind)]

    async def move(self, guests: Sequence[Guest], reason: str, within: float) -> None:
        started, pace = time.monotonic(), min(PACE_SECONDS, within / max(len(guests), 1))
        for number, guest in enumerate(guests):
            await asyncio.sleep(started + number * pace - time.monotonic())
            if guest in self._guests:
                del self._guests[guest]
                MOVES.add(reason)
                guest.end()
                if guest.connection:  # or a client that keeps it would come back to this replica
                    asyncio.get_running_loop().call_later(_CLOSE_SECONDS, guest.connection.close)

    async def move_the_old(self, age: float, may_move: Callable[[], bool]) -> NoReturn:
        while True:
            await asyncio.sleep(min(age * _JITTER / 2, 1))
            now = time.monotonic()
            due = [item for item in self._guests if now > item.arrived + age * item.age_factor]
            if may_move():
                await self.move(due, "age", within=age * _JITTER)
