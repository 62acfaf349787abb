"""What the API server holds of an object besides its configuration, for those who write to it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import msgspec

from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.sources.parsing import ParseResult


class StoredObject(NamedTuple):
    """One version of an object whose status istiod may write."""

    uid: str
    generation: int
    version: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    spec_hash: int  # a generation can be used twice, after etcd has been restored
    status: Json
    is_terminating: bool
    parsed: ParseResult
    invalid_spec: Json | None  # kept only if there is no model, to show whose object it is

    @classmethod
    def of(cls, item: Json, parse: Callable[[Json], ParseResult], last: Self | None) -> Self:
        """It parses nothing if only the status has changed since `last`."""
        metadata, spec = item["metadata"], item.get("spec")
        labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
        inputs = metadata["uid"], labels, annotations, hash(msgspec.json.encode(spec))
        if last and inputs == (last.uid, last.labels, last.annotations, last.spec_hash):
            parsed = last.parsed
        else:
            parsed = parse(item)
        return cls(
            metadata["uid"],
            metadata.get("generation", 0),
            metadata["resourceVersion"],
            labels,
            annotations,
            inputs[-1],
            item.get("status") or {},
            "deletionTimestamp" in metadata,
            parsed,
            spec if parsed.error and isinstance(spec, dict) else None,
        )


class StoredObjects:
    """The newest version of each such object. A new status changes this, and no configuration."""

    def __init__(self) -> None:
        self.items: dict[Key, StoredObject] = {}
        self.version = 0  # grows with each change to more than a status
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._listeners: list[Callable[[Key], None]] = []

    def on_change(self, listener: Callable[[Key], None]) -> None:
        self._listeners.append(listener)

    def path_of(self, key: Key) -> str:
        return self._kinds[key.group, key.kind].path(key.namespace, key.name)

    def put(self, key: Key, kind: Kind, item: StoredObject | None) -> None:
        self._kinds[key.group, key.kind] = kind
        last = self.items.get(key)
        if not (item and last and item._replace(version=last.version, status=last.status) == last):
            self.version += 1
        if item:
            self.items[key] = item
        else:
            self.items.pop(key, None)
        for listener in self._listeners:
            listener(key)
