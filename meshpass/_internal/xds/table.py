"""Resources of one type that many clients share. A client's state is then one reference to it."""

from collections.abc import Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from meshpass._internal.xds.resource import Resource, content_version


class Table:
    """It never changes, so the difference between two is worked out once for all clients."""

    def __init__(self, resources: Mapping[str, Resource]) -> None:
        self.resources = dict(resources)
        self._differences: WeakKeyDictionary[Table, frozenset[str]] = WeakKeyDictionary()

    @cached_property
    def version(self) -> str:
        return content_version(sorted(item.version.encode() for item in self.resources.values()))

    def differences_from(self, older: "Table") -> frozenset[str]:
        """The names that were added, changed or removed."""
        if older is self:
            return frozenset()
        if older not in self._differences:
            old, new = older.resources, self.resources
            changed = (
                name
                for name, item in new.items()
                if name not in old or old[name].version != item.version
            )
            self._differences[older] = frozenset(changed).union(old.keys() - new.keys())
        return self._differences[older]


EMPTY = Table({})
