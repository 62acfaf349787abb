"""An event loop on a thread of its own, so that sync and asyncio programs are served alike."""

import asyncio
import os
import selectors
import socket
import threading
from collections.abc import Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, TypeVar

from meshpass._internal.pipes import finish_closing

T = TypeVar("T")

_CLOSE_SECONDS = 1


class _RememberingSelector(selectors.BaseSelector):
    """Remembers each socket that it has watched, as a paused connection leaves its map."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()  # looked up now, as gevent replaces it
        own = [self._selector.fileno()] if hasattr(self._selector, "fileno") else []
        self._files = {descriptor: os.fstat(descriptor) for descriptor in own}
        self._is_disowned = False

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        key = self._selector.register(fileobj, events, data)
        self._files[key.fd] = os.fstat(key.fd)
        return key

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        return self._selector.unregister(fileobj)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = self._selector.select(timeout)
        if self._is_disowned:
            # Under gevent the thread outlives a fork, and its end would unset the child's loop.
            threading.Event().wait()
        return ready

    def get_map(self) -> Mapping[Any, selectors.SelectorKey]:
        return self._selector.get_map()

    def close(self) -> None:
        self._selector.close()

    def disown(self) -> None:
        self._is_disowned = True
        # Each number stays taken, because the object that owns it may yet close it.
        with socket.socket(socket.AF_UNIX) as unconnected:
            for descriptor, file in self._files.items():
                with suppress(OSError):  # it was closed, and its number is free
                    if os.path.samestat(os.fstat(descriptor), file):
                        os.dup2(unconnected.fileno(), descriptor, inheritable=False)


class Background:
    def __init__(self) -> None:
        self._selector = _RememberingSelector()
        self._loop = asyncio.SelectorEventLoop(self._selector)  # whatever the program's policy is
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

    def disown(self) -> None:
        """Lets go of a forked child's copies, which would keep ports and connections open."""
        if not self._loop.is_closed():
            self._selector.disown()

    def close(self) -> None:
        if self._loop.is_closed():
            return
        self._run(self._stack.aclose())
        self._run(finish_closing(_CLOSE_SECONDS))
        self._run(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
