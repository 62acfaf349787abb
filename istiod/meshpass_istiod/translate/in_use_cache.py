"""A cache that proxies cannot grow by connecting with new keys and leaving."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from meshpass._internal.pacing import Steps

T = TypeVar("T")


class InUseCache(Generic[T]):
    """Keeps each item while a proxy's view refers to it.

    It also keeps the last few items made, so that a proxy which restarts finds its own.
    """

    def __init__(self, spare: int) -> None:
        self._items: WeakValueDictionary[Hashable, T] = WeakValueDictionary()
        self._newest: deque[T] = deque(maxlen=spare)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (item := self._items.get(key)) is None:
            item = self._items[key] = make()
            self._newest.append(item)
        return item

    def getting(self, key: Hashable, make: Callable[[], Steps[T]]) -> Steps[T]:
        """Is `get` for a long computation. Only a finished item is cached."""
        if (item := self._items.get(key)) is not None:
            return item
        made = yield from make()
        return self.get(key, lambda: made)

    def all(self) -> list[T]:
        return list(self._items.values())
