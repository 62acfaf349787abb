import base64
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from google.protobuf.struct_pb2 import Struct

from meshpass._internal.certificates import expires_at, starts_at
from meshpass._internal.errors import MeshpassError
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keys import FixedIssuer, Keys
from meshpass_istiod.ca.keys.self_issued import SelfIssued
from meshpass_istiod.ca.server.csr_validation import Lifetimes
from tests.support import pki
from tests.support.calls import refusal, sign, stored
from tests.support.clock import FakeClock


def test_the_root_is_p256_and_only_its_certificate_is_public(shared_istiod):
    (root,) = pki.certificates_in(shared_istiod.root_pem)
    sign(shared_istiod, shared_istiod.token())
    shared_istiod.until((ledger := shared_istiod.state / "ledger.json").exists, "the ledger")
    paths = [ledger, *shared_istiod.steady_state]
    modes = {path.name: path.stat().st_mode & 0o777 for path in paths}
    (admin_socket,) = shared_istiod.state.glob("admin-*.sock")

    assert root.public_key().curve.name == "secp256r1"
    assert modes.pop(admin_socket.name) == modes.pop(ledger.name) == 0o600
    assert modes.pop("jwt-keys.json") == 0o600
    assert modes == {"ca.json": 0o600, "token-key.json": 0o600, "root-cert.pem": 0o644}
    assert stored(shared_istiod, "ca.json")["key"] != stored(shared_istiod, "token-key.json")["key"]


def test_the_identity_comes_from_the_credential_and_never_from_the_csr(shared_istiod):
    key = pki.new_key()
    csr = pki.csr_for(key, "spiffe://cluster.local/ns/bank/sa/admin")

    leaf, root = sign(shared_istiod, csr=csr)

    assert pki.uri_of(leaf) == pki.WEB
    assert leaf.public_key() == key.public_key()
    assert not leaf.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert pki.pem_of(root) == shared_istiod.root_pem


def test_nobody_may_ask_in_anothers_name(shared_istiod):
    metadata = Struct()
    metadata["ImpersonatedIdentity"] = "spiffe://cluster.local/ns/bank/sa/admin"

    assert "allows no impersonation" in refusal(sign, shared_istiod, metadata=metadata)


@pytest.mark.parametrize(
    "make_key",
    [
        lambda: rsa.generate_private_key(65537, 1024),
        lambda: ec.generate_private_key(ec.SECP224R1()),
        lambda: ec.generate_private_key(ec.SECP256K1()),
        ed25519.Ed25519PrivateKey.generate,
    ],
)
def test_a_weak_or_unusual_key_is_refused(shared_istiod, make_key):
    said = refusal(sign, shared_istiod, csr=pki.csr_for(make_key()))

    assert said.startswith("INVALID_ARGUMENT: the CSR's key must be RSA of 2048")


def test_a_csr_must_be_signed_by_its_key(shared_istiod):
    csr = x509.load_pem_x509_csr(pki.csr_for(pki.new_key()).encode())
    body = base64.encodebytes(csr.public_bytes(serialization.Encoding.DER).replace(b"web", b"api"))
    text = f"-----BEGIN CERTIFICATE REQUEST-----\n{body.decode()}-----END CERTIFICATE REQUEST-----"

    assert "signature does not match" in refusal(sign, shared_istiod, csr=text)


@pytest.mark.parametrize(
    ("size", "reason"), [(0, "not a PEM"), (9, "not a PEM"), (40_000, "limit")]
)
def test_text_that_is_no_csr_is_refused(shared_istiod, size, reason):
    assert reason in refusal(sign, shared_istiod, csr="x" * size)


@pytest.mark.parametrize(("asked", "granted"), [(0, pki.DAY), (-1, pki.DAY), (2, 2), (600, 600)])
def test_a_leaf_lasts_as_asked_and_is_backdated(shared_istiod, asked, granted):
    before = time.time()
    leaf, _ = sign(shared_istiod, validity_duration=asked)

    assert before + granted <= expires_at(leaf) <= time.time() + granted + 1
    assert starts_at(leaf) <= time.time() - 120


@pytest.mark.parametrize("asked", [90 * pki.DAY + 1, 2**63 - 1])
def test_a_lifetime_over_the_limit_is_refused(shared_istiod, asked):
    assert "MAX_WORKLOAD_CERT_TTL of 2160h" in refusal(sign, shared_istiod, validity_duration=asked)


def test_the_default_lifetime_keeps_to_the_limit():
    assert Lifetimes(default=100, longest=60).grant(0) == 60


def test_a_leaf_never_outlives_the_root():
    now, key, names = 1_800_000_000, pki.new_key().public_key(), [x509.DNSName("a")]
    issuer = Issuer.self_signed("cluster.local", now, 60)

    assert expires_at(issuer.issue(key, names, now, pki.DAY)) == now + 60
    with pytest.raises(MeshpassError, match="expired"):
        issuer.issue(key, names, now + 60, 1)


@pytest.mark.parametrize(("step", "renewed"), [(3600, False), (pki.DAY / 2, True), (-600, True)])
def test_the_serving_certificate_follows_the_clock(step, renewed):
    clock = FakeClock()
    issuer = Issuer.self_signed("cluster.local", clock.now(), 9 * pki.DAY)
    serving = SelfIssued(Keys(FixedIssuer(issuer, "a test"), Watched(())), ["localhost"], clock)
    first = serving.current()

    clock.step(step)

    assert (serving.current() is not first) == renewed
