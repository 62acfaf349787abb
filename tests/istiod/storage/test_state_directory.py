import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import pki
from tests.support.calls import sign
from tests.support.programs import save

# Its private key is the number 1, so that no secret stands in this file.
ROOT = """\
-----BEGIN CERTIFICATE-----
MIIB2zCCAYGgAwIBAgIUfRU0qTR1tz9ks0AKeLKUnXFAtY4wCgYIKoZIzj0EAwIw
OTEWMBQGA1UECgwNY2x1c3Rlci5sb2NhbDEfMB0GA1UEAwwWTWVzaHBhc3Mgcm9v
dCBiNDY3YTM5OTAgFw0yMzExMTQyMjExMjBaGA8yMTIzMTAyMTIyMTMyMFowOTEW
MBQGA1UECgwNY2x1c3Rlci5sb2NhbDEfMB0GA1UEAwwWTWVzaHBhc3Mgcm9vdCBi
NDY3YTM5OTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABGsX0fLhLEJH+Lzm5WOk
QPJ3A32BLeszoPShOUXYmMKWT+NC4v4af5uO5+tKfA+eFivOM1drMV7Oy7ZAaDe/
UfWjZTBjMA8GA1UdEwEB/wQFMAMBAf8wDgYDVR0PAQH/BAQDAgEGMCEGA1UdEQQa
MBiGFnNwaWZmZTovL2NsdXN0ZXIubG9jYWwwHQYDVR0OBBYEFLRno5mete+mcd4A
MvCKnJ5e/aDhMAoGCCqGSM49BAMCA0gAMEUCIQCATihPK9G9z0t/aFO/t+Yp7wT4
JEgoY3KE87S3oi7x8AIgJzWF/CbQ7rpnk92GPVjH0b+yW6dGbzrXEckEPWl0CS8=
-----END CERTIFICATE-----
"""
ROOT_KEY, TOKEN_KEY = (
    pki.key_pem(ec.derive_private_key(number, ec.SECP256R1())).decode() for number in (1, 2)
)
VERSION_1 = {
    "ca.json": json.dumps({"version": 1, "certificate": ROOT, "key": ROOT_KEY}),
    "token-key.json": json.dumps({"version": 1, "key": TOKEN_KEY}),
    "root-cert.pem": ROOT,
}


def with_state(world, files):
    istiod = world.istiod()
    for name, content in files.items():
        save(istiod.state / name, content)
    return istiod


def state_of(istiod):
    return {path.name: path.read_text() for path in istiod.steady_state if path.is_file()}


def test_a_version_1_directory_and_its_tokens_work(world):
    istiod = with_state(world, VERSION_1).start().ready()
    claims = {
        "iss": "meshpass",
        "aud": ["istio-ca"],
        "sub": "system:serviceaccount:shop:web",
        "exp": int(time.time()) + 600,
    }

    leaf, _ = sign(istiod, jwt.encode(claims, TOKEN_KEY, "ES256"))

    leaf.verify_directly_issued_by(pki.certificates_in(ROOT)[0])
    state = state_of(istiod)
    assert state.pop("jwt-keys.json")
    assert state == VERSION_1


def test_servers_that_start_together_share_one_root_which_survives_a_crash(world):
    first = world.istiod()
    second = world.istiod(f"--state-dir={first.state}")
    second.state = first.state
    first.start(), second.start()
    first.ready(), second.ready()
    state, token = state_of(first), first.token()
    assert sign(first, token)[1] == sign(second, token)[1]

    first.kill()
    (first.state / "root-cert.pem").unlink()
    first.start().ready()

    assert state_of(first) == state
    assert pki.uri_of(sign(first, token)[0]) == pki.WEB
    assert (first.log + second.log).count("made a new root") == 1


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("ca.json", None, "is missing"),
        ("ca.json", VERSION_1["ca.json"][:-90], "is damaged"),
        ("ca.json", '{"version": 9}', "format version 9"),
        ("ca.json", json.dumps({"version": 1, "certificate": ROOT, "key": TOKEN_KEY}), "its root"),
        ("token-key.json", None, "is missing"),
        ("token-key.json", "", "is damaged"),
    ],
    ids=["lost root", "cut", "newer", "wrong key", "lost token key", "empty"],
)
def test_bad_state_stops_the_start_and_is_never_replaced(world, name, content, reason):
    files = {key: text for key, text in (VERSION_1 | {name: content}).items() if text is not None}
    istiod = with_state(world, files)

    message = istiod.refusal()

    assert name in message
    assert reason in message
    assert state_of(istiod) == files
