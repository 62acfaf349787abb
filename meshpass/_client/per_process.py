"""Something with threads or sockets, which a forked child must make again for itself."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")

_every: "WeakSet[PerProcess[Any]]" = WeakSet()
# Never freed, as their finalizers would undo the parent's work or wait for threads that are gone.
_inherited: list[object] = []


class PerProcess(Generic[T]):
    """Each process makes its value on first use, so a child that never asks gets no thread."""

    def __init__(self, make: Callable[[], T], disown: Callable[[T], None] | None = None) -> None:
        """`disown` runs in a child, and closes its copies of the parent's file descriptors."""
        self._make, self._disown = make, disown
        self._value: T | None = None
        self._pid, self._lock = os.getpid(), threading.RLock()
        _every.add(self)

    @property
    def lock(self) -> threading.RLock:
        """This process's own lock. It is held while the value is made."""
        self.peek()
        return self._lock

    def peek(self) -> T | None:
        """Returns the value if this process has made it."""
        if self._pid != os.getpid():  # a server that forks in C may run none of Python's hooks
            self._start_afresh()
        return self._value

    def get(self) -> T:
        if (value := self.peek()) is not None:
            return value
        with self._lock:
            if self._value is None:
                self._value = self._make()
            return self._value

    def _start_afresh(self) -> None:
        value, self._value = self._value, None
        self._lock, self._pid = threading.RLock(), os.getpid()
        if value is not None:
            _inherited.append(value)
            if self._disown:
                self._disown(value)


def _after_fork() -> None:
    for item in list(_every):
        item._start_afresh()


os.register_at_fork(after_in_child=_after_fork)
