"""Keeps the copy of the sidecar's scope in the store, as rows of one type, and looks keys up."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.scope_copy import TYPE_URL, HeldCopy
from meshpass._proto.scope_copy_pb2 import CopyEntry, CopyManifest
from meshpass_agent.runtime import metrics
from meshpass_agent.xds_proxy.offline.archive import Archive
from meshpass_agent.xds_proxy.offline.recording import Change, OwnChange

if TYPE_CHECKING:
    from meshpass_agent.xds_proxy.offline.database import Database

_MANIFEST, _INDEX, _ENTRIES = "manifest", "index/", "entries/"  # the last two precede a digest


class StoredCopy:
    """Writes shards as they come, still compressed. A manifest replaces the copy in one step."""

    def __init__(self, archive: Archive) -> None:
        self.held = HeldCopy()
        self.has_been_whole = False  # on disk, at any time in this run
        self._archive = archive
        self._sizes: dict[str, int] = {}  # by row
        metrics.SCOPE_COPY.read_from(self._size)

    async def open(self) -> None:
        if TYPE_URL in self._archive.fresh():
            self._sizes = await self._archive.read(lambda database: database.sizes(TYPE_URL))
            if _MANIFEST in self._sizes:
                digests = scope_copy.digests_in(await self._archive.read(_manifest_in))
                if self._sizes.keys() >= _rows_of(digests):
                    self.held, self.has_been_whole = HeldCopy(digests), True

    def take(self, payload: bytes) -> bool:
        """Returns whether the copy is now as discovery has it."""
        response, only = self.held.take(payload), None
        bodies = {_INDEX + shard.digest: shard.index for shard in response.shards}
        bodies |= {_ENTRIES + shard.digest: shard.entries for shard in response.shards}
        if is_whole := response.HasField("manifest"):
            bodies[_MANIFEST] = response.manifest.SerializeToString()
            only = _rows_of(scope_copy.digests_in(response.manifest))
            self._sizes = {name: size for name, size in self._sizes.items() if name in only}
        self._sizes |= {name: len(body) for name, body in bodies.items()}
        if bodies:
            then = self._note_whole if is_whole else None
            self._archive.keep_own(OwnChange(Change(TYPE_URL, bodies, (), only), then))
        return is_whole

    def forget(self) -> None:
        self.held, self._sizes = HeldCopy(), {}

    def delete(self) -> None:
        """Deletes a copy that discovery no longer keeps current."""
        if self._sizes:
            self._archive.keep_own(OwnChange(Change(TYPE_URL, {}, (), frozenset())))
        self.forget()

    def _note_whole(self) -> None:
        self.has_been_whole |= self.held.is_complete

    def _size(self) -> int:
        return sum(self._sizes.values()) if self.has_been_whole else 0


class CopyReader:
    """Finds entries by their shards' indexes, and keeps only the last few shards in memory."""

    def __init__(self, database: "Database") -> None:
        self._database = database
        layers = _manifest_in(database).layers
        self._layer_of = {
            digest: number
            for number, layer in reversed(list(enumerate(layers)))
            for digest in layer.digests
        }
        self._entries_of = lru_cache(2)(self._read)

    def find(self, type_url: str, key: str) -> CopyEntry | None:
        found = next((x for x in self._near(type_url, key) if key in x.keys), None)
        return found if found is not None and found.name else None

    def family(self, type_url: str, family: str) -> Iterator[tuple[CopyEntry, list[str]]]:
        """Yields each entry of the family, with those of its keys that no earlier layer has."""
        taken: set[str] = set()
        for entry in self._near(type_url, family):
            own = (key for key in entry.keys if scope_copy.family_of(type_url, key) == family)
            taken.update(keys := [key for key in own if key not in taken])
            if keys and entry.name:
                yield entry, keys

    def _near(self, type_url: str, key: str) -> Iterator[CopyEntry]:
        """Yields the entries of that type in each shard that may have the key, layer by layer."""
        found = self._database.search(TYPE_URL, _INDEX, scope_copy.index_mark(type_url, key))
        for digest in sorted(self._layer_of.keys() & found, key=self._layer_of.__getitem__):
            yield from (item for item in self._entries_of(digest) if item.type_url == type_url)

    def _read(self, digest: str) -> list[CopyEntry]:
        return scope_copy.unpack(self._database.get(TYPE_URL, _ENTRIES + digest) or b"")


def _manifest_in(database: "Database") -> CopyManifest:
    if (found := database.get(TYPE_URL, _MANIFEST)) is None:
        raise MeshpassError("it has no copy of the scope")
    return CopyManifest.FromString(found)


def _rows_of(digests: frozenset[str]) -> set[str]:
    return {_MANIFEST, *(prefix + digest for digest in digests for prefix in (_INDEX, _ENTRIES))}
