"""A damaged store is read right, ignored or refused. It never ends the program."""

import gzip
import json
import math
from base64 import b64encode
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_agent.identity import kept
from meshpass_agent.runtime.store import Store
from meshpass_agent.xds_proxy.offline.database import Database
from meshpass_agent.xds_proxy.offline.recording import Change
from meshpass_istiod.ca import ledger
from meshpass_istiod.ca.keys.keyring_format import decode_keyring, encode_keyring
from meshpass_istiod.ca.revocation.revocation_list import RevocationList
from meshpass_istiod.ca.rotation.orders import Order
from meshpass_istiod.storage.documents import ClusterDocument
from tests.bad_input.mutations import damaged, examples, mutated
from tests.support import pki

AUTHORITY = pki.Authority()
ROOT = pki.pem_of(AUTHORITY.root).decode()
LEAF = {name: text.decode() for name, text in AUTHORITY.leaf().files.items()}
ISSUER = {"path": ROOT, "key": pki.key_pem(AUTHORITY.key).decode(), "roots": ROOT}
ROOTS = {"version": 1, "generation": 1, "configured": ROOT, "from_ca": ROOT}
ROOTS |= {"bundle": "", "mesh": "", "retired": ""}
CREDENTIAL = {"version": 1, "received": 1.5, "roots": ROOT}
CREDENTIAL |= {"key": LEAF["key.pem"], "chain": LEAF["cert-chain.pem"]}
KEYRING = {"version": 2, "signer": ISSUER, "other": None, "rotation": {"id": 1, "since": 1.5}}
KEYRING |= {"generation": 2, "retired": ROOT, "withdrawn": "", "orders": [["a", ""]]}
ORDER = {"version": 1, "id": "b", "generation": 2, "force": True, "issuer": ISSUER}
INSTANCE = [pki.WEB, "web-0", ""]
LEDGER = {"version": 1, "generation": 1, "answered": [list(INSTANCE)]}
LEDGER |= {"leaves": [[INSTANCE, [1, 1, 2, "a", ["a"], 1]]]}
BODIES = {"a": b"first" * 200, "b": b"second"}
TOO_DEEP = b'{"version": 1, "a": ' + b"[" * 100_000


def encoded(*documents):
    whole = [json.dumps(item).encode() for item in documents]
    return mutated(*documents).map(lambda item: json.dumps(item).encode()) | damaged(*whole)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    made = Store(tmp_path_factory.mktemp("agent") / "store")
    made.open()
    return made


@pytest.fixture(scope="module")
def offline(store):
    database = Database(store, "xds.sqlite", "key")
    database.save([Change("type", BODIES, (), None)], {"type": 1.0})
    return database, database.path.read_bytes()


def test_the_seeds_are_whole(store):
    (store.folder / "roots.json").write_text(json.dumps(ROOTS))
    (store.folder / "credential.json").write_text(json.dumps(CREDENTIAL))
    assert kept.KeptRoots(store, ()).load().from_ca == kept.load_credential(store).credential.roots
    assert decode_keyring(json.dumps(KEYRING).encode(), "it").generation == 2
    assert ledger._decode(json.dumps(LEDGER).encode(), "it").leaves


@examples(40)
@given(encoded(ROOTS), encoded(CREDENTIAL))
@example(
    json.dumps(ROOTS | {"generation": math.inf}).encode(),
    json.dumps(CREDENTIAL | {"received": 10**400}).encode(),
)
@example(TOO_DEEP, json.dumps(CREDENTIAL | {"received": math.nan}).encode())
def test_the_agents_stored_files_are_read_or_ignored(store, roots, credential):
    (store.folder / "roots.json").write_bytes(roots)
    (store.folder / "credential.json").write_bytes(credential)
    assert set(kept.KeptRoots(store, ()).load().mesh) <= {AUTHORITY.root}
    assert (issued := kept.load_credential(store)) is None or math.isfinite(issued.received)


@examples(60)
@given(data=st.data())
def test_the_offline_store_gives_what_was_saved_or_is_refused(offline, data):
    database, content = offline
    database.path.write_bytes(data.draw(damaged(content)))
    try:
        confirmed = database.verify()
    except MeshpassError:
        return
    assert all(isinstance(type_url, str) for type_url in confirmed)
    assert database.load("type") == BODIES


@examples(40)
@given(encoded(KEYRING), encoded(ORDER))
@example(TOO_DEEP, TOO_DEEP)
def test_a_keyring_and_an_order_are_used_or_refused(keyring, order):
    with suppress(MeshpassError):
        read = decode_keyring(keyring, "root.json")
        assert decode_keyring(encode_keyring(read), "again") == read
    whole = decode_keyring(json.dumps(KEYRING).encode(), "root.json")
    with suppress(MeshpassError):
        read = Order.parse(order, "order.json")
        assert read.id in dict(read.carried_out(whole, lambda: whole.signer, 2).orders)


@examples(40)
@given(encoded(LEDGER), encoded({"version": 1, "revoked": {pki.WEB: "2026-01-01T00:00:00Z"}}))
@example(json.dumps(LEDGER).replace("/sa/", "").encode(), TOO_DEEP)
def test_the_ledger_and_the_revocations_hold_only_identities(entries, revoked):
    with suppress(MeshpassError):
        assert all(SpiffeId.parse(item.identity) for item in ledger._decode(entries, "it").leaves)
    with suppress(MeshpassError):
        assert all(map(SpiffeId.parse, RevocationList.parse(revoked, "it").revoked))


def test_a_gzipped_document_may_unpack_to_what_a_file_may_hold():
    def unpacked(size):
        packed = b64encode(gzip.compress(bytes(size), 1)).decode()
        document = ClusterDocument(None, "istio-system", ledger.PLACE)
        return document.content_of({"binaryData": {ledger.PLACE.key: packed}})

    assert len(unpacked(32 * 2**20)) == 32 * 2**20
    with pytest.raises(MeshpassError, match="meshpass-ca-ledger is larger than the limit"):
        unpacked(32 * 2**20 + 1)
