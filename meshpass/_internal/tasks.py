"""Tasks that end with their scope."""

import asyncio
import signal
from collections.abc import Awaitable, Coroutine
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


async def first_of(*coroutines: Coroutine[Any, Any, T]) -> T:
    """Returns the outcome of whichever ends first. The others are cancelled, and waited for."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return next(task for task in tasks if task in done).result()


async def wait_at_most(seconds: float | None, waiting: Awaitable[object]) -> bool:
    """Says whether it ended in time.

    In Python 3.11, `asyncio.wait_for` can swallow a cancellation.
    """
    try:
        async with asyncio.timeout(seconds):
            await waiting
    except TimeoutError:
        return False
    return True


def stop_on_signals() -> asyncio.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def forever() -> NoReturn:
    """Never returns. A task whose part is done awaits it, so as not to be the first to end."""
    while True:
        await asyncio.Future()
