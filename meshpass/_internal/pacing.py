"""Shares the event loop between long computations and everything else.

A long computation is a generator that yields wherever it may be interrupted. Tasks that become
ready together would also add up to one long stall, so each of them first waits for its turn.
"""

import asyncio
import time
from collections.abc import Generator, Iterable
from typing import TypeVar, cast

T = TypeVar("T")
Steps = Generator[None, None, T]

SLICE_SECONDS = 0.05
# A change reaches its last proxy sooner if the answers of the first do not come in between.
_PUSH_SLICES = 5
_TURN_SECONDS = 0.01
# A call takes many iterations of the loop, and must not wait for a slice at each of them.
_REST_SECONDS = 0.003
_AT_ONCE = 8  # tasks that leave the line in one iteration, as each iteration has its own cost


class _Turns:
    """Gives paced work a slice of CPU time, and then leaves the loop to the rest for a moment."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._line = asyncio.Semaphore(_AT_ONCE)
        self._in_line = 0
        self._started: float | None = None
        self._holder: object = None  # the task that last left the line
        self._held_until = 0.0

    async def take(self, *, is_push: bool) -> None:
        # A task's short steps share its turn, or each would wait for all in line again.
        if is_push or not self._in_line or self._is_held():
            if self._started is None:
                self._start()
            if not self._is_used_up(_PUSH_SLICES if is_push else 1):
                return
        self._in_line += 1
        try:
            async with self._line:
                if self._started is None or self._is_used_up():
                    await asyncio.sleep(0)  # the loop's clock stands still within an iteration
                    await asyncio.sleep(_REST_SECONDS)
                    self._start()
                self._holder = asyncio.current_task()
                self._held_until = time.monotonic() + _TURN_SECONDS
        finally:
            self._in_line -= 1

    def _is_held(self) -> bool:
        return self._holder is asyncio.current_task() and time.monotonic() < self._held_until

    def _is_used_up(self, slices: int = 1) -> bool:
        started = self._started
        return started is not None and time.thread_time() - started > slices * SLICE_SECONDS

    def _start(self) -> None:
        self._started = time.thread_time()
        self.loop.call_soon(self._end)

    def _end(self) -> None:
        """A slice ends with the loop's iteration, unless tasks are in line to share it."""
        if not self._in_line:
            self._started = None


_turns: _Turns | None = None


async def take_turn(*, is_push: bool = False) -> None:
    """Returns at once, unless paced work has kept the loop from its sockets for a whole slice.

    A push of a change goes ahead of the line, for a few slices.
    """
    global _turns
    loop = asyncio.get_running_loop()
    if _turns is None or _turns.loop is not loop:
        _turns = _Turns(loop)
    await _turns.take(is_push=is_push)


class Pace:
    """Paces a loop in a coroutine. Its steps share a turn, or each would wait for all in line."""

    def __init__(self) -> None:
        self._until = 0.0

    async def step(self) -> None:
        if time.monotonic() > self._until:
            await take_turn()
            self._until = time.monotonic() + _TURN_SECONDS


async def paced(steps: Steps[T], *, has_turn: bool = False) -> T:
    """Runs a computation, and lets other tasks run between its steps."""
    if not has_turn:
        await take_turn()
    while True:
        until = time.monotonic() + _TURN_SECONDS
        try:
            while next(steps) or time.monotonic() < until:
                pass
        except StopIteration as end:
            return cast(T, end.value)
        await take_turn()


def listing(items: Iterable[T]) -> Steps[list[T]]:
    """Takes one step for each item of a lazy computation."""
    found = []
    for item in items:
        found.append(item)
        yield
    return found


def at_once(steps: Steps[T]) -> T:
    """Runs a computation where there is no event loop to share."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return cast(T, end.value)
