"""The copy of a sidecar's scope, from which its agent answers Envoy when discovery does not.

A copy is a list of layers, and a layer is a set of compressed shards that are named by their
content. An agent lists the shards that it holds in its node's metadata. istiod sends the others on
Envoy's stream and then the manifest, and does so again after each change. Nothing is acknowledged,
because an agent that cannot store a response ends the stream.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence

from google.protobuf.message import DecodeError

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass._proto.scope_copy_pb2 import (
    CopyEntries,
    CopyEntry,
    CopyManifest,
    CopyShard,
    ScopeCopy,
)

TYPE_URL = type_urls.PREFIX + "meshpass.v1.ScopeCopy"
METADATA = "MESHPASS_SCOPE_COPY"
_LONGEST_LIST = 16_384


def index_mark(type_url: str, key: str) -> bytes:
    """Returns the bytes that a shard's index contains if the shard has that key or family."""
    return zlib.crc32(f"{type_url} {key}".encode()).to_bytes(4)


def family_of(type_url: str, key: str) -> str | None:
    """Returns the name that a port's virtual hosts, or its listeners, have in common."""
    if type_url == type_urls.VIRTUAL_HOST:
        return key.partition("/")[0]
    return key.rpartition("_")[2] if type_url == type_urls.LISTENER else None


def pack(digest: str, entries: Sequence[CopyEntry]) -> CopyShard:
    keys = [(entry.type_url, key) for entry in entries for key in entry.keys]
    families = {(url, family) for url, key in keys if (family := family_of(url, key))}
    index = b"".join(index_mark(*item) for item in (*keys, *sorted(families)))
    packed = zlib.compress(CopyEntries(entries=entries).SerializeToString())
    return CopyShard(digest=digest, index=index, entries=packed)


def unpack(packed: bytes) -> list[CopyEntry]:
    try:
        return list(CopyEntries.FromString(zlib.decompress(packed)).entries)
    except (zlib.error, DecodeError):
        raise MeshpassError("a shard of the scope's copy cannot be read") from None


def digests_in(manifest: CopyManifest) -> frozenset[str]:
    return frozenset(digest for layer in manifest.layers for digest in layer.digests)


def listed_in(metadata: Mapping[str, object]) -> str | None:
    """Returns the digests in a node's metadata. Any beyond the limit only cost their sending."""
    return listed[:_LONGEST_LIST] if isinstance(listed := metadata.get(METADATA), str) else None


class HeldCopy:
    """Tracks, with no I/O, which shards a client has."""

    def __init__(self, digests: Iterable[str] | None = None) -> None:
        """The digests are those of a whole copy from an earlier run. An empty scope has none."""
        self._digests = set(digests or ())
        self.is_complete = digests is not None
        self.version = ""  # of the last manifest

    def metadata(self) -> dict[str, str]:
        return {METADATA: ",".join(sorted(self._digests))}

    def take(self, payload: bytes) -> ScopeCopy:
        response = ScopeCopy.FromString(payload)
        self._digests.update(shard.digest for shard in response.shards)
        if response.HasField("manifest"):
            if not (listed := digests_in(response.manifest)) <= self._digests:
                raise MeshpassError("the copy of the scope lists a shard that was never sent")
            self._digests, self.is_complete, self.version = set(listed), True, response.nonce
        return response
