"""Which replies of a CA are taken."""

import subprocess
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer
from meshpass_agent.pki.reply import accept_reply
from meshpass_agent.settings.identity import IdentitySettings
from tests.support import pki

SETTINGS = IdentitySettings(Layer("test", {"POD_NAMESPACE": "shop", "SERVICE_ACCOUNT": "web"}))
KEY = pki.new_key()
CSR = pki.csr_for(KEY)
NOW = int(time.time())
CA = pki.Authority()


def accept(reply, now=None):
    return accept_reply(reply, KEY, SETTINGS, now or time.time())


def text(*certificates):
    return pki.pem_of(*certificates).decode()


REFUSED = {
    "another key": CA.reply_to(pki.csr_for(pki.new_key())),
    "SERVICE_ACCOUNT is web": CA.reply_to(CSR, "spiffe://cluster.local/ns/shop/sa/admin"),
    "POD_NAMESPACE is shop": CA.reply_to(CSR, "spiffe://cluster.local/ns/bank/sa/web"),
    "TRUST_DOMAIN is cluster.local": CA.reply_to(CSR, "spiffe://other/ns/shop/sa/web"),
    "exactly one SPIFFE id": CA.reply_to(CSR, pki.WEB, "spiffe://cluster.local/ns/a/sa/b"),
    "expired 50 seconds ago": CA.reply_to(CSR, start=NOW - 99, end=NOW - 50),
    "not valid for another 300 seconds": CA.reply_to(CSR, start=NOW + 300),
    "does not chain": [CA.reply_to(CSR)[0], text(pki.Authority().root)],
    "unable to get local issuer": pki.Authority(CA).reply_to(CSR)[::2],
    "issuer .* expired 9 seconds ago": pki.Authority(CA, end=NOW - 9).reply_to(CSR),
    "no valid root": pki.Authority(end=NOW - 9).reply_to(CSR),
    "has 1 parts": CA.reply_to(CSR)[:1],
    "has 0 parts": [],
    "holds no PEM": ["hello", text(CA.root)],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_reply_is_refused_with_its_reason(reason):
    with pytest.raises(MeshpassError, match=reason):
        accept(REFUSED[reason], NOW)


@pytest.mark.parametrize(
    "authority",
    [
        pki.Authority(critical=False),
        pki.Authority(key=ed25519.Ed25519PrivateKey.generate()),
        pki.Authority(key=rsa.generate_private_key(65537, 1024)),
        pki.Authority(pki.Authority(CA)),
    ],
    ids=["constraints not critical", "Ed25519", "small RSA root", "two intermediates"],
)
def test_chains_that_openssl_takes_are_taken(authority):
    pair, roots, *_ = accept(authority.reply_to(CSR))

    assert list(pair.chain[1:]) == [*authority.intermediates, authority.root]
    assert roots == (authority.root,)


@pytest.mark.loopback
def test_a_version_1_root_is_taken(tmp_path):
    def openssl(command):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)

    (tmp_path / "leaf.csr").write_text(CSR)
    (tmp_path / "leaf.ext").write_text(f"subjectAltName=critical,URI:{pki.WEB}")
    openssl("req -new -newkey rsa:2048 -nodes -keyout root.key -subj /CN=old -out root.csr")
    openssl("x509 -req -in root.csr -signkey root.key -days 2 -out root.pem")
    openssl("x509 -req -in leaf.csr -CA root.pem -CAkey root.key -extfile leaf.ext -out leaf.pem")
    reply = [(tmp_path / name).read_text() for name in ("leaf.pem", "root.pem")]

    credential = accept(reply)

    assert list(credential.roots) == pki.certificates_in(reply[1])


def test_a_root_that_is_repeated_or_lacks_newlines_is_served_once():
    leaf, intermediate, root = pki.Authority(CA).reply_to(CSR)
    other = pki.Authority().root

    pair, roots, *_ = accept([leaf.strip(), intermediate.strip(), root, text(other) + root])

    assert text(*pair.chain) == leaf + intermediate + root
    assert set(roots) == {other, CA.root}


def test_the_chain_ends_when_its_first_certificate_does():
    now = int(time.time())
    issuer = pki.Authority(CA, end=now + 500)
    unrelated = pki.Authority(end=now + 200).root
    *chain, root = issuer.reply_to(CSR, end=now + 9000)

    assert accept([*chain, root + text(unrelated)]).pair.expiry == now + 500
