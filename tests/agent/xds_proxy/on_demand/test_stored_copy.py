"""Look-ups in the stored copy of a scope."""

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.type_urls import VIRTUAL_HOST
from meshpass._proto.scope_copy_pb2 import CopyEntry, CopyManifest, ScopeCopy
from meshpass_agent.runtime.store import Store
from meshpass_agent.xds_proxy.offline.database import Database
from meshpass_agent.xds_proxy.on_demand.stored_copy import CopyReader, StoredCopy


class Archive:
    def __init__(self, folder):
        self.database = Database(Store(folder), "xds.sqlite", "web")

    def keep_own(self, item):
        self.database.save([item.change], {})

    def fresh(self):
        return {scope_copy.TYPE_URL: 0}

    async def read(self, reader):
        return reader(self.database)


def host(name, *domains):
    return CopyEntry(type_url=VIRTUAL_HOST, keys=[f"80/{x}" for x in domains], name=name)


def response(**layers):
    shards = [scope_copy.pack(digest, entries) for digest, entries in layers.items()]
    manifest = CopyManifest(layers=[{"digests": [digest]} for digest in layers])
    return ScopeCopy(shards=shards, manifest=manifest).SerializeToString()


def test_a_namespaces_own_layer_replaces_and_hides_what_is_shared(tmp_path):
    archive = Archive(tmp_path / "store")
    shared = [host("a", "a", "a.shop"), host("hidden", "hidden"), host("b", "b")]
    StoredCopy(archive).take(response(own=[host("mine", "a"), host("", "hidden")], common=shared))

    reader = CopyReader(archive.database)

    found = [reader.find(VIRTUAL_HOST, f"80/{x}") for x in ("a", "a.shop", "hidden", "unknown")]
    assert [entry and entry.name for entry in found] == ["mine", "a", None, None]
    assert {entry.name: keys for entry, keys in reader.family(VIRTUAL_HOST, "80")} == {
        "mine": ["80/a"],
        "a": ["80/a.shop"],
        "b": ["80/b"],
    }


async def test_the_copy_of_an_empty_scope_is_whole_after_a_restart(tmp_path):
    archive = Archive(tmp_path / "store")
    StoredCopy(archive).take(response())
    restarted = StoredCopy(archive)
    assert not restarted.held.is_complete

    await restarted.open()

    assert restarted.held.is_complete


def test_a_manifest_with_a_shard_that_never_came_is_refused():
    manifest = CopyManifest(layers=[{"digests": ["missing"]}])

    with pytest.raises(MeshpassError, match="never sent"):
        scope_copy.HeldCopy().take(ScopeCopy(manifest=manifest).SerializeToString())
