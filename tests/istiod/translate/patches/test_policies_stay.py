"""No patch takes away the filters that enforce policies and revocations."""

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz.slots import DOMAIN_SLOTS, HANDSHAKE_SLOT, SLOTS
from meshpass_istiod.xds.generators.draining.chains import HttpManager
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.patches.test_applying import (
    HTTP,
    MANAGER,
    gateway,
    http_filters,
    inbound_manager,
    parsed,
    sidecar,
)
from tests.support import manifests
from tests.support.extensions import at, envoy_filter, lua, patch, typed
from tests.support.views import config_of

NETWORK = "envoy.filters.network."
ROUTER = {"name": "router", "typed_config": typed("http.router.v3.Router")}
OWN_MANAGER = {
    "name": "own",
    "typed_config": typed(MANAGER, stat_prefix="a", route_config={}, http_filters=[ROUTER]),
}
OWN_PROXY = {
    "name": "own",
    "typed_config": typed("network.tcp_proxy.v3.TcpProxy", stat_prefix="a", cluster="a"),
}
OFF = {"@type": "envoy.config.route.v3.FilterConfig", "disabled": True}
LISTS = "MERGE_AND_REPLACE_LIST"
RULES = {x: [slot.name_for(x) for slot in SLOTS[x]][-5:] for x in SLOTS}


def on(name):
    return {"listener": {"filterChain": {"filter": {"name": NETWORK + name}}}}


def listener(name, port):
    address = {"socket_address": {"address": "0.0.0.0", "port_value": port}}
    return {"name": name, "address": address, "filter_chains": [{"filters": [OWN_PROXY]}]}


def merging(operation, **fields):
    return patch({"typed_config": typed(MANAGER, **fields)}, "NETWORK_FILTER", operation)


def assert_enforces(found):
    """The chain for Envoy's own port leads nowhere, and has no slots."""
    chains = [
        x
        for x in found.filter_chains
        if x.filters and b"BlackHole" not in x.filters[-1].typed_config.value
    ]
    assert chains
    for chain in chains:
        lists, traffic = [chain.filters], Traffic.TCP
        if (config := chain.filters[-1].typed_config).Is(HttpManager.DESCRIPTOR):
            manager, traffic = HttpManager.FromString(config.value), Traffic.HTTP
            lists = [
                manager.http_filters,
                *(x.filters for x in manager.upgrade_configs if x.filters),
            ]
        for filters in lists:
            assert [x.name for x in filters[:-1] if x.name in RULES[traffic]] == RULES[traffic]


@pytest.mark.parametrize("namespace", ["shop", "istio-system"])
@pytest.mark.parametrize(
    "entry",
    [
        patch(None, operation="REMOVE", listener=at(f"{HTTP}rbac")),
        patch(None, "NETWORK_FILTER", "REMOVE", **on("rbac")),
        patch(OWN_MANAGER, "NETWORK_FILTER", "REPLACE", **on("http_connection_manager")),
        patch(OWN_PROXY, "NETWORK_FILTER", "REPLACE", **on("http_connection_manager")),
        merging(LISTS, http_filters=[ROUTER]),
        merging("MERGE", upgrade_configs=[{"upgrade_type": "h", "filters": [ROUTER]}]),
        patch({"filters": [OWN_MANAGER]}, "FILTER_CHAIN", LISTS),
        patch({"filters": [OWN_PROXY]}, "FILTER_CHAIN", "ADD"),
        patch({"filter_chains": [{"filters": [OWN_PROXY]}]}, "LISTENER", LISTS),
    ],
)
def test_every_chain_keeps_the_rbac_slots(entry, namespace):
    item = envoy_filter(entry, namespace=namespace)

    assert_enforces(parsed(sidecar(item), Listener, "virtualInbound"))
    assert_enforces(parsed(gateway(item), Listener, "127.0.0.1_8443"))


@pytest.mark.parametrize(("name", "port"), [("virtualInbound", 1), ("other", 15006)])
def test_a_listener_that_takes_anothers_place_gets_its_slots(name, port):
    added = (patch(listener(*x), "LISTENER", "ADD") for x in ((name, port), ("new", 2)))

    view = sidecar(envoy_filter(*added))

    assert_enforces(parsed(view, Listener, name))
    assert len(parsed(view, Listener, "new").filter_chains[0].filters) == 1


def test_an_rbac_filter_that_a_patch_added_can_be_removed():
    removal = patch(None, operation="REMOVE", listener=at(f"{HTTP}rbac"))

    view = sidecar(envoy_filter(patch(lua(f"{HTTP}rbac", "")), removal))

    assert http_filters(view) == http_filters(sidecar())


def test_no_value_may_name_a_slot():
    slots = [slot.name_for(traffic) for traffic in SLOTS for slot in SLOTS[traffic]]
    for name in (*slots, *DOMAIN_SLOTS.values(), HANDSHAKE_SLOT):
        for entry in (
            patch(lua(name, "")),
            patch({"typedPerFilterConfig": {name: OFF}}, "HTTP_ROUTE", "MERGE"),
            merging("MERGE", route_config={"typed_per_filter_config": {name: OFF}}),
            merging(LISTS, http_filters=[lua(name, ""), ROUTER]),
        ):
            with pytest.raises(InvalidError, match=f"the filter {name} enforces policies"):
                config_of(envoy_filter(entry))


@pytest.mark.parametrize(
    ("policy_in", "filter_in", "stays"),
    [
        ("istio-system", "shop", True),
        ("istio-system", "istio-system", False),
        ("shop", "shop", False),
    ],
)
@pytest.mark.parametrize(
    ("name", "slot"), [("ext_authz", "http-custom"), ("jwt_authn", "http-jwt")]
)
def test_only_the_root_namespace_lifts_its_own_checks(name, slot, policy_in, filter_in, stays):
    policy = manifests.manifest("RequestAuthentication", "a", policy_in, jwtRules=[LOGIN.rule()])
    if name == "ext_authz":
        spec = {"action": "CUSTOM", "provider": {"name": "a"}, "rules": [{}]}
        policy = manifests.manifest("AuthorizationPolicy", "a", policy_in, **spec)

    def patched(entry):
        view = sidecar(policy, envoy_filter(entry, namespace=filter_in))
        assert ("enforces a mesh-wide policy" in str(view.warnings)) == stays
        return view

    for operation in ("REMOVE", "REPLACE"):
        view = patched(patch(operation=operation, listener=at(HTTP + name)))
        assert (slot in http_filters(view).split()) == stays
    view = patched(patch({"typed_per_filter_config": {HTTP + name: OFF}}, "VIRTUAL_HOST", "MERGE"))
    [host] = inbound_manager(view).route_config.virtual_hosts
    assert (slot not in host.typed_per_filter_config) == stays
    if name == "jwt_authn":
        value = {"typed_config": typed("http.jwt_authn.v3.JwtAuthentication", stat_prefix="mine")}
        view = patched(patch(value, operation="MERGE", listener=at(HTTP + name)))
        assert (b"mine" not in view.authorization_filters.table.resources[slot].body.value) == stays
