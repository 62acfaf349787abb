import asyncio
import ipaddress
import json
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import grpc
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from meshpass._internal.certificates import expires_at
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds import type_urls
from meshpass_istiod.authn.api_lookups import AT_ONCE, ApiLookups
from meshpass_istiod.authn.caller import AuthenticationError
from meshpass_istiod.authn.fetcher import Fetcher
from meshpass_istiod.authn.published_keys import KeySet, PublishedKeys, SignatureVerdict
from meshpass_istiod.authn.signed_token import SignedToken
from meshpass_istiod.authn.uid_cache import has_lapsed
from meshpass_istiod.authn.urls import LOOPBACK, verify_no_downgrade
from meshpass_istiod.kube.objects import Account
from tests.support import pki, xds
from tests.support.calls import refusal, sign, sign_on, stored
from tests.support.clock import FakeClock, settle
from tests.support.mounts import as_kubelet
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


def plug(istiod, authority, *more_roots, crls=()):
    files = {
        "ca-cert.pem": pki.pem_of(authority.certificate),
        "ca-key.pem": pki.key_pem(authority.key),
        "root-cert.pem": pki.pem_of(authority.root, *more_roots),
        "ca-crl.pem": pki.pem_of(*crls),
    }
    mounted = SimpleNamespace(files=files)
    mounted.write = lambda folder: pki.Leaf.write(mounted, folder)
    as_kubelet(istiod.folder / "etc/cacerts", mounted)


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


@pytest.mark.loopback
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


@pytest.mark.parametrize("change", ["leaf", "issuer", "root"])
def test_an_open_connection_notices_a_revocation_or_a_withdrawn_root(world, change):
    root, old_root = pki.Authority(), pki.Authority()
    current, retired = pki.Authority(root), pki.Authority(root)
    leaf = {"leaf": current, "issuer": retired, "root": old_root}[change].leaf()
    istiod = world.istiod(ISTIO_MULTIROOT_MESH="true")
    plug(istiod, current, old_root.root)
    with channel_as(istiod.start().ready(), leaf) as channel:
        assert pki.uri_of(sign_on(channel)[0]) == pki.WEB

        plug(istiod, current, crls=[current.crl(leaf.certificate), root.crl(retired.certificate)])

        def refused():
            try:
                sign_on(channel)
            except grpc.RpcError as error:
                return f"{error.code().name}: {error.details()}"
            return None

        assert (
            until(refused)
            == {
                "leaf": "UNAUTHENTICATED: the client certificate has been revoked",
                "issuer": "UNAUTHENTICATED: the client certificate's issuer has been revoked",
                "root": "UNAVAILABLE: the client certificate is under a withdrawn root",
            }[change]
        )
    with channel_as(istiod, current.leaf()) as channel:
        assert pki.uri_of(sign_on(channel)[0]) == pki.WEB


RSA_KEY = pki.new_rsa_key()


def jwk(key, algorithm="RS256", **fields):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | fields


def outside_token(issuer="idp", key=RSA_KEY, algorithm="RS256", kid="one", **changes):
    claims = {"iss": issuer, "aud": "mesh", "sub": "system:serviceaccount:shop:web"}
    header = {"kid": kid} if kid else {}
    return jwt.encode(claims | {"exp": 2**32} | changes, key, algorithm, header)


def serve_json(server, path, document):
    server.routes[path] = lambda _: (200, json.dumps(document).encode(), {})
    return f"http://127.0.0.1:{server.port}{path}"


@pytest.mark.parametrize("spelling", ["jwks_uri", "jwksUri", None])
def test_an_oidc_issuers_tokens_work_and_outlast_its_outage(world, spelling):
    server = world.application()
    issuer = f"http://127.0.0.1:{server.port}/"
    keys = serve_json(server, "/keys", {"keys": [jwk(RSA_KEY, kid="one")]})
    serve_json(server, "/.well-known/openid-configuration", {"issuer": issuer, "jwks_uri": keys})
    rule = {"issuer": issuer, "audiences": ["mesh"], **({spelling: keys} if spelling else {})}
    istiod = world.istiod(JWT_RULE=json.dumps(rule)).start().ready()
    assert pki.uri_of(sign(istiod, outside_token(issuer))[0]) == pki.WEB

    server.close()

    assert pki.uri_of(sign(istiod, outside_token(issuer))[0]) == pki.WEB
    assert pki.uri_of(sign(istiod)[0]) == pki.WEB
    for changes, said in [
        ({"key": pki.new_rsa_key()}, "UNAUTHENTICATED: the token was not signed by"),
        ({"algorithm": "RS512"}, "UNAUTHENTICATED: the token was not signed by"),
        ({"aud": "istio-ca"}, "UNAUTHENTICATED: the token is not for the audience mesh"),
        ({"sub": "system:serviceaccount"}, "UNAUTHENTICATED: the token's subject"),
        ({"kid": "two"}, "UNAVAILABLE: the token's key is not known"),
    ]:
        assert refusal(sign, istiod, outside_token(issuer, **changes)).startswith(said)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("JWT_RULE", "issuer: a"),
        ("JWT_RULE", '{"issuer": "https://a.example"}'),
        ("JWT_RULE", '{"issuer": "a", "audiences": ["b"]}'),
        ("TOKEN_AUDIENCES", ","),
        ("MESHPASS_JWKS_ALLOWED_CIDRS", "true"),
    ],
)
def test_a_bad_setting_is_named(world, name, value):
    assert f"{name} in the environment is" in world.istiod(**{name: value}).refusal()


def test_istios_variables_that_would_loosen_a_check_are_reported_and_ignored(world):
    variables = {"XDS_AUTH": "False", "TRUSTED_GATEWAY_CIDR": "10.0.0.0/8"}
    istiod = world.istiod(**variables, XDS_AUTH_PLAINTEXT="false").start().ready()

    assert all(f"{name} is not supported" in istiod.log for name in variables)
    assert "XDS_AUTH_PLAINTEXT" not in istiod.log
    with istiod.channel() as channel:
        assert refusal(sign_on, channel).startswith("UNAUTHENTICATED")


async def test_keys_are_fetched_at_a_limited_rate_and_the_last_good_ones_kept():
    clock, published, fetches = FakeClock(), [jwk(RSA_KEY, kid="one")], []

    async def fetch():
        fetches.append(clock.elapsed)
        return KeySet.parse("idp", {"keys": published})

    async def verdicts(kid):
        token = SignedToken.parse(outside_token(kid=kid))
        return set(await asyncio.gather(*(keys.judge(token) for _ in range(20))))

    keys = PublishedKeys("idp", fetch, clock)
    running = asyncio.create_task(keys.run())
    assert await verdicts("one") == await verdicts(None) == {SignatureVerdict.SIGNED}
    published.append(jwk(RSA_KEY, kid="two"))
    assert await verdicts("two") == {SignatureVerdict.UNDECIDED}
    await clock.advance(5)
    assert await verdicts("two") == {SignatureVerdict.SIGNED}
    await clock.advance(5)
    assert await verdicts("three") == {SignatureVerdict.UNKNOWN_KEY}
    assert fetches == [0, 5, 10]

    del published[0]
    await clock.advance(300)
    assert await verdicts("one") == {SignatureVerdict.UNDECIDED}
    published.clear()
    await clock.advance(400)
    assert await verdicts("two") == {SignatureVerdict.SIGNED}
    running.cancel()


def test_a_key_set_keeps_only_strong_public_keys_for_signatures():
    entries = [
        "text",
        {},
        {"kty": "oct", "k": "c2VjcmV0"},
        {"kty": "RSA", "n": 5, "e": []},
        {"kty": [], "alg": {}},
        jwk(RSA_KEY, alg="none"),
        jwk(RSA_KEY, alg="HS256"),
        jwk(RSA_KEY, use="enc"),
        jwk(rsa.generate_private_key(65537, 1024)),
        jwk(pki.new_key(), "ES256", kid="good"),
    ]

    assert [key.id for key in KeySet.parse("idp", {"keys": entries}).keys] == ["good"]


@pytest.mark.parametrize(
    "address",
    ["127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", "169.254.7.7", "fe80::7%lo"],
)
def test_local_addresses_are_classed_as_such(address):
    everything = [ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0")]

    assert not Fetcher().permits(address)
    assert Fetcher(everything).permits(address)
    assert Fetcher().permits("10.0.0.1")


async def test_the_fetcher_reaches_loopback_only_if_allowed_even_by_name_or_redirect(world):
    first, second = world.application(), world.application("second", "127.0.0.2")
    first.routes["/"] = lambda _: (302, b"", {"location": f"http://127.0.0.2:{second.port}/"})
    url = f"http://127.0.0.1:{first.port}/"

    for allowed, target in [
        ([], url),
        ([], url.replace("127.0.0.1", "localhost")),
        ([ipaddress.ip_network("127.0.0.1")], url),
    ]:
        with pytest.raises(MeshpassError, match="not in MESHPASS_JWKS_ALLOWED_CIDRS"):
            await Fetcher(allowed).get_object(target)

    assert (len(first.requests), second.requests) == (1, [])
    assert (await Fetcher(LOOPBACK).get_object(url))["name"] == "second"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((200, b" " * 2**21, {}), "larger than 1 MiB"),
        ((200, b"<html>", {}), "not answer with a JSON object"),
        ((200, b'{"a": "\xff"}', {}), "JSON object|decode"),
        ((500, b"{}", {}), "answered 500"),
        ((302, b"", {"location": "/"}), "more than 5 redirects"),
        ((302, b"", {"location": "file:///keys"}), "expected an http or https URL"),
        (None, "did not answer within"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_answer_is_named(world, reply, reason):
    server, over = world.application(), threading.Event()
    world.cleanup.callback(over.set)
    server.routes["/"] = lambda _: reply or over.wait()

    with pytest.raises(MeshpassError, match=reason):
        await Fetcher(LOOPBACK, 20 if reply else 0.1).get_object(f"http://127.0.0.1:{server.port}/")


def test_https_never_leads_to_http():
    verify_no_downgrade("https://a.example", "https://b.example")
    with pytest.raises(MeshpassError, match="not https"):
        verify_no_downgrade("https://a.example", "http://b.example")


def test_a_finalizer_keeps_no_credential_past_a_minute():
    assert [has_lapsed(Account("1", 1000), now) for now in (900, 1060, 1061)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"audiences": ["other"]}, "did not confirm the token's audience"),
        ({"user": {"username": "system:serviceaccount:a:b"}}, "not a service account's"),
        ({"error": f"bad {outside_token()}"}, "refused the token: bad <token>$"),
    ],
)
async def test_reviews_take_turns_and_their_answers_are_checked(changes, reason):
    asked, answering = [], asyncio.Event()

    async def call(*request):
        asked.append(request)
        await answering.wait()
        return {"status": {"authenticated": True, "audiences": ["mesh"]} | changes}

    questions, token = ApiLookups(SimpleNamespace(call=call)), SignedToken.parse(outside_token())
    reviews = [asyncio.create_task(questions.review(token, ["mesh"], "td")) for _ in range(40)]
    await settle()
    assert len(asked) == AT_ONCE
    answering.set()

    for review in reviews:
        with pytest.raises(AuthenticationError, match=reason):
            await review
