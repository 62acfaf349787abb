"""Which proxies and resources a patch reaches, and where in them it lands."""

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand.answers import empty_routes
from meshpass._proto.discovery_pb2 import DeltaDiscoveryRequest
from meshpass_agent.xds_proxy.on_demand.offline_session import OfflineSession
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.layers import ScopeResources, layers_of
from meshpass_istiod.translate.patches.selection import envoy_filters_in
from meshpass_istiod.translate.view_source import ViewSource
from meshpass_istiod.xds.generators.draining.chains import HttpManager
from tests.e2e.replicas.test_labels import of, served
from tests.istiod.check.checking import assert_says, deployment, istiod, lines, mesh_map
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.gateways import edge
from tests.support import cluster, manifests
from tests.support.extensions import at, envoy_filter, lua, patch, typed, waived
from tests.support.views import config_of, resources_in, view_of

HTTP = "envoy.filters.http."
MANAGER = "network.http_connection_manager.v3.HttpConnectionManager"
API = "outbound|80||api.shop.mesh"
MESH = (
    manifests.service("web", 80, addresses=["10.96.0.1"]),
    manifests.workload("web", 8080),
    manifests.service("api", 80, addresses=["10.96.0.2"]),
    manifests.workload("api", 8080, address="10.0.0.2"),
    manifests.service("db", 5432, "TCP", addresses=["10.96.0.3"]),
)
EDGE = (
    edge.gateway(
        edge.server(8080, "HTTP", "a.example"),
        edge.server(8443, "HTTPS", "a.example", mode="SIMPLE", credentialName="a"),
    ),
    edge.bound(
        "a",
        "a.example",
        http=[
            edge.saying("hi", name="hi", match=[{"uri": {"exact": "/hi"}}]),
            edge.to("api", name="rest"),
        ],
    ),
)
TYPES = (type_urls.LISTENER, type_urls.ROUTES, type_urls.CLUSTER)


def sidecar(*objects, **node):
    return view_of(config_of(*MESH, *objects), captured=True, **node)


def gateway(*objects, **node):
    config = config_of(*MESH, *EDGE, *objects)
    return view_of(
        config, "edge", "edge", labels=edge.LABELS, address="10.0.0.9", is_gateway=True, **node
    )


def parsed(view, kind, name):
    url = type_urls.PREFIX + kind.DESCRIPTOR.full_name
    return kind.FromString(resources_in(view, url)[name].body.value)


def inbound_manager(view):
    chains = parsed(view, Listener, "virtualInbound").filter_chains
    chain = next(x for x in chains if x.filter_chain_match.destination_port.value == 8080)
    return HttpManager.FromString(chain.filters[-1].typed_config.value)


def http_filters(view):
    return " ".join(x.name.removeprefix(HTTP) for x in inbound_manager(view).http_filters)


def changed(view, plain):
    return {
        name
        for url in TYPES
        for before, after in [(resources_in(plain, url), resources_in(view, url))]
        for name in before.keys() | after.keys()
        if before.get(name) is not after.get(name)
    }


@pytest.mark.parametrize(
    ("operation", "anchor", "expected"),
    [
        ("INSERT_FIRST", "", "http-reserved-headers new http-custom-match"),
        ("INSERT_AFTER", "istio.metadata_exchange", "http-reserved-headers new http-custom-match"),
        ("INSERT_AFTER", f"{HTTP}ext_authz", "http-custom new http-jwt"),
        ("INSERT_BEFORE", f"{HTTP}jwt_authn", "http-custom new http-jwt"),
        ("INSERT_BEFORE", f"{HTTP}rbac", "http-jwt new http-audit"),
        ("INSERT_BEFORE", f"{HTTP}cors", "http-next-allow new router"),
        ("INSERT_BEFORE", "istio.stats", "http-next-allow new router"),
        ("INSERT_BEFORE", "envoy.router", "http-next-allow new router"),
        ("ADD", "", "http-next-allow new router"),
        ("REPLACE", f"{HTTP}jwt_authn", "http-custom new http-audit"),
        ("REPLACE", f"{HTTP}rbac", "http-jwt new http-audit http-deny http-allow"),
        ("REMOVE", f"{HTTP}jwt_authn", "http-custom http-audit"),
        (
            "INSERT_BEFORE",
            "acme.login",
            "unapplied-envoy-filter http-reserved-headers http-custom-m",
        ),
    ],
)
def test_istios_filter_names_stand_for_the_equivalent_place(operation, anchor, expected):
    entry = patch(lua("new", ""), operation=operation, listener=at(anchor))

    assert expected in http_filters(sidecar(envoy_filter(entry)))


def test_a_filter_class_gives_the_place():
    entry = patch(lua("new", ""), operation="ADD")
    entry["patch"]["filterClass"] = "AUTHN"

    assert "http-jwt new http-audit" in http_filters(sidecar(envoy_filter(entry)))


def test_filters_apply_by_priority_and_then_the_root_namespace_first():
    def adding(name, namespace, **spec):
        entry = patch(lua(name, ""), operation="ADD")
        return envoy_filter(entry, name=name, namespace=namespace, **spec)

    view = sidecar(
        adding("a", "istio-system", priority=1),
        adding("b", "shop"),
        adding("c", "istio-system", workloadSelector={"labels": {"app": "web"}}),
        adding("d", "shop", priority=-1),
    )

    assert http_filters(view).endswith("http-next-allow d c b a router")


@pytest.mark.parametrize(
    "item",
    [
        envoy_filter(patch(), namespace="bank"),
        envoy_filter(patch(), workloadSelector={"labels": {"app": "api"}}),
        envoy_filter(
            patch(),
            targetRefs=[{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "a"}],
        ),
        envoy_filter(patch(context="GATEWAY")),
        envoy_filter(patch(proxy={"proxyVersion": r"^1\.20"})),
        envoy_filter(patch(proxy={"metadata": {"TIER": "silver"}})),
    ],
)
def test_a_proxy_that_is_not_selected_keeps_the_shared_resources(item):
    node = {"version": "1.29.6", "metadata": (("TIER", "gold"),)}
    fitting = patch(proxy={"proxyVersion": r"^1\.29", "metadata": {"TIER": "gold"}})

    assert changed(sidecar(item, **node), plain := sidecar(**node)) == set()
    assert "virtualInbound" in changed(sidecar(envoy_filter(fitting), **node), plain)


BUFFER = {"per_connection_buffer_limit_bytes": 1}
HEADER = {"response_headers_to_remove": ["x-a"]}


@pytest.mark.parametrize(
    ("view", "entry", "names"),
    [
        (
            sidecar,
            patch(BUFFER, "LISTENER", "MERGE", listener={"name": "0.0.0.0_80"}),
            {"0.0.0.0_80"},
        ),
        (
            sidecar,
            patch(None, "LISTENER", "REMOVE", listener={"portNumber": 5432}),
            {"10.96.0.3_5432"},
        ),
        (sidecar, patch(listener={"filterChain": {"name": "0.0.0.0_8080"}}), {"virtualInbound"}),
        (
            sidecar,
            patch(BUFFER, "CLUSTER", "MERGE", cluster={"service": "web.shop.mesh"}),
            {"inbound|8080||", "outbound|80||web.shop.mesh"},
        ),
        (sidecar, patch(None, "CLUSTER", "REMOVE", cluster={"name": API}), {API}),
        (sidecar, patch({"name": "new"}, "CLUSTER", "ADD"), {"new"}),
        (
            sidecar,
            patch(
                HEADER,
                "VIRTUAL_HOST",
                "MERGE",
                routeConfiguration={"vhost": {"name": "inbound|http|80"}},
            ),
            {"virtualInbound"},
        ),
        (
            sidecar,
            patch(
                HEADER,
                "HTTP_ROUTE",
                "MERGE",
                routeConfiguration={"vhost": {"domainName": "api.shop.mesh"}},
            ),
            {"80"},
        ),
        (gateway, patch(listener={"filterChain": {"sni": "a.example"}}), {"127.0.0.1_8443"}),
        (
            gateway,
            patch(None, "FILTER_CHAIN", "REMOVE", listener={"portNumber": 8080}),
            {"127.0.0.1_8080"},
        ),
        (
            gateway,
            patch(HEADER, "ROUTE_CONFIGURATION", "MERGE", routeConfiguration={"portNumber": 8080}),
            {"http.8080.127.0.0.1"},
        ),
    ],
)
def test_a_match_changes_only_its_own_resources(view, entry, names):
    assert changed(view(envoy_filter(entry)), view()) == names


@pytest.mark.parametrize(
    "match",
    [
        {"name": "https.8443.https-8443-a-example.edge.shop.127.0.0.1"},
        {"gateway": "shop/edge", "portName": "https-8443-a-example", "portNumber": 8443},
    ],
)
def test_https_routes_have_istios_name(match):
    entry = patch(HEADER, "ROUTE_CONFIGURATION", "MERGE", routeConfiguration=match)

    [name] = changed(gateway(envoy_filter(entry)), gateway())

    assert name.startswith("https.")


def test_a_port_that_a_sidecar_declares_is_named_by_its_own_number():
    ingress = [{"port": {"number": 8080, "protocol": "HTTP", "name": "main"}}]
    declared = manifests.manifest("Sidecar", "web", ingress=ingress)
    host = {"vhost": {"name": "inbound|http|8080"}}
    item = envoy_filter(patch(HEADER, "VIRTUAL_HOST", "MERGE", routeConfiguration=host))

    assert changed(sidecar(declared, item), sidecar(declared)) == {"virtualInbound"}
    assert changed(sidecar(item), sidecar()) == set()


def test_routes_are_inserted_removed_and_merged():
    def to(name):
        return {
            "routeConfiguration": {"vhost": {"name": "a.example:8080", "route": {"name": name}}}
        }

    def new(name):
        return {"name": name, "match": {"prefix": "/"}, "direct_response": {"status": 200}}

    def routes(*patches):
        view = gateway(envoy_filter(*patches))
        return parsed(view, RouteConfiguration, "http.8080.127.0.0.1").virtual_hosts[0].routes

    found = routes(
        patch(new("after"), "HTTP_ROUTE", "INSERT_AFTER", **to("rest")),
        patch(new("before"), "HTTP_ROUTE", "INSERT_BEFORE", **to("rest")),
        patch(new("first"), "HTTP_ROUTE", "INSERT_FIRST", **to("rest")),
        patch(None, "HTTP_ROUTE", "REMOVE", **to("hi")),
    )
    direct, forwarding = routes(patch({"route": {"timeout": "500ms"}}, "HTTP_ROUTE", "MERGE"))

    assert [item.name for item in found] == ["first", "before", "rest", "after"]
    assert (direct.direct_response.status, forwarding.route.timeout.nanos) == (200, 5 * 10**8)


def test_a_merge_goes_into_a_connection_manager_and_a_transport_socket():
    settings = {"normalize_path": False, "upgrade_configs": [{"upgrade_type": "CONNECT"}]}
    manager = {"typed_config": typed(MANAGER, **settings)}
    tls = {"@type": type_urls.PREFIX + UpstreamTlsContext.DESCRIPTOR.full_name, "sni": "other"}
    for operation, upgrades in (("MERGE", 2), ("MERGE_AND_REPLACE_LIST", 1)):
        view = sidecar(
            envoy_filter(
                patch(manager, "NETWORK_FILTER", operation),
                patch(
                    {"transportSocket": {"typedConfig": tls}},
                    "CLUSTER",
                    operation,
                    cluster={"name": API},
                ),
            )
        )
        found, api = inbound_manager(view), parsed(view, Cluster, API)
        socket = api.transport_socket_matches[0].transport_socket
        context = UpstreamTlsContext.FromString(socket.typed_config.value)

        assert (found.normalize_path.value, len(found.upgrade_configs)) == (False, upgrades)
        assert (context.sni, context.HasField("common_tls_context")) == ("other", True)
        assert not api.HasField("transport_socket")


def test_an_added_tcp_log_is_spared_the_periodic_entries_of_the_metrics():
    value = {"typed_config": typed("network.tcp_proxy.v3.TcpProxy", access_log=[{"name": "own"}])}
    item = envoy_filter(patch(value, "NETWORK_FILTER", "MERGE"))

    listener = parsed(sidecar(item, agent_counts_traffic=True), Listener, "10.96.0.3_5432")

    proxy = TcpProxy.FromString(listener.default_filter_chain.filters[-1].typed_config.value)
    assert proxy.access_log[-1].name == "own"
    assert proxy.access_log[-1].filter.log_type_filter.exclude


def test_a_merge_into_the_jwt_filter_reaches_its_slot():
    tokens = manifests.manifest("RequestAuthentication", "a", jwtRules=[LOGIN.rule()])
    value = {"typed_config": typed("http.jwt_authn.v3.JwtAuthentication", stat_prefix="patched")}
    entry = patch(value, operation="MERGE", listener=at(f"{HTTP}jwt_authn"))

    view = sidecar(tokens, envoy_filter(entry))

    assert b"patched" in view.authorization_filters.table.resources["http-jwt"].body.value
    assert "unapplied" not in http_filters(view)


def test_a_merge_into_the_fault_filter_reaches_an_inbound_chain():
    abort = {"http_status": 418, "percentage": {"numerator": 100}}
    value = {"typed_config": typed("http.fault.v3.HTTPFault", abort=abort)}
    entry = patch(value, operation="MERGE", listener=at(f"{HTTP}fault"))

    view = sidecar(envoy_filter(entry))

    assert "unapplied" not in http_filters(view)
    fault = inbound_manager(view).http_filters[-2]
    assert HTTPFault.FromString(fault.typed_config.value).abort.http_status == 418


@pytest.mark.parametrize(
    ("name", "slot"), [("ext_authz", "http-custom"), ("jwt_authn", "http-jwt")]
)
def test_a_routes_settings_go_to_a_slot_unless_a_patch_adds_their_filter(name, slot):
    off = {"@type": "envoy.config.route.v3.FilterConfig", "disabled": True}
    setting = patch({"typed_per_filter_config": {HTTP + name: off}}, "VIRTUAL_HOST", "MERGE")

    def configured(*patches):
        [host] = inbound_manager(sidecar(envoy_filter(*patches))).route_config.virtual_hosts
        return {*host.typed_per_filter_config}

    assert configured(setting) == {HTTP + name, slot}
    assert configured(setting, patch(lua(HTTP + name, ""))) == {HTTP + name}


def test_a_new_policy_has_no_filter_read_again():
    config = config_of(envoy_filter(patch()))
    indexes = [PolicyIndex(config, MeshConfig(), {}) for _ in range(2)]

    [first], [second] = (envoy_filters_in(x).of(Workload("shop", ())) for x in indexes)

    assert first.patches is second.patches


def test_clusters_that_a_patch_may_call_are_required():
    def required(code, **annotations):
        item = envoy_filter(patch(lua("a", code)))
        item["metadata"]["annotations"] = annotations
        return sidecar(item).required_clusters

    every = {API, "outbound|80||web.shop.mesh", "outbound|5432||db.shop.mesh"}
    listed = {"envoyfilter.istio.io/referenced-services": "shop/api.shop.mesh"}

    assert required("") == set()
    assert required(f'h:httpCall("{API}")') == required("", **listed) == {API}
    assert required('h:httpCall("outbound|80||api." .. rest)') == every


def test_a_patch_gets_no_secret_but_those_beside_a_gateway():
    names = ("kubernetes://own", "kubernetes://bank/theirs", "kubernetes://secret:bank/theirs")
    common = {
        "tls_certificate_sds_secret_configs": [{"name": name} for name in names],
        "validation_context_sds_secret_config": {"name": "kubernetes://own-cacert"},
    }
    tls = {"@type": type_urls.PREFIX + UpstreamTlsContext.DESCRIPTOR.full_name}
    socket = {"name": "tls", "typed_config": tls | {"common_tls_context": common}}
    item = envoy_filter(patch({"name": "new", "transport_socket": socket}, "CLUSTER", "ADD"))

    view = gateway(item)

    added = view.secret_names - gateway().secret_names
    assert added == {"kubernetes://own", "kubernetes-roots://own-cacert"}
    assert all(x.encode() in resources_in(view, type_urls.CLUSTER)["new"].body.value for x in added)
    assert sidecar(item).secret_names == set()


def test_the_agents_copy_has_the_patches():
    added = {"name": "added", "domains": ["added.example"]}
    view = sidecar(
        envoy_filter(
            patch(context="SIDECAR_OUTBOUND"),
            patch(BUFFER, "CLUSTER", "MERGE"),
            patch(HEADER, "ROUTE_CONFIGURATION", "MERGE"),
            patch(HEADER, "VIRTUAL_HOST", "MERGE"),
            patch(added, "VIRTUAL_HOST", "ADD"),
        ),
        is_on_demand=True,
    )
    own = ScopeResources(view.outbound, view.assignments)
    layers = layers_of(own, None, view.proxy_options, None, view.patches.outbound)
    copy = {
        (entry.type_url, name): entry.resource.body.value
        for layer in layers
        for entry in filter(None, layer.entries())
        for name in entry.names
    }
    host = VirtualHost.FromString(copy[type_urls.VIRTUAL_HOST, "80/api.shop.mesh"])

    assert host.response_headers_to_remove == ["x-a"]
    assert (type_urls.VIRTUAL_HOST, "80/added.example") in copy
    assert b"x-a" in copy[type_urls.ROUTES, "80"]
    assert b"gate" in copy[type_urls.LISTENER, "0.0.0.0_80"]
    assert Cluster.FromString(copy[type_urls.CLUSTER, API]).per_connection_buffer_limit_bytes.value


def test_the_agent_answers_offline_with_a_ports_patched_routes():
    view = sidecar(envoy_filter(patch(HEADER, "ROUTE_CONFIGURATION", "MERGE")), is_on_demand=True)
    stored = {"80": view.patches.outbound.patched(empty_routes("80", is_alternate=False))}
    source = ViewSource(view, "/socket")
    source.find = lambda url, name: stored.get(name)
    session = OfflineSession("/socket", source)

    session.receive(DeltaDiscoveryRequest(type_url=type_urls.CLUSTER), 0)
    request = DeltaDiscoveryRequest(type_url=type_urls.ROUTES, resource_names_subscribe=["80"])
    session.receive(request, 0)

    assert b"x-a" in dict(session.responses(0))[type_urls.ROUTES]


def test_a_guard_denies_a_proxyless_server():
    view = sidecar(envoy_filter(patch()), is_proxyless=True)

    bodies = (item.body.value for item in view.inbound[type_urls.ROUTES].resources.values())
    assert any(b"unsupported EnvoyFilter gate" in body for body in bodies)
    assert "proxyless gRPC takes no patch" in str(view.warnings)


def test_only_a_guard_of_another_revision_applies():
    guard, other = envoy_filter(patch()), envoy_filter(patch(BUFFER, "CLUSTER", "MERGE"), name="b")

    assert [item.key.name for item in served(of("old", guard), of("old", other))] == ["gate"]


def test_the_check_applies_each_filter_to_the_workloads_that_it_has():
    call = lua("a", 'h:httpCall("outbound|80||gone.shop.mesh")')
    found = lines(
        deployment(),
        cluster.service("web"),
        *EDGE[:1],
        envoy_filter(patch(context="GATEWAY"), patch(context="SIDECAR_INBOUND"), name="good"),
        envoy_filter(patch(listener={"portNumber": 4444}), name="unmatched"),
        envoy_filter(patch(operation="INSERT_AFTER", listener=at("acme.login")), name="unanchored"),
        envoy_filter(patch(call), name="calling"),
        envoy_filter(patch(None, operation="REMOVE", listener=at(f"{HTTP}rbac")), name="open"),
        envoy_filter(patch(), name="alone", workloadSelector={"labels": {"app": "wbe"}}),
    )

    assert_says(
        [line for line in found if "EnvoyFilter" in line],
        ("note", "shop/unmatched", "matches nothing"),
        ("error", "shop/unanchored", "no filter acme.login", "denied"),
        ("shop/alone", "workload with app=wbe"),
        ("note", "shop/calling", "gone.shop.mesh"),
        ("warning", "shop/open", "revocations still apply"),
    )


def test_the_check_names_the_filters_that_an_upgrade_applies():
    def under(version, item):
        ours = istiod()
        ours["metadata"]["labels"] = {"app": "istiod", "app.kubernetes.io/version": version}
        return [x for x in lines(ours, mesh_map(), item) if "will be applied" in x]

    item = envoy_filter(patch())

    assert_says(under("0.1.0", item), ("warning", "EnvoyFilter shop/gate"))
    assert under("0.1.0", waived(item)) == under("0.2.0", item) == []
