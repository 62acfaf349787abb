"""An event loop on a thread of its own, so that sync and asyncio programs are served alike."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

from meshpass._internal.pipes import finish_closing

T = TypeVar("T")

_CLOSE_SECONDS = 1


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop()  # whatever policy the program has set
        self._stack = AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, name="meshpass", daemon=True)
        self._thread.start()

    def enter(self, scope: AbstractAsyncContextManager[None]) -> None:
        """Hold `scope` open until `close`."""
        self._run(self._stack.enter_async_context(scope))

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` until `close`."""

        async def begin() -> None:
            task = asyncio.create_task(work)
            self._stack.push_async_callback(asyncio.wait, [task])
            self._stack.callback(task.cancel)

        self._run(begin())

    def close(self) -> None:
        self._run(self._stack.aclose())
        self._run(finish_closing(_CLOSE_SECONDS))
        self._run(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
