import json
import time
from pathlib import Path

import grpc
import jwt
import pytest

from meshpass._internal.certificates import expires_at
from meshpass._internal.xds import type_urls
from tests.istiod.calls import refusal, sign, sign_on, stored
from tests.support import pki, xds
from tests.support.programs import run
from tests.support.waiting import until


def token(istiod, key=None, algorithm="ES256", **changes):
    claims = jwt.decode(istiod.token(), options={"verify_signature": False}) | changes
    payload = json.dumps({name: value for name, value in claims.items() if value is not None})
    key = stored(istiod, "token-key.json")["key"] if key is None else key
    return jwt.api_jws.encode(payload.encode(), key, algorithm)


def own_authority(istiod):
    authority = pki.Authority(key=pki.key_in(stored(istiod, "ca.json")["key"].encode()))
    authority.name = pki.certificates_in(istiod.root_pem)[0].subject
    return authority


def channel_as(istiod, leaf):
    return istiod.channel(leaf.files["key.pem"], leaf.files["cert-chain.pem"])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"algorithm": "none", "key": ""}, "not signed by this mesh"),
        ({"algorithm": "HS256", "key": "k" * 32}, "not signed by this mesh"),
        ({"key": pki.new_key()}, "not signed by this mesh"),
        ({"iss": "other"}, "not from an issuer"),
        ({"iss": "mesh"}, "not from an issuer"),
        ({"aud": ["other"]}, "not for the audience"),
        *(({claim: None}, "lacks") for claim in ("iss", "aud", "sub", "exp")),
        ({"exp": 1_000_000_000}, "expired at 2001-09-09"),
        ({"exp": "never"}, "malformed"),
        ({"exp": -1e30}, "malformed"),
        ({"exp": float("nan")}, "not a JWT"),
        ({"nbf": 2**33}, "not valid yet"),
        ({"sub": "shop:web"}, "subject is not"),
        ({"sub": "system:serviceaccount:shop:web/sa/admin"}, "subject is not"),
    ],
)
def test_a_bad_token_is_refused_and_never_quoted(shared_istiod, changes, reason):
    bad = token(shared_istiod, **changes)

    said = refusal(sign, shared_istiod, bad)

    assert said.startswith("UNAUTHENTICATED")
    assert reason in said
    assert bad.split(".")[1] not in said + shared_istiod.log


def test_the_roots_key_signs_no_token(shared_istiod):
    bad = token(shared_istiod, stored(shared_istiod, "ca.json")["key"])

    assert "not signed by this mesh" in refusal(sign, shared_istiod, bad)


def test_a_call_needs_a_credential(shared_istiod, world):
    with shared_istiod.channel() as channel:
        assert "neither a bearer token nor" in refusal(sign_on, channel)
        assert "is not a JWT" in refusal(sign_on, channel, "nonsense")
    stream = world.keep(xds.Stream(shared_istiod.channel()))
    stream.subscribe(type_urls.CLUSTER)
    assert stream.ending().code() is grpc.StatusCode.UNAUTHENTICATED


def test_a_client_certificate_gives_the_identity_even_beside_a_token(shared_istiod):
    with channel_as(shared_istiod, own_authority(shared_istiod).leaf()) as channel:
        for other in (None, shared_istiod.token("bank", "admin")):
            assert pki.uri_of(sign_on(channel, other)[0]) == pki.WEB


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ([pki.WEB, pki.WEB + "2"], "exactly one SPIFFE id"),
        (["web.shop"], "exactly one SPIFFE id"),
        (["spiffe://cluster.local/web"], "expected spiffe://"),
        (["spiffe://other.org/ns/shop/sa/web"], "outside the trust domain"),
    ],
)
def test_a_certificate_must_name_one_workload_of_this_mesh(shared_istiod, names, reason):
    with channel_as(shared_istiod, own_authority(shared_istiod).leaf(*names)) as channel:
        said = refusal(sign_on, channel)

    assert said.startswith("UNAUTHENTICATED")
    assert reason in said


def test_a_foreign_or_expired_certificate_fails_the_handshake(shared_istiod):
    expired = own_authority(shared_istiod).leaf(end=time.time() - 5)
    for leaf, reason in ((pki.Authority().leaf(), "local issuer"), (expired, "has expired")):
        with channel_as(shared_istiod, leaf) as channel:
            assert refusal(sign_on, channel, shared_istiod.token()).startswith("UNAVAILABLE")
        shared_istiod.wait_for_log(f"refused a caller .*{reason}")


def test_expiry_on_an_open_connection_is_unavailable_and_closes_it(shared_istiod, world):
    leaf = own_authority(shared_istiod).leaf(end=time.time() + 3)
    channel = channel_as(shared_istiod, leaf)
    stream = world.keep(xds.Stream(channel))
    stream.subscribe(type_urls.CLUSTER)
    stream.receive()
    until(lambda: time.time() > expires_at(leaf.certificate))

    said = refusal(sign_on, channel)

    assert said == "UNAVAILABLE: this connection's client certificate has expired"
    assert stream.ending().code() is grpc.StatusCode.UNAVAILABLE


def test_only_calls_through_the_front_count_whatever_tmpdir_is_called(world):
    scratch = Path(world.folder, "my é")
    scratch.mkdir()
    istiod = world.istiod(TMPDIR=scratch).start().ready()
    (backend,) = scratch.glob("*/grpc-backend")

    assert pki.uri_of(sign(istiod)[0]) == pki.WEB
    assert backend.parent.stat().st_mode & 0o777 == 0o700
    with xds.socket_channel(backend) as channel:
        assert "bypassed the TLS front" in refusal(sign_on, channel, istiod.token())


def create_token(state, *flags):
    names = ("--namespace", "shop", "--service-account", "web")
    return run("meshpass", "token", "create", *names, "--state-dir", state, *flags)


@pytest.mark.parametrize(("flags", "seconds"), [([], 3600), (["--ttl", "1m30s"], 90)])
def test_token_create_prints_a_token_and_nothing_else(shared_istiod, flags, seconds):
    result = create_token(shared_istiod.state, *flags)

    (printed,) = result.stdout.splitlines()
    claims = jwt.decode(printed, options={"verify_signature": False})
    assert (result.returncode, result.stderr) == (0, "")
    assert claims["exp"] - claims["iat"] == seconds
    assert pki.uri_of(sign(shared_istiod, printed)[0]) == pki.WEB


@pytest.mark.parametrize(
    ("flags", "reason"),
    [([], "state directory"), (["--ttl", "1d"], "--ttl"), (["--namespace", "a:b"], "--namespace")],
)
def test_token_create_names_what_is_wrong_and_makes_nothing(tmp_path, flags, reason):
    result = create_token(tmp_path, *flags)

    assert result.returncode != 0
    assert reason in result.stderr
    assert "Traceback" not in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])
