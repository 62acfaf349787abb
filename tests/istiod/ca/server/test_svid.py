"""Leaves from a running istiod, as two other implementations judge them."""

import subprocess
import sys
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from meshpass._internal.certificates import expires_at
from tests.support import pki
from tests.support.calls import sign
from tests.support.programs import save

# In a process of its own, as its generated symbols may clash with ours.
READ_SVIDS = """
import sys
from spiffe import X509Svid
for name in sys.argv[1:]:
    svid = X509Svid.parse(open(f"{name}.pem", "rb").read(), open(f"{name}.key", "rb").read())
    print(svid.spiffe_id)
"""
KEYS = {
    "rsa": pki.new_rsa_key(),
    "p256": pki.new_key(),
    "p384": ec.generate_private_key(ec.SECP384R1()),
    "p521": ec.generate_private_key(ec.SECP521R1()),
}


@pytest.fixture(scope="module", params=[None, pki.new_rsa_key, pki.new_key])
def ca(request, shared_world, shared_istiod):
    """Our own root, or a plugged-in issuer whose parent has only an hour left."""
    if not request.param:
        return shared_istiod
    middle = pki.Authority(pki.Authority(key=request.param()), end=time.time() + 3600)
    issuer = pki.Authority(middle, key=request.param())
    istiod = shared_world.istiod()
    files = {
        "ca-cert.pem": pki.pem_of(issuer.certificate),
        "ca-key.pem": pki.key_pem(issuer.key),
        "cert-chain.pem": pki.pem_of(*issuer.intermediates),
        "root-cert.pem": pki.pem_of(issuer.root),
    }
    for name, content in files.items():
        save(istiod.folder / "etc/cacerts" / name, content)
    return istiod.start().ready()


def test_openssl_and_the_spiffe_package_accept_each_kind_of_key(ca, tmp_path):
    for name, key in KEYS.items():
        *chain, root = sign(ca, csr=pki.csr_for(key))
        save(tmp_path / f"{name}.pem", pki.pem_of(*chain))
        save(tmp_path / f"{name}.key", pki.key_pem(key))
    save(tmp_path / "root.pem", pki.pem_of(root))

    def output(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    verify = ["openssl", "verify", "-x509_strict", "-CAfile", "root.pem", "-untrusted", "rsa.pem"]
    leaves = [f"{name}.pem" for name in KEYS]
    for purpose in ("sslclient", "sslserver"):
        assert output(*verify, "-purpose", purpose, *leaves) == [f"{leaf}: OK" for leaf in leaves]
    assert output(sys.executable, "-c", READ_SVIDS, *KEYS) == [pki.WEB] * len(KEYS)


@pytest.mark.parametrize("kind", ["rsa", "p256"])
def test_the_profile_is_the_standards(ca, kind):
    leaf, *_ = sign(ca, csr=pki.csr_for(KEYS[kind]))
    usage = leaf.extensions.get_extension_for_class(x509.KeyUsage).value

    assert {type(item.value): item.critical for item in leaf.extensions} == {
        x509.SubjectAlternativeName: True,
        x509.BasicConstraints: True,
        x509.KeyUsage: True,
        x509.ExtendedKeyUsage: False,
        x509.AuthorityKeyIdentifier: False,
        x509.SubjectKeyIdentifier: False,
    }
    assert (usage.digital_signature, usage.key_encipherment) == (True, kind == "rsa")
    assert (usage.key_cert_sign, usage.crl_sign) == (False, False)


def test_a_leaf_outlives_nothing_in_its_path_and_the_metrics_say_when_that_ends(ca):
    leaf, *path = sign(ca)
    end, metrics = min(map(expires_at, path)), ca.metrics()

    assert expires_at(leaf) <= end
    assert expires_at(leaf) == pytest.approx(min(end, time.time() + pki.DAY), abs=30)
    for name, expiry in (("cert_chain", end), ("root_cert", expires_at(path[-1]))):
        assert metrics[f"citadel_server_{name}_expiry_timestamp"] == pytest.approx(expiry, abs=1)
        left = metrics[f"citadel_server_{name}_expiry_seconds"]
        assert left == pytest.approx(expiry - time.time(), abs=30)
