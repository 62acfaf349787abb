"""grpcio's own xDS server enforces the policies."""

import itertools

import grpc
import pytest

from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.authz.lab import operation, policy, source, tokens, when
from tests.support import pki
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.waiting import until

METHOD = "/example.Hello/WhoAmI"
WEB = source(serviceAccounts=["web"])
TOKEN = source(requestPrincipals=["*"])
TAG = {"x-tag": "red"}


class Mesh:
    def __init__(self, world):
        self.istiod = world.istiod().start().ready()
        self.pair = ProxylessPair(world, self.istiod).start()
        self._callers, self._numbers = world.keep(Callers(self.pair.client)), itertools.count()
        until(self.admits, "the server to serve")

    def admits(self, **headers):
        outcome, _ = self._callers.call(f"api.shop.mesh:{self.pair.port}", **headers)
        return {pki.WEB: True, grpc.StatusCode.PERMISSION_DENIED.name: False}.get(outcome)

    def enforce(self, *objects):
        """By way of a known state that differs from them, so that their arrival shows."""
        self.istiod.apply(policy("AUDIT"), name="access.yaml")
        until(lambda: self.admits(probe="1"), "the last policies to go")
        marker = policy("DENY", when("request.headers[probe]", "*"), name="marker")
        self.istiod.apply(*objects, marker, name="access.yaml")
        until(lambda: self.admits(probe="1") is False, "the policies to arrive")


@pytest.fixture(scope="module")
def mesh(shared_world):
    return Mesh(shared_world)


EVERY_FIELD = {
    "from": [
        {
            "source": {
                "principals": ["*/sa/web"],
                "namespaces": ["sh*"],
                "notNamespaces": ["bank"],
                "ipBlocks": ["127.0.0.0/8"],
                "remoteIpBlocks": ["127.0.0.0/8"],
            }
        }
    ],
    **operation(hosts=["API.shop.*"], methods=["POST"], paths=["/example.Hello/{*}"], notPorts=[1]),
    "when": [
        {"key": "destination.ip", "values": ["127.0.0.1"]},
        {"key": "request.headers[X-Tag]", "values": ["r*"]},
    ],
}
CASES = {
    "ALLOW with no rules": ([policy("ALLOW")], {}, False),
    "ALLOW for the caller": ([policy("ALLOW", WEB)], {}, True),
    "ALLOW for another": ([policy("ALLOW", source(namespaces=["bank"]))], {}, False),
    "every field holds": ([policy("ALLOW", EVERY_FIELD)], TAG, True),
    "one field fails": ([policy("ALLOW", EVERY_FIELD)], {"x-tag": "blue"}, False),
    "a forwarded call's address is unknown": (
        [policy("ALLOW", EVERY_FIELD)],
        TAG | {"x-forwarded-for": "127.0.0.1"},
        False,
    ),
    "DENY beats ALLOW": (
        [policy("ALLOW", WEB), policy("DENY", operation(paths=[METHOD]))],
        {},
        False,
    ),
    "DENY for another method": ([policy("DENY", operation(paths=["/other/*"]))], {}, True),
    "dry runs and audits": (
        [policy("ALLOW", dry_run="true"), policy("DENY", {}, dry_run="true"), policy("AUDIT", {})],
        {},
        True,
    ),
    "ALLOW for a token": ([policy("ALLOW", TOKEN)], LOGIN.bearer(), False),
    "ALLOW for all but a token": (
        [policy("ALLOW", source(notRequestPrincipals=["a/b"]))],
        {},
        False,
    ),
    "ALLOW for a token or the caller": (
        [policy("ALLOW", {"from": TOKEN["from"] + WEB["from"]})],
        {},
        True,
    ),
    "DENY for a claim": ([policy("DENY", when("request.auth.claims[a]", "b"))], {}, False),
    "DENY for a server name": ([policy("DENY", when("connection.sni", "a"))], {}, False),
    "DENY for a header that gRPC hides": (
        [policy("DENY", when("request.headers[grpc-a]", "b"))],
        {},
        False,
    ),
    "CUSTOM": ([policy("CUSTOM", {}, provider={"name": "p"})], {}, False),
    "CUSTOM for another method": (
        [policy("CUSTOM", operation(paths=["/x"]), provider={"name": "p"})],
        {},
        True,
    ),
    "no token": ([tokens(LOGIN.rule())], {}, True),
    "an unchecked token": ([tokens(LOGIN.rule())], LOGIN.bearer(), False),
    "a forged claim": ([tokens(LOGIN.rule(outputPayloadToHeader="X-Tag"))], TAG, False),
    "an invalid policy": ([policy("ALLOW", WEB, rulez=[])], {}, False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_server_enforces(mesh, case):
    objects, headers, is_admitted = CASES[case]

    mesh.enforce(*objects)

    assert mesh.admits(**headers) is is_admitted
    assert "rejected" not in mesh.istiod.log


def test_a_policy_changes_no_listener_and_says_what_grpc_cannot_check(mesh):
    def listeners_sent():
        return mesh.istiod.metrics()['pilot_xds_pushes{type="lds"}']

    before = listeners_sent()

    mesh.enforce(policy("DENY", TOKEN, name="anonymous"))

    assert listeners_sent() == before
    mesh.istiod.wait_for_log("shop/anonymous: request.auth.principal cannot be checked here")
