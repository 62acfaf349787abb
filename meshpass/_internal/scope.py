"""Holds a daemon's tasks and open resources, which all end together."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any


class Scope:
    """Starts tasks and holds resources until the block of `open_scope` ends."""

    def __init__(self, stack: AsyncExitStack, group: asyncio.TaskGroup) -> None:
        self.hold = stack.enter_async_context
        self.hold_sync = stack.enter_context
        self.on_exit = stack.push_async_callback
        self.tasks: list[asyncio.Task[None]] = []
        self._group = group

    def run(self, *work: Coroutine[Any, Any, None]) -> None:
        """If any of it fails, the scope ends with that error."""
        self.tasks += map(self._group.create_task, work)


@asynccontextmanager
async def open_scope() -> AsyncIterator[Scope]:
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        scope = Scope(stack, group)
        yield scope
        for task in scope.tasks:
            task.cancel()
