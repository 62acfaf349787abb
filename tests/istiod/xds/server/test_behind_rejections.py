"""A resource that Envoy rejects keeps no new guard, policy or revocation from taking effect."""

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds.type_urls import FILTERS, LISTENER, ROUTES
from meshpass._internal.xds.variants import DELTA, VARIANTS
from meshpass_istiod.xds.server.session import Session
from tests.istiod.translate.authz.test_drainer import SIDECAR, naming
from tests.istiod.translate.telemetry.lab import telemetry, using
from tests.support import manifests, xds
from tests.support.extensions import at, envoy_filter, patch
from tests.support.simulation import Proxy, Replica
from tests.support.views import config_of, view_of

LOGS = telemetry(accessLogging=[using("envoy", match={"mode": "SERVER"})])
MESH = (manifests.service("web", 80), manifests.workload("web", 8080))


def has_logs(body):
    return b"access_loggers.stdout" in body


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda item: item.name)
@pytest.mark.parametrize(
    "guard", [patch(), patch(operation="INSERT_AFTER", listener=at("acme.login"))]
)
async def test_a_guard_that_the_old_listener_lacks_denies_until_it_arrives(variant, guard):
    older = envoy_filter(patch(), name="older")
    replica = Replica([*MESH, older])
    proxy = await Proxy(variant, replica, is_bad=has_logs).settle()

    async def denied_by(*objects):
        replica.apply([*MESH, older, *objects])
        view = (await proxy.settle()).stream.served.view
        return [x.name for x in view.authorization_filters.effective_policy.enforced("DENY")]

    assert await denied_by(LOGS) == []
    assert await denied_by(LOGS, envoy_filter(guard)) == ["unsupported EnvoyFilter gate"]
    assert "rejects virtualInbound for another reason" in str(proxy.stream.served.view.warnings)
    assert await denied_by(envoy_filter(guard)) == []


def accepted(session, view, is_bad):
    """Answers all that is due, and returns the bodies that were not rejected."""
    taken = []
    session.look_again_at_all()
    while due := session.responses(view.tables, view.authorization_filters):
        for type_url, item in due:
            response = DELTA.parse_response(item.payload)
            answer = DELTA.request(type_url=type_url, response_nonce=response.nonce)
            if any(is_bad(body.value) for body in xds.bodies(response)):
                answer.error_detail.message = "it cannot be decoded"
            else:
                taken += xds.bodies(response)
            session.receive(answer)
    return taken


def view(*objects, **node):
    return view_of(config_of(SIDECAR, *objects), "api", "api", labels={"app": "api"}, **node)


def test_a_policy_drains_the_chains_of_a_rejected_listener():
    session, names = Session(DELTA), view().authorization_filters.table.resources
    session.receive(DELTA.request(type_url=LISTENER))
    session.receive(DELTA.request(type_url=FILTERS, resource_names_subscribe=list(names)))
    accepted(session, view(), has_logs)
    accepted(session, view(LOGS), has_logs)

    taken = accepted(session, view(LOGS, naming("DENY", "web")), has_logs)

    [listener] = (Listener.FromString(x.value) for x in taken if x.type_url == LISTENER)
    assert any(chain.metadata.filter_metadata for chain in listener.filter_chains)
    assert session.subscriptions[LISTENER].rejection


def test_a_grpc_server_that_rejects_its_policies_refuses_every_call():
    session = Session(DELTA)
    session.receive(DELTA.request(type_url=ROUTES, resource_names_subscribe=["inbound"]))
    accepted(session, view(is_proxyless=True), has_logs)

    denying = view(naming("DENY", "web"), is_proxyless=True)
    [body] = accepted(session, denying, lambda body: b"sa/web" in body)

    assert not RouteConfiguration.FromString(body.value).virtual_hosts[0].routes
