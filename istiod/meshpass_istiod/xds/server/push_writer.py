"""Writes one stream's responses: each has a deadline, and a large one waits for the budget."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import NamedTuple, Protocol, Self

from meshpass._internal.clock import Clock
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass_istiod.xds.server import metrics, push_budget
from meshpass_istiod.xds.server.push_budget import Link, PushBudget

LARGE_BYTES = 16 * 1024

_LOG = LimitedLog(get_logger("ads"), "write timeouts")


@lru_cache(maxsize=4)
def _joined(*parts: bytes) -> bytes:
    """Many proxies are due the same large response at once, and fresh pages for each are slow."""
    return b"".join(parts)


class ProxyLink(Link, Protocol):
    def reset(self) -> None:
        """Closes the connection. gRPC has no other way to drop a response that it has queued."""


class PushBudgets(NamedTuple):
    """Streams that have never answered have their own budget, and so cannot delay the others."""

    unproven: PushBudget
    proven: PushBudget

    @classmethod
    def of_one_port(cls, clock: Clock) -> Self:
        return cls(PushBudget(6 * 2**20, clock), PushBudget(32 * 2**20, clock))


class PushWriter:
    """The one way by which a stream's responses reach its connection."""

    def __init__(
        self,
        write: Callable[[bytes], Awaitable[None]],
        link: ProxyLink,
        budgets: PushBudgets,
        name: object,
        *,
        is_newcomer: bool = True,
    ) -> None:
        self.has_answered = False
        self._write = write
        self._link = link
        self._budgets = budgets
        self._name = name
        self._is_newcomer = is_newcomer

    async def until_room(self) -> None:
        if not (budget := self._budget).has_room:
            with metrics.QUEUE_TIME.time():
                await budget.until_room(is_newcomer=self._is_newcomer or self.has_answered)

    async def write(self, parts: list[bytes], on_start: Callable[[], None] = lambda: None) -> float:
        """Returns the seconds that writing took. The parts are joined only when there is room."""
        if (size := sum(map(len, parts))) >= LARGE_BYTES:
            await self.until_room()
        on_start()
        started = time.monotonic()
        if size >= LARGE_BYTES:
            with self._budget.writing(size, self._link, self._cut_off):
                await self._write(_joined(*parts))
        else:
            seconds = push_budget.WRITE_SECONDS
            deadline = asyncio.get_running_loop().call_later(
                seconds, self._cut_off, f"it has not read its response for {seconds} s"
            )
            try:
                await self._write(b"".join(parts))
            finally:
                deadline.cancel()
        return time.monotonic() - started

    @property
    def _budget(self) -> PushBudget:
        return self._budgets.proven if self.has_answered else self._budgets.unproven

    def _cut_off(self, reason: str) -> None:
        metrics.WRITE_TIMEOUTS.add()
        _LOG.warning("closed the connection of %s: %s", self._name, reason)
        self._link.reset()
