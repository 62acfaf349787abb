"""The mesh as an OpenID Connect issuer."""

import json
import ssl
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import jwt
import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer
from meshpass_istiod.settings.jwt import JwtSettings
from tests.istiod.authn.test_oidc_issuers import CI, MAIN, TEST, served
from tests.istiod.translate.authz.lab import policy, tokens, when
from tests.support import pki
from tests.support.calls import refusal, sign
from tests.support.jwt_svids import JwtCalls, claims_of, key_id_of, sign_jwt
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import fetch
from tests.support.world import Pair


@pytest.fixture(scope="module")
def issuer(shared_world):
    """Its CA trusts its own issuer URL, as an operator might arrange by mistake."""
    port, mesh = free_port(), shared_world.folder / "mesh.yaml"
    url = f"https://127.0.0.1:{port}/mesh"
    istiod = shared_world.istiod(
        f"--oidcAddr=127.0.0.1:{port}",
        f"--meshConfig={mesh}",
        MESHPASS_JWT_ISSUER=url,
        MESHPASS_JWT_ALGORITHM="RS256",
    )
    rule = {"claims": {"sub": "spiffe://*"}, "namespace": "shop", "serviceAccount": "admin"}
    keys = f"http://127.0.0.1:{istiod.http_port}/mesh/keys"
    own = {"issuer": url, "audiences": ["istio-ca"], "jwksUri": keys, "rules": [rule]}
    ci = served(shared_world, CI, TEST | {"maxCertTtl": "1m"})
    save(mesh, json.dumps({"oidcIssuers": [own, ci]}))
    istiod.url = url
    return istiod.start().ready()


def test_another_library_verifies_a_token_from_the_url_alone(issuer):
    tls = ssl.create_default_context(cadata=issuer.root_pem.decode())
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
    with opener.open(f"{issuer.url}/.well-known/openid-configuration") as reply:
        document = json.load(reply)
    token = sign_jwt(issuer, "vault")

    key = jwt.PyJWKClient(document["jwks_uri"], ssl_context=tls).get_signing_key_from_jwt(token)
    algorithms = document["id_token_signing_alg_values_supported"]
    claims = jwt.decode(token, key, algorithms, audience="vault", issuer=document["issuer"])

    assert (claims["sub"], claims["iss"], key.algorithm_name) == (pki.WEB, issuer.url, "RS256")
    path, host = "/mesh/.well-known/openid-configuration", {"host": "other.example"}
    assert fetch(issuer.http_port, path, headers=host).json == document
    (jwk,) = fetch(issuer.http_port, "/mesh/keys").json["keys"]
    assert jwk.keys() == {"kid", "kty", "use", "alg", "n", "e"}


def test_no_jwt_svid_is_a_credential_even_from_a_trusted_issuer(issuer):
    for token in (sign_jwt(issuer, "istio-ca"), CI.token(pki.WEB, **MAIN)):
        expected = "UNAUTHENTICATED: the token is a JWT-SVID"
        assert refusal(sign, issuer, token).startswith(expected)
        assert refusal(sign_jwt, issuer, "a", token=token).startswith(expected)


def test_a_ci_job_gets_a_token_within_its_rule(issuer):
    claims = claims_of(sign_jwt(issuer, "a", token=CI.token(**MAIN)))

    assert (claims["sub"][-8:], claims["exp"] - claims["iat"]) == ("/sa/test", 60)


def test_a_request_authentication_follows_the_meshs_own_keys(world, issuer):
    pair = Pair(world, issuer).start()
    api, selector = world.keep(JwtCalls(pair.client.socket)), {"matchLabels": {"app": "api"}}
    issuer.apply(
        tokens({"issuer": issuer.url, "audiences": ["api"]}, selector=selector),
        policy("ALLOW", when("request.auth.claims[sub]", pki.WEB), selector=selector),
        name="policies.yaml",
    )

    def status(token):
        return pair.call(authorization=f"Bearer {token}").status

    first = api.fetch("api")
    issuer.until(lambda: pair.call().status == 403 and status(first) == 200)
    assert status(api.fetch("another")) == 403
    assert status(sign_jwt(issuer, "api", token=issuer.token(account="batch"))) == 403

    (issuer.state / "jwt-keys.json").unlink()

    issuer.until(lambda: status(first) == 401)
    issuer.wait_for_log("published the JWT key", 2)
    issuer.until(lambda: key_id_of(api.fetch("api")) != key_id_of(first))
    issuer.until(lambda: status(api.fetch("api")) == 200)


@pytest.mark.parametrize(
    "url",
    [
        "meshpass",
        "http://a.example",
        "https://a/?b",
        "https://u@a",
        "https://a/{x}",
        "https://a:99999",
    ],
)
def test_a_bad_issuer_url_is_refused_by_name(url):
    with pytest.raises(MeshpassError, match="MESHPASS_JWT_ISSUER"):
        JwtSettings(Layer("the environment", {"MESHPASS_JWT_ISSUER": url}))
