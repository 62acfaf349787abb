"""A cache whose keys proxies choose, and which they therefore cannot grow by coming and going."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class InUseCache(Generic[T]):
    """Keeps what some proxy's view holds, and the last few made for a proxy that restarts."""

    def __init__(self, spare: int) -> None:
        self._items: WeakValueDictionary[Hashable, T] = WeakValueDictionary()
        self._newest: deque[T] = deque(maxlen=spare)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (item := self._items.get(key)) is None:
            item = self._items[key] = make()
            self._newest.append(item)
        return item

    def all(self) -> list[T]:
        return list(self._items.values())
