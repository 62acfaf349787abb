"""JWT-SVIDs from a real istiod, through a real agent."""

import json
import subprocess
import sys

import grpc
import jwt
import pytest

from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki
from tests.support.calls import refusal, stored
from tests.support.joining import Certs, join_token
from tests.support.jwt_svids import JwtCalls, claims_of, key_id_of, sign_jwt
from tests.support.programs import run, save

SPIFFE_CLIENT = """
import json, sys
from spiffe import JwtSource, JwtSvid, TrustDomain, WorkloadApiClient

domain = TrustDomain("cluster.local")
with WorkloadApiClient(socket_path="unix://" + sys.argv[1]) as client:
    svid = client.fetch_jwt_svid({"reports"})
    bundle = client.fetch_jwt_bundles().get_bundle_for_trust_domain(domain)
    source = JwtSource(client)
    followed = source.get_bundle_for_trust_domain(domain)
    found = [
        client.fetch_x509_svid(),
        client.validate_jwt_svid(svid.token, "reports"),
        JwtSvid.parse_and_validate(svid.token, bundle, {"reports"}),
        JwtSvid.parse_and_validate(svid.token, followed, {"reports"}),
    ]
    assert client.fetch_x509_bundles().get_bundle_for_trust_domain(domain).x509_authorities
    source.close()
print(json.dumps([str(item.spiffe_id) for item in found]))
"""


@pytest.fixture(scope="module")
def agent(shared_world, shared_istiod):
    return shared_world.agent(shared_istiod).start().ready()


@pytest.fixture(scope="module")
def api(shared_world, agent):
    return shared_world.keep(JwtCalls(agent.socket))


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"


def test_py_spiffe_uses_every_call(agent):
    output = subprocess.check_output(
        [sys.executable, "-c", SPIFFE_CLIENT, agent.socket], timeout=60
    )

    assert json.loads(output) == [pki.WEB] * 4


def test_a_token_is_cached_by_audience_and_audited_but_never_logged(api, agent, shared_istiod):
    token = api.fetch("b", "a")
    claims = claims_of(token)

    shared_istiod.wait_for_log(f"issued_jwt.*{claims.pop('jti')}")
    assert claims.pop("exp") - claims.pop("iat") == 300
    assert claims == {"iss": "spiffe://cluster.local", "sub": pki.WEB, "aud": ["a", "b"]}
    assert api.fetch("a", "b", spiffe_id=pki.WEB) == token != api.fetch("a")
    assert token.rpartition(".")[2] not in shared_istiod.log + agent.log


def test_the_command_prints_a_token(api, agent):
    def fetch(*arguments):
        return run("meshpass", "fetch", "--socket", agent.socket, *arguments)

    assert api.validate(fetch("--jwt", "reports").stdout.strip(), "reports") == pki.WEB
    assert json.loads(fetch("--jwt=b", "--jwt=a", "--json").stdout)["audiences"] == ["a", "b"]
    assert "an audience is required" in fetch("--jwt=").stderr


def test_bad_requests_are_refused_and_the_agent_serves_on(api, shared_istiod):
    for audiences in ([], [""], ["x" * 1_000_000], ["a"] * 17, ["a\x00"]):
        assert refusal(api.fetch, *audiences).startswith("INVALID_ARGUMENT")
        assert refusal(sign_jwt, shared_istiod, *audiences).startswith("INVALID_ARGUMENT")
    token = api.fetch(widest := '"' * 4096)
    for text, audience in (("", "a"), ("x" * 3_000_000, "a"), (token, ""), (token, "a")):
        assert refusal(api.validate, text, audience).startswith("INVALID_ARGUMENT")
    for method in ("FetchJWTSVID", "FetchJWTBundles", "ValidateJWTSVID"):
        assert "workload.spiffe.io: true' is missing" in refusal(api.call, method, b"", ())
        assert "cannot be read" in refusal(api.call, method, b"\xff")

    assert api.validate(token, widest) == pki.WEB


def test_signed_claims_that_a_reply_cannot_carry_are_refused(api, shared_istiod):
    token, (key,) = api.fetch("a"), stored(shared_istiod, "jwt-keys.json")["keys"]
    for claim in (json.loads("[" * 200 + "]" * 200), 10**400, "\ud800", {"\ud800": 1}):
        odd = jwt.encode(claims_of(token) | {"odd": claim}, key["key"], "ES256")
        assert refusal(api.validate, odd, "a").startswith("INVALID_ARGUMENT")


def test_nobody_gets_a_token_for_another_identity(api, shared_istiod):
    other = f"{pki.WEB}-admin"

    assert refusal(api.fetch, "a", spiffe_id=other).startswith("PERMISSION_DENIED")
    assert "no token for another id" in refusal(sign_jwt, shared_istiod, "a", spiffe_id=other)
    for token in ("forged", join_token(shared_istiod)):
        assert refusal(sign_jwt, shared_istiod, "a", token=token).startswith("UNAUTHENTICATED")


def test_certs_serves_tokens_within_its_grant_until_it_is_revoked(world, shared_istiod, api):
    socket, db = world.folder / "socket", "spiffe://cluster.local/ns/shop/sa/db"
    certs = Certs(world, join_token(shared_istiod, max_lifetime=200), f"--socket={socket}")
    certs.start().ready()
    own = world.keep(JwtCalls(socket))
    token = own.fetch("a")

    assert api.validate(token, "a") == own.validate(token, "a") == db
    assert claims_of(token)["exp"] - claims_of(token)["iat"] == 200

    Operator(world, "--state-dir", shared_istiod.state)("revoke", f"--identity={db}", "--force")

    certs.until(lambda: outcome(own.fetch, "a") != token)
    assert refusal(own.fetch, "a").startswith("PERMISSION_DENIED")
    certs.until(lambda: outcome(api.validate, token, "a").endswith("has been revoked"))


def test_tokens_and_keys_outlast_istiod(world, istiod):
    agent = world.agent(istiod).start().ready()
    api = world.keep(JwtCalls(agent.socket))
    token = api.fetch("a")
    agent.until(lambda: key_id_of(token) in (agent.store / "roots.json").read_text())

    istiod.kill()
    assert api.fetch("a") == token
    assert refusal(api.fetch, "b").startswith("UNAVAILABLE")
    agent.stop()
    agent.start()
    assert api.validate(token, "a") == pki.WEB

    istiod.start().ready()
    agent.ready()
    assert key_id_of(api.fetch("b")) == key_id_of(token)


def test_replicas_share_keys_through_a_rotation_a_compromise_and_damage(world):
    istiod = world.istiod(MESHPASS_JWT_KEY_NOTICE="2s").start().ready()
    replica = world.istiod(f"--state-dir={istiod.state}", **istiod.variables)
    replica.state, ca = istiod.state, Operator(world, "--state-dir", istiod.state)
    replica.start().ready()
    agent = world.agent(istiod).start().ready()
    api = world.keep(JwtCalls(agent.socket))
    updates, token = api.key_ids(), api.fetch("a")
    assert next(updates) == [first := key_id_of(token)] == [key_id_of(sign_jwt(replica, "a"))]

    ca("rotate", "--force")
    kept, second = next(updates)
    assert kept == first
    replica.until(lambda: key_id_of(sign_jwt(replica, "a")) == second)
    assert api.validate(token, "a") == pki.WEB

    ca("rotate", "--compromised", "--force")
    agent.until(lambda: "not signed by a current key" in outcome(api.validate, token, "a"))
    assert outcome(api.fetch, "a") != token
    third = key_id_of(sign_jwt(istiod, "a"))
    assert third not in (first, second)

    save(file := istiod.state / "jwt-keys.json", "{")
    istiod.wait_for_log("cannot keep the JWT keys: .*jwt-keys.json is damaged")
    assert (key_id_of(sign_jwt(istiod, "a")), file.read_text()) == (third, "{")
    file.unlink()
    istiod.wait_for_log("the JWT keys are up to date")
    assert key_id_of(sign_jwt(istiod, "a")) != third


def test_under_another_ca_no_call_hangs(world, fake):
    api = world.keep(JwtCalls(world.agent(fake).start().ready().socket))

    assert refusal(api.fetch, "a").startswith("UNIMPLEMENTED: the server at")
    assert next(api.key_ids()) == []
