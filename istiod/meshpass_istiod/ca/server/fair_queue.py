"""Who is served next, and who is turned away. No I/O and no time."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class FairQueue(Generic[T]):
    """A queue that serves its owners round robin. One may fill it while no other needs room."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        # A line is an ordered set, so that an item can leave from its middle at once.
        self._lines: OrderedDict[Hashable, OrderedDict[T, None]] = OrderedDict()

    def __len__(self) -> int:
        return self._size

    def add(self, owner: Hashable, item: T) -> T | None:
        """If that overfills it, the newest item of a longest line is dropped, and returned."""
        self._lines.setdefault(owner, OrderedDict())[item] = None
        self._size += 1
        if self._size <= self._capacity:
            return None
        # In a tie the newcomer loses, and those who have waited keep their places.
        loser = max((owner, *self._lines), key=lambda each: len(self._lines[each]))
        dropped = next(reversed(self._lines[loser]))
        self.discard(loser, dropped)
        return dropped

    def take(self) -> T:
        owner, line = next(iter(self._lines.items()))
        item = next(iter(line))
        self._lines.move_to_end(owner)
        self.discard(owner, item)
        return item

    def discard(self, owner: Hashable, item: T) -> None:
        line = self._lines.get(owner)
        if line and item in line:
            del line[item]
            self._size -= 1
            if not line:
                del self._lines[owner]
