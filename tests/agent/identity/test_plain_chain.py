"""The quick verifier accepts no chain that OpenSSL would refuse."""

import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID

from meshpass._internal.chain import verified_path
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass_agent.pki.plain_chain import plain_path
from tests.support import pki

ROOT = pki.Authority()
ISSUER = pki.Authority(ROOT)
LEAF = ISSUER.leaf()
CLIENTS_ONLY = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
ELSEWHERE = x509.DirectoryName(x509.Name.from_rfc4514_string("O=elsewhere"))


def changed(certificate, signer, value):
    """Signs the certificate again, with this extension."""
    builder = x509.CertificateBuilder(
        certificate.issuer,
        certificate.subject,
        certificate.public_key(),
        certificate.serial_number,
        certificate.not_valid_before_utc,
        certificate.not_valid_after_utc,
        [item for item in certificate.extensions if item.oid != value.oid],
    )
    return builder.add_extension(value, False).sign(signer.key, hashes.SHA256())


def with_leaf(value):
    return (changed(LEAF.certificate, ISSUER, value), ISSUER.certificate), (ROOT.root,)


def with_root(value):
    return tuple(LEAF.chain), (changed(ROOT.root, ROOT, value),)


def under_a_twin():
    """The twin has the issuer's name and key, and nobody trusts its signer."""
    twin = pki.Authority(pki.Authority(), key=ISSUER.key).certificate
    builder = x509.CertificateBuilder(
        twin.issuer,
        ISSUER.name,
        twin.public_key(),
        1,
        twin.not_valid_before_utc,
        twin.not_valid_after_utc,
        list(twin.extensions),
    )
    twin = builder.sign(pki.new_key(), hashes.SHA256())
    return (LEAF.certificate, twin, ISSUER.certificate), (ROOT.root,)


REFUSED = {
    "another root": (tuple(LEAF.chain), (pki.Authority().root,)),
    "no intermediate": ((LEAF.certificate,), (ROOT.root,)),
    "a leaf for clients": with_leaf(CLIENTS_ONLY),
    "a root for clients": with_root(CLIENTS_ONLY),
    "a leaf that only signs CRLs": with_leaf(x509.KeyUsage(*[False] * 6, True, False, False)),
    "another key id": with_leaf(x509.AuthorityKeyIdentifier(b"other", None, None)),
    "another serial": with_leaf(x509.AuthorityKeyIdentifier(None, [ELSEWHERE], 7)),
    "a constrained subject": with_root(x509.NameConstraints([ELSEWHERE], None)),
    "a dead end first": under_a_twin(),
}


@pytest.mark.parametrize("authority", [ROOT, ISSUER])
def test_an_ordinary_chain_gets_openssls_path(authority):
    leaf, roots = authority.leaf(), (pki.Authority().root, ROOT.root)
    chain = tuple(leaf.chain)

    assert plain_path(chain, roots, time.time()) == verified_path(KeyPair(leaf.key, chain), roots)


@pytest.mark.parametrize("case", REFUSED)
def test_what_openssl_refuses_is_left_to_it(case):
    chain, roots = REFUSED[case]

    with pytest.raises(MeshpassError):
        verified_path(KeyPair(LEAF.key, chain), roots)
    assert plain_path(chain, roots, time.time()) is None
