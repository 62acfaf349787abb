"""Cuts one layer of a scope into the compressed shards that agents store."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple
from weakref import WeakValueDictionary

from meshpass._internal.pacing import Steps
from meshpass._internal.xds import scope_copy, type_urls
from meshpass._internal.xds.resource import content_version
from meshpass._proto.scope_copy_pb2 import CopyEntry, ScopeCopy
from meshpass_istiod.translate.layers import Entry

# Smaller shards compress worse, and larger ones make each change and each look-up cost more.
_ENTRIES_PER_SHARD = 256
_MOST_SHARDS = 64  # of each kind, because an agent lists them all when it connects
_MOST_RECENT = 64  # entries, which are all sent again at each change

_Key = tuple[str, tuple[str, ...]]  # an entry's type and names


class Shard:
    """It is encoded as a response of its own, and serialised messages merge when joined."""

    __slots__ = ("__weakref__", "digest", "encoded")

    def __init__(self, digest: str, entries: Iterable[Entry]) -> None:
        packed = scope_copy.pack(digest, [_message_of(entry) for entry in entries])
        self.digest = digest
        self.encoded = ScopeCopy(shards=[packed]).SerializeToString()


_SHARDS: WeakValueDictionary[str, Shard] = WeakValueDictionary()


class ShardedLayer(NamedTuple):
    """A layer's shards as last cut, and in front of them the few entries that are new or changed.

    A new service or a moved endpoint then costs each agent little more than those entries.
    """

    recent: tuple[Shard, ...] = ()
    base: tuple[Shard, ...] = ()
    versions: Mapping[_Key, str] = MappingProxyType({})  # of the entries in `base`


def sharding(entries: Iterable[Entry | None], last: ShardedLayer) -> Steps[ShardedLayer]:
    """After a deletion the layer is cut anew, so that nothing of it stays on agents' disks."""
    found: list[Entry] = []
    versions: dict[_Key, str] = {}
    changed: list[Entry] = []
    for entry in entries:
        if entry:
            found.append(entry)
            versions[key := (entry.type_url, entry.names)] = version = entry.version
            if last.versions.get(key) != version:
                changed.append(entry)
        yield
    is_small = len(changed) <= min(_MOST_RECENT, len(found) // 4)
    if is_small and last.versions.keys() <= versions.keys() and all(x.resource for x in changed):
        return last._replace(recent=(yield from _cutting(changed)))
    return ShardedLayer((), (yield from _cutting(found)), versions)


def _cutting(entries: list[Entry]) -> Steps[tuple[Shard, ...]]:
    """Compresses only the shards that no layer has yet.

    Endpoints have shards of their own, because they change far more often than the rest.
    """
    endpoints = [entry for entry in entries if entry.type_url == type_urls.ENDPOINTS]
    others = [entry for entry in entries if entry.type_url != type_urls.ENDPOINTS]
    shards = []
    for kind in (others, endpoints):
        for bucket in (yield from _bucketing(kind)):
            bucket.sort(key=lambda entry: (entry.type_url, entry.names))
            digest = content_version(map(_identity_of, bucket))
            if (shard := _SHARDS.get(digest)) is None:
                shard = _SHARDS[digest] = Shard(digest, bucket)
            shards.append(shard)
            yield
    return tuple(shards)


def _bucketing(entries: list[Entry]) -> Steps[list[list[Entry]]]:
    """The count is a power of two, so that a growing mesh seldom moves its entries."""
    count = min(1 << (len(entries) // _ENTRIES_PER_SHARD).bit_length(), _MOST_SHARDS)
    buckets: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        buckets[zlib.crc32(entry.group.encode()) % count].append(entry)
        yield
    return [buckets[number] for number in sorted(buckets)]


def _identity_of(entry: Entry) -> bytes:
    return "\0".join((entry.type_url, *entry.names, entry.version, "\n")).encode()


def _message_of(entry: Entry) -> CopyEntry:
    message = CopyEntry(type_url=entry.type_url, keys=entry.names)
    if entry.resource:
        message.name, message.body = entry.resource.name, entry.resource.body.value
    return message
