"""Which tokens, audiences and key sets are valid. PyJWT writes the tokens and the keys."""

import json
from contextlib import suppress

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hypothesis import given, settings
from hypothesis import strategies as st

from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey, checked_bundles, encode_jwks, to_base64url
from meshpass._internal.jwt_svid import InvalidJwtError, JwtSvid, checked_audiences
from meshpass_agent.pki.trust import Bundle, Learned
from tests.support import pki

NOW = 1_800_000_000
KEY, FOREIGN, RSA = pki.new_key(), pki.new_key(), pki.new_rsa_key()
CLAIMS = {"sub": pki.WEB, "aud": ["reports"], "exp": NOW + 1}
BUNDLES = {
    "cluster.local": [PublicKey("k", KEY.public_key()), PublicKey("r", RSA.public_key())],
    "other.org": [PublicKey("k", FOREIGN.public_key())],
}


def token(key=KEY, algorithm="ES256", header=None, **changes):
    claims = {name: value for name, value in (CLAIMS | changes).items() if value is not None}
    return jwt.api_jws.encode(json.dumps(claims).encode(), key, algorithm, header or {"kid": "k"})


def with_part(index, content):
    parts = token().split(".")
    parts[index] = to_base64url(content)
    return ".".join(parts)


def validate(text, bundles=BUNDLES):
    JwtSvid.parse(text).verify(bundles, "reports", NOW)


@pytest.mark.parametrize("name", [f + n for f in ("ES", "RS", "PS") for n in ("256", "384", "512")])
def test_each_algorithm_of_the_standard(name):
    curves = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}
    key = ec.generate_private_key(curves[name]) if name in curves else RSA
    jwk = jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}
    public = PublicKey.of_jwk(jwk)

    validate(token(key, name), {"cluster.local": [public]})

    assert jwt.PyJWK(public.jwk(), name).key == key.public_key()


def test_a_foreign_key_vouches_for_its_own_trust_domain_alone():
    validate(token(FOREIGN, sub="spiffe://other.org/any/path", aud="reports"))

    with pytest.raises(InvalidJwtError, match=r"not signed by a current key of cluster\.local"):
        validate(token(FOREIGN))


BAD_TOKENS = {
    "empty": ("", "not a JWT"),
    "large": (token(padding="x" * 20_000), "larger than 16,384"),
    "unsigned": (token(None, "none"), "alg is not"),
    "HMAC": (token("s" * 32, "HS256"), "alg is not"),
    "alg as a list": (with_part(0, b'{"alg": []}'), "alg is not"),
    "EC key as RSA": (with_part(0, b'{"alg": "RS256"}'), "not signed"),
    "another typ": (token(header={"typ": "at+jwt"}), "typ"),
    "crit": (with_part(0, b'{"alg": "ES256", "crit": ["x"]}'), "crit"),
    "kid as a number": (with_part(0, b'{"alg": "ES256", "kid": 1}'), "kid"),
    "unknown kid": (token(header={"kid": "gone"}), "not signed"),
    "changed claims": (with_part(1, json.dumps(CLAIMS | {"a": 1}).encode()), "not signed"),
    "zero signature": (with_part(2, bytes(64)), "not signed"),
    "deep": (with_part(1, b"[" * 11_000), "not a JWT"),
    "not UTF-8": (with_part(1, b"\xff"), "not a JWT"),
    "no sub": (token(sub=None), "sub"),
    "dots in sub": (token(sub="spiffe://cluster.local/a/../b"), "sub"),
    "unknown domain": (token(sub="spiffe://third.org/a"), "no JWT bundle"),
    "no aud": (token(aud=None), "aud"),
    "part of aud": (token(aud="reports-2"), "another audience"),
    "no exp": (token(exp=None), "exp"),
    "NaN": (token(exp=float("nan")), "not a JWT"),
    "huge exp": (token(exp=10**400), "exp"),
    "expired": (token(exp=NOW), "expired at"),
    "early": (token(nbf=NOW + 61), "not valid yet"),
}


@pytest.mark.parametrize("name", BAD_TOKENS)
def test_a_bad_token_is_refused_with_its_reason(name):
    text, reason = BAD_TOKENS[name]
    with pytest.raises(InvalidJwtError, match=reason):
        validate(text)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@settings(max_examples=40)
@given(st.sampled_from(["sub", "aud", "exp", "nbf", "iat"]), _JSON)
def test_no_value_of_a_claim_raises_another_error(name, value):
    with suppress(InvalidJwtError):
        validate(token(**{name: value}))


@pytest.mark.parametrize("audiences", [[], [""], ["a"] * 17, ["é" * 2049], ["a\n"], ["\udcff"]])
def test_bad_audiences(audiences):
    with pytest.raises(InvalidJwtError, match="audience"):
        checked_audiences(audiences)


def test_bad_key_sets():
    good = BUNDLES["cluster.local"][0].jwk()
    weak = PublicKey("k", rsa.generate_private_key(65537, 1024).public_key()).jwk()
    entries = ([weak], [good | {"x": good["y"]}], [good | {"kid": ""}], [good] * 257, [1], None)
    texts = [json.dumps({"keys": keys}).encode() for keys in entries]
    for jwks in (*texts, b"", b"\xff", b"[" * 100_000, b" " * 2**21):
        with pytest.raises(MeshpassError, match=r"the JWT keys of 'other\.org'"):
            checked_bundles([("other.org", jwks)])


def test_a_server_that_is_behind_or_silent_brings_no_key_back():
    old, new = ((("cluster.local", encode_jwks(keys)),) for keys in BUNDLES.values())
    learned = Learned(generation=5, jwt_bundles=new)

    def after(generation, sent):
        return learned.with_bundle(Bundle((), generation=generation, jwt_bundles=sent)).jwt_bundles

    assert [after(4, old), after(5, None), after(6, None), after(5, old)] == [new, new, None, old]
