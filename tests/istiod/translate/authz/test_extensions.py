"""Which ports a WasmPlugin or an invalid EnvoyFilter denies, since it cannot be applied."""

import pytest

from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.authz.selection import GatewayPorts, PolicyIndex
from tests.e2e.replicas.test_labels import of, served
from tests.istiod.check.checking import assert_says, lines
from tests.support.extensions import LUA, invalid_filter, patch, typed, waived, wasm_plugin

ALL, NONE = "all", set()
EDGE = GatewayPorts(((443, 8443),), has_proxy_protocol=False)
MANAGER = "network.http_connection_manager.v3.HttpConnectionManager"


def denied(item, namespace="shop", labels=None, gateway=None):
    workload = Workload(namespace, pairs_of(labels or {"app": "api"}))
    effective = PolicyIndex(served(item), MeshConfig(), {}).effective_policy_of(
        workload, gateway=gateway
    )
    ports = set()
    for rule in (rule for policy in effective.enforced("DENY") for rule in policy.rules):
        if not (questions := rule.operations[0]):
            return ALL
        ports.update(map(int, questions[0].values))
    return ports


def of_type(name, **fields):
    return {"name": "custom", "typed_config": typed(name, **fields)}


def as_struct(name, type_name):
    struct = {"@type": "type.googleapis.com/udpa.type.v1.TypedStruct"}
    return {"name": name, "typed_config": struct | {"type_url": f"type.googleapis.com/{type_name}"}}


def per_route(config):
    return patch({"typed_per_filter_config": {"a": config}}, "HTTP_ROUTE", "MERGE")


WASM = "envoy.extensions.filters.http.wasm.v3.Wasm"
RESTRICTING = {
    **{
        name: patch(of_type(f"http.{name}.v3.Config"))
        for name in (
            *("rbac", "ext_authz", "jwt_authn", "lua", "oauth2", "basic_auth", "api_key_auth"),
            *("ext_proc", "wasm", "csrf", "not_yet_invented"),
        )
    },
    "camel case": patch({"name": "a", "typedConfig": typed("http.rbac.v3.RBAC")}),
    "a harmless name": patch(LUA | {"name": "envoy.filters.http.cors"}),
    "a name alone": patch({"name": "envoy.ext_authz"}),
    "a struct": patch(as_struct("a", WASM)),
    "a vendor's": patch(as_struct("envoy.filters.http.cors", "acme.Gate")),
    "discovered": patch({"name": "a", "config_discovery": {"config_source": {"ads": {}}}}),
    "network": patch(of_type("network.rbac.v3.RBAC"), "NETWORK_FILTER"),
    "nested": patch(of_type(MANAGER, httpFilters=[LUA]), "NETWORK_FILTER", "MERGE"),
    "in a chain": patch({"filters": [of_type("network.ext_authz.v3.ExtAuthz")]}, "FILTER_CHAIN"),
    "per route": per_route(typed("http.rbac.v3.RBACPerRoute")),
    "a refusal": patch({"direct_response": {"status": 403}}, "HTTP_ROUTE"),
    "a removed route": patch(None, "HTTP_ROUTE", "REMOVE"),
    "client certificates": patch(
        {"transport_socket": {"typed_config": {"require_client_certificate": True}}}, "FILTER_CHAIN"
    ),
    "its class": patch() | {"patch": {"filterClass": "AUTHZ", "value": {"name": "istio.stats"}}},
    "a mistyped target": patch(apply_to="HTTP_FILTR", context="SIDECAR_INBOUN"),
    "a mistyped patch": {"applyTo": "HTTP_FILTER", "pach": {"value": LUA}},
}
OTHERS = {
    "stats": patch(as_struct("istio.stats", "stats.PluginConfig")),
    "older stats": patch(as_struct("istio.stats", WASM)),
    "metadata": patch(
        as_struct("istio.metadata_exchange", "envoy.tcp.metadataexchange.config.MetadataExchange"),
        "NETWORK_FILTER",
    ),
    "compression": patch(of_type("http.compressor.v3.Compressor")),
    "a rate limit": per_route(typed("http.local_ratelimit.v3.LocalRateLimit")),
    "a setting": patch(of_type(MANAGER, max_request_headers_kb=96), "NETWORK_FILTER", "MERGE"),
    "a buffer": patch({"per_connection_buffer_limit_bytes": 1}, "LISTENER", "MERGE"),
    "the PROXY protocol": patch(
        {"name": "envoy.filters.listener.proxy_protocol"}, "LISTENER_FILTER"
    ),
    "a cluster": patch({"name": "ext_authz", "a": {"validation_context": {"b": 1}}}, "CLUSTER"),
    "a filter that nothing names": patch(apply_to="EXTENSION_CONFIG"),
    "switched off": per_route(typed("http.ext_authz.v3.ExtAuthzPerRoute", disabled=True)),
    "a removed filter": patch(None, operation="REMOVE"),
    "no patch": {"applyTo": "HTTP_FILTER"},
    "outbound": patch(context="SIDECAR_OUTBOUND"),
}


def test_only_a_patch_that_may_refuse_callers_denies():
    found = {name: denied(invalid_filter(item)) for name, item in (RESTRICTING | OTHERS).items()}

    assert found == dict.fromkeys(RESTRICTING, ALL) | dict.fromkeys(OTHERS, NONE)


def on_port(number, **fields):
    return {"ports": [{"number": number}], **fields}


@pytest.mark.parametrize(
    ("item", "inbound", "at_gateway"),
    [
        (invalid_filter(patch(context="SIDECAR_INBOUND")), ALL, NONE),
        (invalid_filter(patch(context="GATEWAY")), NONE, ALL),
        (invalid_filter(patch(listener={"portNumber": 80})), {80}, {80}),
        (invalid_filter(patch(listener={"filter_chain": {"destination_port": 80}})), {80}, {80}),
        (invalid_filter(patch(listener={"portNumber": "eighty"})), ALL, ALL),
        (invalid_filter(patch(apply_to="LISTENER_FILTER", listener={"portNumber": 80})), ALL, {80}),
        (invalid_filter(patch(listener={"portNumber": 80}), OTHERS["stats"]), {80}, {80}),
        (
            invalid_filter(
                RESTRICTING["per route"] | {"match": {"routeConfiguration": {"portNumber": 443}}}
            ),
            {443},
            {443, 8443},
        ),
        (invalid_filter(patch()) | {"kind": "Envoyfiltr"}, ALL, ALL),
        (invalid_filter() | {"spec": {"configPatchs": [patch(context="GATEWAY")]}}, NONE, ALL),
        (invalid_filter() | {"spec": {"filters": [{}]}}, ALL, ALL),
        (wasm_plugin(phase="AUTHN"), ALL, ALL),
        (wasm_plugin(phase="AUTHZ", match=[on_port(80, mode="SERVER")]), {80}, NONE),
        (wasm_plugin(phase="AUTHZ", match=[{"mode": "CLIENT"}, on_port(80)]), {80}, ALL),
        (wasm_plugin(phase="UNSPECIFIED_PHASE"), ALL, ALL),
        (wasm_plugin(phase="AUTHN") | {"kind": "FutureExtension"}, ALL, ALL),
        (wasm_plugin(phase="STATS"), NONE, NONE),
        (wasm_plugin(), ALL, ALL),
        (of("old", invalid_filter(patch())), ALL, ALL),
        (waived(invalid_filter(patch())), NONE, NONE),
        (waived(wasm_plugin(phase="AUTHN")), NONE, NONE),
        (waived(invalid_filter(patch()), "false"), ALL, ALL),
    ],
)
def test_it_denies_the_ports_that_it_matches(item, inbound, at_gateway):
    assert (denied(item), denied(item, gateway=EDGE)) == (inbound, at_gateway)


def test_a_client_cannot_choose_another_port_by_the_proxy_protocol():
    item = invalid_filter(patch(listener={"portNumber": 8443}))

    assert denied(item, gateway=EDGE._replace(has_proxy_protocol=True)) == ALL


TARGET = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}
WORKLOADS = {
    "api": ("shop", {"app": "api"}),
    "edge": ("shop", {"gateway.networking.k8s.io/gateway-name": "edge"}),
    "bank": ("bank", {"app": "api"}),
}
API = {"labels": {"app": "api"}}


@pytest.mark.parametrize(
    ("item", "names"),
    [
        (invalid_filter(patch()), "api edge"),
        (invalid_filter(patch(), workloadSelector=API), "api"),
        (invalid_filter(patch(), workload_selector=API), "api"),
        (invalid_filter(patch(), workloadSelector={"labels": {"app": "api\u00a0"}}), "api edge"),
        (invalid_filter(patch(), namespace="istio-system"), "api edge bank"),
        (invalid_filter(patch(), namespace="istio-system", workloadSelector=API), "api bank"),
        (invalid_filter(patch(), targetRefs=[TARGET | {"namespace": "shop"}]), "edge"),
        (invalid_filter(patch(), targetRefs=[{"kind": "Service", "name": "api"}]), ""),
        (wasm_plugin(phase="AUTHN", selector={"matchLabels": {"app": "api"}}), "api"),
        (wasm_plugin(phase="AUTHN", targetRef=TARGET), "edge"),
    ],
)
def test_it_denies_the_workloads_that_it_selects(item, names):
    assert [
        name for name, workload in WORKLOADS.items() if denied(item, *workload)
    ] == names.split()


def test_the_check_says_what_each_does():
    found = lines(
        invalid_filter(patch()),
        invalid_filter(OTHERS["stats"], name="stats"),
        waived(wasm_plugin(phase="AUTHN")),
    )

    assert_says(
        found,
        ("error", "EnvoyFilter shop/gate", "spec.priority", "are denied"),
        ("error", "EnvoyFilter shop/stats", "it is not served"),
        ("warning", "WasmPlugin shop/gate", "ignored as meshpass.io/ignore-unsupported asks"),
    )
