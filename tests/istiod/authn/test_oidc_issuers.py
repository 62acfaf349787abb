"""Other systems' tokens, such as a CI job's, with rules from their claims to an identity."""

import json
import time
from contextlib import suppress

import grpc
import pytest

from meshpass._internal.certificates import dns_names_of, expires_at
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from tests.istiod.ca.server.grants import audit_of, istiod_with, renew
from tests.istiod.translate.authz.issuers import TokenIssuer
from tests.support import pki
from tests.support.calls import refusal, sign

CI, CLOUD = TokenIssuer("https://ci.example"), TokenIssuer("https://cloud.example")
MAIN = {"aud": "mesh", "repository_id": "7", "ref": "refs/heads/main", "protected": "true"}
DEPLOY = {
    "claims": {"repository_id": 7, "ref": ["refs/heads/main", "refs/tags/*"], "protected": True},
    "namespace": "shop",
    "serviceAccount": "deploy",
    "dnsNames": ["deploy.shop.example"],
}
TEST = {"claims": {"repository_id": "7"}, "namespace": "shop", "serviceAccount": "test"}
BATCH = {
    "claims": {"machine.project": "shop", "groups": "batch"},
    "namespace": "shop",
    "serviceAccount": "batch",
    "maxCertTtl": "5m",
}


def entry(issuer, *rules, **fields):
    return {"issuer": issuer.name, "audiences": ["mesh"], "rules": rules, **fields}


def served(world, issuer, *rules):
    keys = world.application()
    keys.routes["/keys"] = lambda _: (200, issuer.jwks.encode(), {})
    return entry(issuer, *rules, jwksUri=f"http://127.0.0.1:{keys.port}/keys")


@pytest.fixture(scope="module")
def ca(shared_world):
    issuers = [served(shared_world, CI, DEPLOY, TEST), served(shared_world, CLOUD, BATCH)]
    return istiod_with(shared_world, {"oidcIssuers": issuers})


@pytest.mark.parametrize(
    ("token", "account", "lifetime"),
    [
        (CI.token(**MAIN), "deploy", 900),
        (CI.token(**MAIN | {"ref": "refs/tags/v1"}), "deploy", 900),
        (CI.token(**MAIN | {"ref": "refs/heads/main2"}), "test", 900),
        (CI.token(**MAIN | {"protected": False}), "test", 900),
        (CLOUD.token(aud="mesh", machine={"project": "shop"}, groups=["a", "batch"]), "batch", 300),
    ],
    ids=["branch", "prefix", "other branch", "boolean", "nested and listed"],
)
def test_the_first_rule_that_matches_gives_a_short_certificate(ca, token, account, lifetime):
    leaf, _ = sign(ca, token, validity_duration=pki.DAY)

    assert pki.uri_of(leaf) == f"spiffe://cluster.local/ns/shop/sa/{account}"
    assert dns_names_of(leaf) == ["deploy.shop.example"] * (account == "deploy")
    assert expires_at(leaf) == pytest.approx(time.time() + lifetime, abs=30)
    assert audit_of(ca, leaf)["oidc_subject"] == "ann"


@pytest.mark.parametrize(
    ("token", "reason"),
    [
        (CI.token(**MAIN | {"repository_id": "70"}), "no rule for https://ci.example"),
        (CI.token("system:serviceaccount:shop:web", aud="mesh"), "no rule"),
        (CLOUD.token(**MAIN), "no rule for https://cloud.example"),
        (CLOUD.token(**MAIN, iss=CI.name), "not signed by https://ci.example"),
        (CI.token(**MAIN | {"aud": "other"}), "not for the audience mesh"),
        (CI.token(**MAIN, lifetime=-1), "expired"),
        (CI.token(**MAIN, iss="https://other.example"), "not from an issuer"),
    ],
    ids=["claim", "subject", "other's rules", "other's key", "audience", "expired", "issuer"],
)
def test_any_other_token_is_refused(ca, token, reason):
    said = refusal(sign, ca, token)

    assert said.startswith("UNAUTHENTICATED")
    assert reason in said
    assert token.split(".")[1] not in said + ca.log


def test_the_certificate_cannot_renew_itself(ca):
    key = pki.new_key()
    leaf, root = sign(ca, CI.token(**MAIN), csr=pki.csr_for(key))

    assert "cannot renew itself" in refusal(renew, ca, pki.Leaf(key, [leaf], root))


def test_issuers_come_and_go_with_the_settings(world):
    istiod = istiod_with(world, {"oidcIssuers": [served(world, CI, TEST)]})
    assert sign(istiod, CI.token(**MAIN))
    new = served(world, CLOUD, TEST)

    istiod.set_mesh({"oidcIssuers": [new]})

    assert istiod.until(lambda: signs(istiod, CLOUD.token(**MAIN)), "the new issuer")
    assert "not from an issuer" in refusal(sign, istiod, CI.token(**MAIN))


def signs(istiod, token):
    with suppress(grpc.RpcError):
        return sign(istiod, token)


@pytest.mark.parametrize(
    ("issuers", "problem"),
    [
        ([entry(CI, TEST | {"claims": {}})], "needs a claim"),
        ([entry(CI, TEST | {"claims": {"aud": "mesh"}})], "needs a claim"),
        ([entry(CI, TEST | {"claims": {"sub": "*"}})], "only at its end"),
        ([entry(CI, TEST | {"claims": {"sub": "repo:*:main"}})], "only at its end"),
        ([entry(CI, TEST | {"claims": {"sub": []}})], "empty value"),
        ([entry(CI, TEST | {"claims": {"sub": "a", "ref": ""}})], "empty value"),
        ([entry(CI, TEST | {"claims": {"sub": "a", "ref": None}})], "claims"),
        ([entry(CI, TEST | {"maxTtl": "1m"})], "maxTtl"),
        ([entry(CI, TEST | {"namespace": "a/sa/b"})], "namespace"),
        ([entry(CI, TEST, audiences=[])], "audiences"),
        ([entry(CI, TEST, jwksUri="http://ci.example/keys")], "must be https"),
        ([entry(CI, TEST), entry(CI, DEPLOY)], "twice"),
    ],
)
def test_a_rule_that_could_admit_too_much_is_an_error(issuers, problem):
    with pytest.raises(MeshpassError, match=f"mesh.yaml: .*{problem}"):
        parse_mesh_config(json.dumps({"oidcIssuers": issuers}), "mesh.yaml")
