"""grpcio's calls end in the same way under our istiod and under Istio's."""

import pytest

from tests.istiod.translate.authz.lab import policy, source, when
from tests.support import pki
from tests.support.manifests import manifest
from tests.support.proxyless import Callers, ProxylessPair
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.waiting import until

HOST = "api.shop.mesh"
ALWAYS = {"percentage": {"value": 100}}
ABORT = {"fault": {"abort": {"grpcStatus": "ABORTED"} | ALWAYS}}
# For each value of the header `lane`: what its route has, and how the call ends.
LANES = {
    "plain": ({}, pki.WEB),
    "aborted": (ABORT, "ABORTED"),
    "http-status": ({"fault": {"abort": {"httpStatus": 401} | ALWAYS}}, "UNAUTHENTICATED"),
    "slow": (
        {"fault": {"delay": {"fixedDelay": "5s"} | ALWAYS}, "timeout": "0.05s"},
        "DEADLINE_EXCEEDED",
    ),
    "denied": ({}, "PERMISSION_DENIED"),
    "for-another-caller": ({}, "PERMISSION_DENIED"),
}


def route(lane, **fields):
    match = [{"headers": {"lane": {"exact": lane}}}]
    return {"match": match, "route": [{"destination": {"host": HOST}}], **fields}


@pytest.mark.parametrize("whose", ["ours", pytest.param("Istio's", marks=needs_upstream)])
def test_routes_and_policies_decide_each_call(world, whose):
    is_ours = whose == "ours"
    istiod = world.istiod() if is_ours else world.keep(UpstreamIstiod(world.new_folder("istiod")))
    if is_ours:
        istiod.start().ready()  # it makes the key for the agents' tokens
    pair = ProxylessPair(world, istiod)
    routes = [route(lane, **fields) for lane, (fields, _) in LANES.items()]
    others = [lane for lane in LANES if lane != "for-another-caller"]
    istiod.apply(
        manifest("VirtualService", "api", hosts=[HOST], http=routes),
        policy("DENY", when("request.headers[lane]", "denied"), name="deny"),
        policy(
            "ALLOW",
            source(serviceAccounts=["web"]) | when("request.headers[lane]", *others),
            source(namespaces=["bank"]),
            name="allow",
        ),
        name="rules.yaml",
    )
    if not is_ours:
        istiod.start().ready()
    callers = world.keep(Callers(pair.start().client))

    def outcome(lane):
        return callers.call(f"{HOST}:{pair.port}", lane=lane)[0]

    until(lambda: outcome("denied") == "PERMISSION_DENIED", "the server to have the policies")

    assert {lane: outcome(lane) for lane in LANES} == {k: v for k, (_, v) in LANES.items()}
    assert outcome("with-no-route") == "UNAVAILABLE"
