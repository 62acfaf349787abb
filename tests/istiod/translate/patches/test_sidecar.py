"""Through a real Envoy: a sidecar's patches, and what becomes of one that cannot be applied."""

import pytest

from tests.istiod.translate.authz.lab import (
    CHECKS,
    HTTP,
    OPEN,
    OTHER_HTTP,
    TCP,
    Call,
    Lab,
    operation,
    policy,
)
from tests.support.captured import CLOSED
from tests.support.extensions import answering, at, envoy_filter, invalid, lua, patch, typed
from tests.support.programs import run
from tests.support.waiting import until
from tests.support.web import fetch

pytestmark = pytest.mark.system

INBOUND, OUTBOUND = {"context": "SIDECAR_INBOUND"}, {"context": "SIDECAR_OUTBOUND"}
BROKEN = lua("gate", "this is not Lua")
UNTOUCHED = [200, 200, OPEN]


@pytest.fixture(scope="module")
def running(shared_world):
    return Lab(shared_world)


@pytest.fixture
def lab(running):
    yield running
    apply(running, until_it=UNTOUCHED)
    until(lambda: "x-all" not in call_out(running).headers)


def outcomes(lab):
    return [lab.outcome(Call(port=port)) for port in (HTTP, OTHER_HTTP, TCP)]


def apply(lab, *objects, until_it=None):
    lab.istiod.apply(
        policy("DENY", operation(ports=["1"]), name="z"), *objects, name="filters.yaml"
    )
    if until_it:
        until(lambda: outcomes(lab) == until_it)


def status(lab):
    return run("meshpass", "status", "--state-dir", lab.istiod.state)


def call_out(lab, host="checks.shop.mesh"):
    return lab.server.call(lambda: fetch(80, address=CHECKS, headers={"host": host}))


def adding_header(name):
    return {"response_headers_to_add": [{"header": {"key": name, "value": "1"}}]}


def test_a_filter_runs_on_its_side_of_the_authorization_slots(lab):
    deny = policy("DENY", operation(paths=["/"]))
    for operation_, expected in (("INSERT_BEFORE", 418), ("INSERT_AFTER", 403)):
        listener = at("envoy.filters.http.rbac", portNumber=HTTP)
        gate = patch(answering(418), operation=operation_, listener=listener, **INBOUND)

        apply(lab, deny, envoy_filter(gate), until_it=[expected, 403, CLOSED])

    until(lambda: lab.outcome(Call(path="/other")) == 418)


def test_a_local_rate_limit_is_set_on_the_host_with_istios_name(lab):
    always = {"default_value": {"numerator": 100}, "runtime_key": "on"}
    limit = typed("http.local_ratelimit.v3.LocalRateLimit", stat_prefix="limit")
    bucket = {"token_bucket": {"max_tokens": 1, "fill_interval": "1h"}}
    per_route = {"limit": limit | bucket | {"filter_enabled": always, "filter_enforced": always}}
    host = {"vhost": {"name": f"inbound|http|{HTTP}"}}
    patches = (
        patch({"name": "limit", "typed_config": limit}, **INBOUND),
        patch({"typedPerFilterConfig": per_route}, "HTTP_ROUTE", "MERGE", routeConfiguration=host),
    )

    apply(lab, envoy_filter(*patches), until_it=[429, 200, OPEN])


def test_a_routes_rbac_rules_apply_and_lift_no_policy(lab):
    def setting(**fields):
        rules = {"envoy.filters.http.rbac": typed("http.rbac.v3.RBACPerRoute", **fields)}
        value, match = {"typed_per_filter_config": rules}, {"portNumber": HTTP}
        return envoy_filter(patch(value, "HTTP_ROUTE", "MERGE", routeConfiguration=match))

    apply(lab, setting(rbac={"rules": {"action": "ALLOW"}}), until_it=[403, 200, OPEN])
    apply(lab, policy("DENY", operation(paths=["/"])), setting())

    until(lambda: lab.outcome(Call(path="/other")) == 200)
    until(lambda: outcomes(lab) == [403, 403, CLOSED])


def test_a_policy_outlasts_a_removal_of_rbac_and_a_new_list_of_filters(lab):
    router = {"name": "router", "typed_config": typed("http.router.v3.Router")}
    manager = typed(
        "network.http_connection_manager.v3.HttpConnectionManager", http_filters=[router]
    )
    patches = (
        patch({"typed_config": manager}, "NETWORK_FILTER", "MERGE_AND_REPLACE_LIST", **INBOUND),
        patch(None, "NETWORK_FILTER", "REMOVE", listener=at("", "envoy.filters.network.rbac")),
        patch(answering(418), listener={"portNumber": HTTP}, **INBOUND),
    )

    apply(lab, policy("DENY", {}), envoy_filter(*patches), until_it=[418, 403, CLOSED])


def test_lua_calls_a_service_that_the_application_never_has(lab):
    call = (
        'local r = h:httpCall("outbound|80||checks.shop.mesh", {[":method"] = "GET",'
        ' [":path"] = "/check/admin", [":authority"] = "a"}, "", 5000)'
        ' h:respond({[":status"] = r[":status"]}, "")'
    )

    apply(lab, envoy_filter(patch(lua("ask", call), **INBOUND)), until_it=[402, 402, OPEN])


def test_an_extension_config_fills_a_filter(lab):
    source = {"config_source": {"ads": {}}, "type_urls": [typed("http.lua.v3.Lua")["@type"]]}
    found = patch({"name": "gate", "config_discovery": source}, **INBOUND)
    for config, expected in ((answering(418), 418), (answering(451), 451)):
        item = envoy_filter(found, patch(config, "EXTENSION_CONFIG", "ADD"))
        apply(lab, item, until_it=[expected, expected, OPEN])

    apply(lab, envoy_filter(found, patch(BROKEN, "EXTENSION_CONFIG", "ADD")))

    lab.istiod.wait_for_log("shop/gate: Envoy rejects it: .*last good version")
    until(lambda: outcomes(lab) == [451, 451, OPEN])


def test_outbound_resources_are_patched_as_they_are_loaded(lab):
    added = {
        "name": "added",
        "domains": ["added.example"],
        "routes": [{"match": {"prefix": "/"}, "direct_response": {"status": 418}}],
    }
    host = {"vhost": {"name": "checks.shop.mesh:80"}}
    rename = 'if h:headers():get("host") == "old" then h:headers():replace("host", "new") end'
    patches = [
        patch(adding_header("x-all"), "ROUTE_CONFIGURATION", "MERGE", **OUTBOUND),
        patch(adding_header("x-host"), "VIRTUAL_HOST", "MERGE", routeConfiguration=host),
        patch(lua("rename", rename + " h:clearRouteCache()"), **OUTBOUND),
    ]

    apply(lab, envoy_filter(*patches))
    until(lambda: {"x-all", "x-host"} <= call_out(lab).headers.keys())
    assert {"x-all", "x-host"} & call_out(lab, "unknown.example").headers.keys() == {"x-all"}
    until(lambda: '"rename"' in lab.admin("/config_dump?resource=dynamic_listeners"))
    assert call_out(lab, "old").status == 200

    apply(lab, envoy_filter(*patches, patch(added, "VIRTUAL_HOST", "ADD", **OUTBOUND)))
    until(lambda: call_out(lab, "added.example").status == 418)
    assert "x-host" in call_out(lab).headers


def test_a_rejected_patch_to_a_host_is_left_out_and_the_others_stay(lab):
    # Envoy refuses a route that changes a pseudo-header.
    rejected = patch({"request_headers_to_remove": [":path"]}, "HTTP_ROUTE", "MERGE", **OUTBOUND)
    good = patch(adding_header("x-all"), "VIRTUAL_HOST", "MERGE", **OUTBOUND)

    apply(lab, envoy_filter(rejected, name="bad"), envoy_filter(good, name="good"))

    lab.istiod.wait_for_log("shop/bad: Envoy rejects it: .*it is not applied")
    until(lambda: "x-all" in call_out(lab, "first.example").headers)
    until(lambda: "x-all" in call_out(lab).headers)
    assert "shop/good" not in lab.istiod.log


def test_a_guard_with_no_anchor_denies_its_port(lab):
    listener = at("acme.login", portNumber=HTTP)
    gate = patch(lua("gate", ""), operation="INSERT_BEFORE", listener=listener)

    apply(lab, envoy_filter(gate), until_it=[403, 200, OPEN])

    found = status(lab)
    assert (found.returncode, "has no filter acme.login" in found.stdout) == (3, True)


def test_a_patch_that_matches_nothing_is_reported(lab):
    # No request shows when it is gone, so as `gate` it could be the next test's last good version.
    apply(lab, envoy_filter(patch(answering(418), listener={"portNumber": 4444}), name="idle"))

    lab.istiod.wait_for_log(r"shop/idle: spec.configPatches\[0\] matches nothing")
    assert "matches nothing" in status(lab).stdout
    assert outcomes(lab) == UNTOUCHED


def test_a_rejected_guard_denies_until_a_good_version_which_then_stays(lab):
    def version(value):
        return envoy_filter(patch(value, listener={"portNumber": HTTP}, **INBOUND))

    innocent = envoy_filter(
        patch(
            answering(451, "other"),
            listener={"filterChain": {"name": "virtualInbound-catchall-http"}},
        ),
        name="other",
    )

    apply(lab, version(BROKEN), innocent, until_it=[403, 451, OPEN])
    until(lambda: "so the ports that it matches are denied" in status(lab).stdout)
    apply(lab, version(answering(418)), innocent, until_it=[418, 451, OPEN])

    apply(lab, version(BROKEN))  # the other filter's removal still gets through
    until(lambda: "last good version stays" in status(lab).stdout)
    until(lambda: outcomes(lab) == [418, 200, OPEN])
    apply(lab, invalid(version(answering(402))))
    lab.istiod.wait_for_log("shop/gate: spec.priority")
    until(lambda: outcomes(lab) == [418, 200, OPEN])


def test_a_rejected_network_guard_closes_its_port(lab):
    unknown = {"@type": "type.googleapis.com/xds.type.v3.TypedStruct", "type_url": "acme.Gate"}
    gate = patch(
        {"name": "a", "typed_config": unknown},
        "NETWORK_FILTER",
        listener={"portNumber": TCP},
        **INBOUND,
    )

    apply(lab, envoy_filter(gate), until_it=[200, 200, CLOSED])
