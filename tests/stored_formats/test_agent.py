"""The agent opens all that the release's agent stored."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

from meshpass._internal import pem
from meshpass._internal.settings import Layer
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, ROUTES
from meshpass_agent.identity.kept import KeptRoots, load_credential
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.settings.connection import ConnectionSettings
from meshpass_agent.settings.identity import IdentitySettings
from meshpass_agent.settings.proxy import ProxySettings
from meshpass_agent.xds_proxy.offline.archive import Archive
from tests.stored_formats import released
from tests.stored_formats.released import NODE_ID, RECORDED_AT, is_same_key, text_of


def store_with(name, folder):
    return Store(released.copied(name, folder / "store"))


def test_the_roots_that_it_learned_in_a_rotation(tmp_path):
    stored, first_root = released.fields("roots.json"), released.fields("ca-v1.json")["certificate"]
    configured = pem.parse_certificates(first_root.encode(), "the root file")

    learned = KeptRoots(store_with("roots.json", tmp_path), configured).load()

    for name in ("from_ca", "bundle", "mesh", "retired"):
        assert text_of(getattr(learned, name)) == stored[name]
    assert learned.retired == configured
    assert text_of(learned.mesh) == released.fields("ca-v2.json")["signer"]["roots"]
    assert (learned.generation, learned.revoked) == (stored["generation"], None)


def test_its_credential(tmp_path):
    stored = released.fields("credential.json")

    kept = load_credential(store_with("credential.json", tmp_path))

    pair, roots, *_ = kept.credential
    assert (text_of(pair.chain), text_of(roots)) == (stored["chain"], stored["roots"])
    assert is_same_key(pair.key, stored["key"])
    assert kept.received == stored["received"]


async def test_envoys_configuration(tmp_path):
    store = store_with("xds.sqlite", tmp_path)
    with closing(sqlite3.connect(store.folder / "xds.sqlite")) as db:
        confirmed = dict(db.execute("SELECT * FROM types"))
        bodies = {
            row[:2]: row[2] for row in db.execute("SELECT type_url, name, body FROM resources")
        }
    identity = IdentitySettings(
        Layer("the test", {"POD_NAMESPACE": "shop", "SERVICE_ACCOUNT": "web"})
    )
    config = SimpleNamespace(
        proxy=ProxySettings(), connection=ConnectionSettings(), identity=identity
    )
    node = SimpleNamespace(id=NODE_ID, metadata={"LABELS": {"app": "web"}})
    clock = SimpleNamespace(now=lambda: RECORDED_AT)
    archive = Archive(SimpleNamespace(config=config, node=node), store, clock, HeapTrimmer())

    await archive.open()

    assert archive.fresh() == confirmed
    cluster = "outbound|20080||api.shop.mesh"
    names = {CLUSTER: cluster, ENDPOINTS: cluster, LISTENER: "127.0.0.1_20080", ROUTES: "20080"}
    assert set(bodies) == set(names.items())
    for type_url, name in names.items():
        assert await archive.load(type_url) == {name: bodies[type_url, name]}
