"""What the agent's parts share, and what holds them while they run."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from meshpass._internal.clock import SystemClock
from meshpass_agent.plan import Plan
from meshpass_agent.sockets import Access
from meshpass_agent.store import Store


class Assembly:
    def __init__(self, plan: Plan, stack: AsyncExitStack, tasks: asyncio.TaskGroup) -> None:
        consumers = plan.config.consumers
        self.plan = plan
        self.clock = SystemClock()
        self.store = Store(plan.config.store_path)
        self.socket_access = Access(consumers.socket_mode, consumers.socket_group)
        self.checks: list[Callable[[], str | None]] = []  # each says why the agent is unready
        self.hold = stack.enter_async_context
        self._group = tasks
        self._tasks: list[asyncio.Task[None]] = []

    def run(self, *work: Coroutine[Any, Any, None]) -> None:
        """If any of it fails, the agent stops."""
        self._tasks += map(self._group.create_task, work)

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
