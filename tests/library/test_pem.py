"""PEM as people have it."""

import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import PrivateFormat

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from tests.support import pki

LEAF = pki.Authority(pki.Authority()).leaf()
CHAIN = pki.pem_of(*LEAF.chain)
RSA_KEY = rsa.generate_private_key(65537, 2048)
FORMS = [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL]
HABITS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "no final newline": bytes.strip,
    "joined with no newline": lambda text: text.replace(b"-----\n-----", b"-" * 10),
    "text around": lambda text: "subject=CN = Zoë\n".encode("latin-1") + text + b"# the end\n",
    "indented": lambda text: b"  " + text.replace(b"\n", b"\n  "),
    "trailing spaces": lambda text: text.replace(b"\n", b" \t\n"),
}


@pytest.mark.parametrize("habit", HABITS)
def test_certificates_load_and_leave_canonical(habit):
    assert pem.encode(pem.parse_certificates(HABITS[habit](CHAIN), "file")) == CHAIN


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("key", [LEAF.key, RSA_KEY], ids=["ECDSA", "RSA"])
def test_keys_load_in_each_form(key, form, habit):
    loaded = pem.parse_key(HABITS[habit](pki.key_pem(key, form)), "file")

    assert pem.encode_key(loaded) == pki.key_pem(key)


@pytest.mark.loopback
def test_openssls_own_output_loads():
    key = subprocess.check_output(["openssl", "ecparam", "-genkey", "-name", "prime256v1"])
    described = subprocess.check_output(["openssl", "x509", "-text"], input=CHAIN)

    assert b"EC PARAMETERS" in key
    assert pem.parse_key(key, "file").curve.name == "secp256r1"
    assert pem.parse_certificates(described, "file") == (LEAF.certificate,)


@pytest.mark.parametrize("form", FORMS)
def test_an_encrypted_key_is_named_by_file(form):
    with pytest.raises(MeshpassError, match=r"the private key in my\.pem is encrypted"):
        pem.parse_key(pki.key_pem(RSA_KEY, form, b"password"), "my.pem")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CHAIN[:-60], r"my\.pem, line \d\d: the CERTIFICATE block has no END line"),
        (CHAIN[40:], r"my\.pem, line \d+: the CERTIFICATE block has no BEGIN line"),
        (CHAIN[:40] + CHAIN[48:], r"my\.pem, line 1: the CERTIFICATE block is damaged"),
        (CHAIN.decode().encode("utf-16"), r"my\.pem holds no PEM CERTIFICATE block.*UTF-8"),
        (pem.encode_der(LEAF.chain)[0], r"my\.pem holds no PEM CERTIFICATE block"),
    ],
    ids=["cut short", "no start", "damaged", "UTF-16", "DER"],
)
def test_a_bad_block_is_named_by_file_and_line(content, message):
    with pytest.raises(MeshpassError, match=message):
        pem.parse_certificates(content, "my.pem")


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    (tmp_path / "big.pem").write_bytes(b"x" * (pem.MAX_PEM_BYTES + 1))

    with pytest.raises(MeshpassError, match="larger than the limit of 8,388,608 bytes"):
        pem.read_certificates(tmp_path / "big.pem")


ROOT = pki.pem_of(LEAF.chain[-1])
SKIPPED = {
    "trusted": (ROOT.replace(b" CERT", b" TRUSTED CERT"), "a TRUSTED CERTIFICATE block"),
    "PKCS7": (ROOT.replace(b"CERTIFICATE", b"PKCS7"), "a PKCS7 block"),
    "dashes": (ROOT.replace(b"-----", "\u2014\u2013".encode()), "a block with damaged markers"),
    "no-break space": (ROOT.replace(b" ", b"\xc2\xa0"), "a block with damaged markers"),
    "lower case": (ROOT.replace(b"CERTIFICATE", b"certificate"), "a block with damaged markers"),
    "appended by PowerShell": (ROOT.decode().encode("utf-16-le"), "a block in UTF-16"),
}


@pytest.mark.parametrize("case", SKIPPED)
def test_a_skipped_block_is_named_once(case, caplog):
    block, name = SKIPPED[case]
    line = ROOT.count(b"\n") + 1

    for _ in range(2):
        assert pem.parse_certificates(ROOT + block, case) == (LEAF.chain[-1],)

    assert caplog.messages == [
        f"{case}: only PEM CERTIFICATE blocks are used; skipped {name} on line {line}"
    ]
    with pytest.raises(MeshpassError, match=f"no PEM CERTIFICATE block, only {name} on line 1"):
        pem.parse_certificates(block, case)


def test_a_key_beside_its_chain_gets_no_warning(caplog):
    assert pem.parse_certificates(pki.key_pem(RSA_KEY) + CHAIN, "both") == tuple(LEAF.chain)
    assert not caplog.messages
