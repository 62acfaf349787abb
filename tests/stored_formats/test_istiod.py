"""istiod opens all that the release's istiod, command and chart stored."""

import gzip
import json
import shutil
from base64 import b64decode
from dataclasses import asdict

import msgspec
import pytest

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.admin.status import queries
from meshpass_istiod.admin.status.facts import ReplicaAnswer
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.tokens import AUDIENCE, TokenKey
from meshpass_istiod.ca import ledger
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.root_secret_format import keyring_in
from meshpass_istiod.ca.keys.stored_root import StoredRoot
from meshpass_istiod.ca.revocation import revocation_list
from meshpass_istiod.ca.rotation import orders
from meshpass_istiod.inject import options
from meshpass_istiod.replicas import status_store
from meshpass_istiod.storage.documents import ClusterDocument, FileDocument, read_document
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.stored_formats import released
from tests.stored_formats.released import GUEST, NODE_ID, RECORDED_AT, WEB, is_same_key, text_of


class ReleasedApi:
    """Serves the release's objects by their names, and takes no change."""

    async def get_if_present(self, path):
        return released.fields(f"{path.rpartition('/')[2]}.json")

    async def update(self, path, change):
        assert change(await self.get_if_present(path)) is None


def in_cluster(place, _=None):
    return ClusterDocument(ReleasedApi(), "istio-system", place)


def in_state_directory(place, folder):
    return FileDocument(StateDirectory(released.copied(place.key, folder)), place.key)


def verify_holds(opened, stored):
    """`opened` may have fields that the release lacked."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            verify_holds(opened[name], value)
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            verify_holds(*pair)
    else:
        assert opened == stored


def verify_issuer(issuer, stored):
    for name in ("path", "roots", "bridge"):
        assert text_of(getattr(issuer, name)) == stored[name]
    assert is_same_key(issuer.key, stored["key"])
    assert issuer.is_supplied == stored["is_supplied"]


def verify_lone_root(keyring, certificate, key):
    stored = {"path": certificate, "roots": certificate, "bridge": "", "is_supplied": False}
    verify_issuer(keyring.signer, stored | {"key": key})
    assert keyring == Keyring(keyring.signer)


def verify_rotated(keyring, stored):
    assert stored["version"] == 2
    verify_issuer(keyring.signer, stored["signer"])
    verify_holds(asdict(keyring.rotation), stored["rotation"])
    verify_holds(keyring.orders, stored["orders"])
    assert keyring.generation == stored["generation"]
    assert len(keyring.retired) == 1
    assert text_of(keyring.retired) == stored["retired"]
    assert (keyring.withdrawn, keyring.token_epoch, keyring.compromised_at) == ((), 0, 0)


def keyring_of_file(name, folder):
    shutil.copy(released.FOLDER / name, folder / "ca.json")
    source = StoredRoot(StateDirectory(folder), lambda: pytest.fail("it made a new root"))
    assert (folder / "ca.json").read_bytes() == released.content(name)
    return source.keyring.value


def keyring_of_secret(name):
    secret = released.fields(name)
    files = {key: b64decode(value).decode() for key, value in secret["data"].items()}
    return keyring_in(secret, name, RECORDED_AT), files


def test_ca_json_with_a_lone_root(tmp_path):
    stored = released.fields("ca-v1.json")

    assert stored["version"] == 1
    verify_lone_root(keyring_of_file("ca-v1.json", tmp_path), stored["certificate"], stored["key"])


def test_ca_json_in_the_middle_of_a_second_rotation(tmp_path):
    keyring, stored = keyring_of_file("ca-v2.json", tmp_path), released.fields("ca-v2.json")

    verify_rotated(keyring, stored)
    verify_issuer(keyring.other, stored["other"])
    assert keyring.step is Step.SPREADING
    assert text_of(keyring.retired) == released.fields("ca-v1.json")["certificate"]
    published = (tmp_path / "root-cert.pem").read_text()
    assert published == stored["signer"]["roots"] + stored["other"]["roots"]


def test_the_secret_with_a_lone_root():
    keyring, files = keyring_of_secret("istio-ca-secret-v1.json")

    verify_lone_root(keyring, files["ca-cert.pem"], files["ca-key.pem"])


def test_the_secret_after_a_rotation():
    keyring, files = keyring_of_secret("istio-ca-secret-v2.json")

    verify_rotated(keyring, json.loads(files["meshpass-keyring.json"]))
    assert (keyring.step, keyring.other) == (Step.DONE, None)
    assert (
        text_of(keyring.retired) == keyring_of_secret("istio-ca-secret-v1.json")[1]["ca-cert.pem"]
    )


def test_the_token_key_verifies_the_releases_token(tmp_path):
    key = TokenKey.load_or_create(StateDirectory(released.copied("token-key.json", tmp_path)))
    token = SignedToken.parse(released.content("token").decode().strip())

    assert key.epoch_of(token) == key.epoch == 0
    assert token.verify_claims([AUDIENCE], "cluster.local", RECORDED_AT) == SpiffeId.parse(WEB)
    assert (tmp_path / "token-key.json").read_bytes() == released.content("token-key.json")


async def test_a_waiting_order_is_carried_out():
    content = await read_document(in_cluster(orders.PLACE))
    order, stored = orders.Order.parse(content, "the order"), json.loads(content)
    before, _ = keyring_of_secret("istio-ca-secret-v2.json")

    after = order.carried_out(before, lambda: pytest.fail("it made a new root"), RECORDED_AT)

    verify_holds(msgspec.to_builtins(order), stored)
    verify_issuer(
        after.other, stored["issuer"] | {"is_supplied": True, "bridge": text_of(after.other.bridge)}
    )
    assert after.orders == (*before.orders, (stored["id"], ""))
    assert (after.step, after.rotation.is_forced) == (Step.ANNOUNCING, True)
    assert not after.rotation.is_compromised


@pytest.mark.parametrize("document_at", [in_state_directory, in_cluster])
async def test_the_ledger(document_at, tmp_path):
    document = document_at(ledger.PLACE, tmp_path)
    stored = json.loads(await read_document(document))
    opened = ledger.Ledger(document, lambda _, leaf: leaf.expiry > RECORDED_AT)

    await opened.sync()

    workload = ledger.WorkloadInstance(WEB, "", NODE_ID)
    ((_, (*times, anchor, roots, speaks_in)),) = stored["leaves"]
    # The release does not say how a workload renews, so it may depend on a token.
    leaf = ledger.Leaf(*times, anchor, frozenset(roots), speaks_in, ledger.TokenUse(epoch=0))
    assert opened.known.leaves == {workload: leaf}
    assert opened.known.has_answered(workload, stored["generation"])
    assert opened.known.revocations == ledger.RevocationCount()


@pytest.mark.parametrize("document_at", [in_state_directory, in_cluster])
async def test_the_revocations(document_at, tmp_path):
    content = await read_document(document_at(revocation_list.PLACE, tmp_path))

    opened = revocation_list.RevocationList.parse(content, "the list")

    assert opened.revoked == {GUEST: json.loads(content)["revoked"][GUEST]}
    assert (opened.accounts, opened.restricted) == ({("shop", "guest")}, {})


async def test_the_cas_status():
    (stored,) = released.fields(f"{status_store.NAME}.json")["data"].values()

    (report,) = await status_store.ReplicaStatusStore(ReleasedApi(), "istio-system", None).reports()

    verify_holds(msgspec.to_builtins(report), json.loads(stored))
    assert (report.is_ready, list(report.revoked)) == (True, [GUEST])
    assert (report.progress.token_epoch, report.join) == (None, None)


async def test_a_question_and_its_answer():
    content = await read_document(in_cluster(queries.QUERIES))
    ((name, question),) = queries._decode(content, "the questions").items()
    ((key, packed),) = released.fields(f"{queries.ANSWERS}.json")["binaryData"].items()
    stored = json.loads(gzip.decompress(b64decode(packed)))

    answered = await read_document(in_cluster(queries._place(name, stored["server"])))
    answer = ReplicaAnswer.parse(answered, key)

    assert msgspec.to_builtins({name: question}) == json.loads(content)["asked"]
    assert (question.proxy, question.graph_of) == ("web", None)
    verify_holds(msgspec.to_builtins(answer), stored)
    assert [proxy.identity for proxy in answer.proxies if proxy.detail] == [WEB]


def test_the_injectors_settings():
    text = released.fields(f"{options.CONFIG_MAP}.json")["data"]["config"]

    assert options.parse_options(text, "the settings") == options.InjectorOptions(
        version=1,
        image="registry.example.com/meshpass/sidecar:0.1.0",
        image_pull_policy="IfNotPresent",
        env={"A": "b"},
        exclude_outbound_ports="5432",
        log_level="info",
    )
