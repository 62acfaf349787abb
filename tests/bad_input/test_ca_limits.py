"""What the CA takes and remembers is bounded at the manual's figures."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.authn.caller import AuthenticationError
from meshpass_istiod.authn.signed_token import SignedToken, TokenClaims
from meshpass_istiod.authn.uid_cache import UidCache
from meshpass_istiod.ca.ledger import MANY, Leaf, Ledger, WorkloadInstance
from meshpass_istiod.ca.revocation import revocation_list
from meshpass_istiod.ca.server import csr_validation
from meshpass_istiod.ca.server.csr_signing import MAX_WAITING
from meshpass_istiod.ca.server.refusals import RefusalError
from meshpass_istiod.ca.server.signing_scheduler import SigningScheduler
from meshpass_istiod.config.request_authentication.jwks import usable_jwks
from meshpass_istiod.storage.documents import FileDocument
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.support import calls, pki
from tests.support.clock import FakeClock, settle


def rsa_key(bits, exponent=65537):
    """With no private half, which would take seconds to find."""
    return rsa.RSAPublicNumbers(exponent, 2 ** (bits - 1) + 1).public_key()


@pytest.mark.parametrize(("within", "past"), [(2048, 2047), (8192, 8193), (8192, 16_384)])
def test_of_an_rsa_keys_size(within, past):
    def is_usable(bits):
        keys = [RSAAlgorithm.to_jwk(rsa_key(bits), as_dict=True)]
        return bool(usable_jwks({"keys": keys}, takes_secrets=False))

    assert (is_usable(within), is_usable(past)) == (True, False)
    assert csr_validation._strong(rsa_key(within))
    with pytest.raises(RefusalError, match="2048 to 8192 bits"):
        csr_validation._strong(rsa_key(past))


def test_of_an_rsa_exponent():
    assert all(csr_validation._strong(rsa_key(2048, exponent)) for exponent in (3, 2**31 - 1))
    with pytest.raises(RefusalError, match="exponent"):
        csr_validation._strong(rsa_key(2048, 2**31 + 1))


def test_of_a_lifetime(istiod):
    assert calls.sign(istiod, validity_duration=90 * 86_400)
    assert "2160h" in calls.refusal(calls.sign, istiod, validity_duration=90 * 86_400 + 1)


async def test_of_waiting_requests():
    scheduler = SigningScheduler(MAX_WAITING, clock := FakeClock())
    owners = ["flood"] * 4096 + ["quiet"]
    asked = [asyncio.create_task(scheduler.submit(owner, lambda: "signed")) for owner in owners]
    await settle()
    with pytest.raises(RefusalError, match="queue is full"):
        asked.pop(4095).result()

    running = asyncio.create_task(scheduler.run())
    await clock.advance(10)
    running.cancel()
    assert [task.result() for task in asked] == ["signed"] * 4096


def test_of_a_tokens_start():
    def verify(start):
        claims = TokenClaims(sub="system:serviceaccount:a:b", aud="a", exp=9999, nbf=start)
        return SignedToken("", SimpleNamespace(kid="", alg=""), claims, b"").verify_claims(
            ["a"], "cluster.local", 0
        )

    assert verify(60)
    with pytest.raises(AuthenticationError, match="not valid yet"):
        verify(61)


async def test_of_revocations(tmp_path):
    def identity(number):
        return SpiffeId("cluster.local", "shop", f"a{number}")

    async def set_revoked(number, revoked):
        await revocation_list.set_revoked(document, identity(number), revoked, earlier, 0)
        return len(json.loads(document.read_now())["revoked"])

    document = FileDocument(StateDirectory(tmp_path), "revocations.json")
    earlier = {str(identity(number)): "2026-01-01T00:00:00Z" for number in range(1, 1000)}

    assert await set_revoked(1000, True) == 1000
    with pytest.raises(MeshpassError, match="1,000 identities are revoked"):
        await set_revoked(1001, True)
    assert await set_revoked(1000, True) == 1000
    assert await set_revoked(1, False) == 999


def test_of_the_ledgers_workloads():
    ledger, leaf = Ledger(None, lambda *_: True), Leaf(1, 1, 9, "root", frozenset({"root"}))
    for number in range(30_100):
        ledger.note_leaf(WorkloadInstance(pki.WEB, f"web-{number}", ""), leaf)

    assert list(ledger.known.leaves)[29_999:] == [(pki.WEB, "web-29999", ""), (pki.WEB, "", MANY)]


def test_of_remembered_deletions():
    watchers = []
    pods = {number: SimpleNamespace(uid=f"uid-{number}") for number in range(10_001)}
    uids = UidCache(SimpleNamespace(items=pods, on_change=watchers.append))
    for name in list(pods):
        del pods[name]
        watchers[0](name)

    assert (uids.exists(0, "uid-0", 0), uids.exists(1, "uid-1", 0)) == (None, False)
