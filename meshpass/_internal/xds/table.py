"""Resources of one type that many clients share. A client's state is then one reference to it."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from weakref import WeakKeyDictionary

from meshpass._internal.xds.resource import Resource, content_version

_MOST_SELECTIONS = 4


class Selection:
    """Some of a table's resources, joined once for all the clients that are due them."""

    def __init__(self, names: frozenset[str], resources: Mapping[str, Resource]) -> None:
        self.names = names
        self.resources = [resources[name] for name in sorted(names)]

    def not_held(self, versions: Mapping[str, str]) -> set[str]:
        """Returns the names of those that differ from `versions`.

        After a reconnect, mostly none.
        """
        own, held = self._versions.items(), versions.items()
        return set() if own <= held else {name for name, _ in own - held}

    @cached_property
    def _versions(self) -> dict[str, str]:
        return {item.name: item.version for item in self.resources}

    @cached_property
    def sotw_entries(self) -> bytes:
        return b"".join(item.sotw_entry for item in self.resources)

    @cached_property
    def delta_entries(self) -> bytes:
        return b"".join(item.delta_entry for item in self.resources)


class Table:
    """An immutable set of resources, by name.

    The difference between two tables is worked out once for all clients.
    """

    def __init__(self, resources: Mapping[str, Resource]) -> None:
        self.resources = dict(resources)
        self._differences: WeakKeyDictionary[Table, frozenset[str]] = WeakKeyDictionary()
        self._selections: dict[frozenset[str], Selection] = {}

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.resources)

    @cached_property
    def version(self) -> str:
        return content_version(sorted(item.version.encode() for item in self.resources.values()))

    def select(self, names: Set[str]) -> Selection:
        """Returns the resources that `names` names, leaving out those that do not exist."""
        is_all = len(names) >= len(self.resources) and self._names <= names
        found = self._names if is_all else frozenset(self.resources.keys() & names)
        if (selection := self._selections.pop(found, None)) is None:
            selection = Selection(found, self.resources)
        self._selections[selection.names] = selection  # the last in order is the last used
        if len(self._selections) > _MOST_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return selection

    def differences_from(self, older: "Table") -> frozenset[str]:
        """Returns the names that were added, changed or removed."""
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


def table_of(resources: Iterable[Resource]) -> Table:
    return Table({resource.name: resource for resource in resources})


EMPTY = Table({})
