"""Which rule holds, and the fields that requests on loopback cannot show."""

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.model.services import Endpoint, Port, Service, pairs_of
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from tests.istiod.translate.outbound.rules import policy, rule
from tests.support import manifests
from tests.support.views import config_of

IDENTITY = "spiffe://cluster.local/ns/shop/sa/api"
API = Service("shop", "api.mesh", (Port("main", 80, Protocol.HTTP),), identities=(IDENTITY,))
PROXIED = Endpoint(80, "10.0.0.1", 8080, (("version", "v1"),), "east/one", has_sidecar=True)
BARE = Endpoint(80, "10.0.0.2", 8080, (("version", "v2"),), "west/one")


def scope_of(*objects, namespace="shop", labels=None, **mesh):
    rules = Rules(config_of(*objects), MeshConfig(**mesh), "cluster.local")
    seen = tuple(pair for pair in pairs_of(labels or {}) if pair[0] in rules.label_keys)
    return SidecarScope(
        ScopeKey(namespace, seen, True, (4,)), Sidecar(), rules, ServiceDirectory(())
    )


def clusters_of(scope, service):
    return scope.outbound_service(service).clusters((4,))


def assignments_of(scope, service, members, locality):
    return scope.outbound_service(service).assignments(members, scope.scope_key.caller_in(locality))


def clusters(scope, service=API):
    """By subset."""
    return {
        item.name.split("|")[2]: Cluster.FromString(item.body.value)
        for item in clusters_of(scope, service)
    }


def endpoints(scope, *members):
    (resource,) = assignments_of(scope, API, members, "")
    groups = ClusterLoadAssignment.FromString(resource.body.value).endpoints
    return [item for group in groups for item in group.lb_endpoints]


def context_of(socket):
    return UpstreamTlsContext.FromString(socket.typed_config.value)


def peers_of(socket):
    combined = context_of(socket).common_tls_context.combined_validation_context
    names = combined.default_validation_context.match_typed_subject_alt_names
    return [(field.name, value) for name in names for field, value in name.matcher.ListFields()]


def marked(name, namespace, **spec):
    """A rule for api.mesh that shows by its subset."""
    return rule(name, namespace, **{"host": "api.mesh", "subsets": [{"name": name}]} | spec)


CLIENTS = marked("clients", "web")
OWNERS = marked("owners", "shop")
ROOTS = marked("roots", "istio-system", host="*.mesh")
CANARY = {"matchLabels": {"track": "canary"}}


@pytest.mark.parametrize(
    ("objects", "subsets"),
    [
        ([CLIENTS, OWNERS, ROOTS], ["clients"]),
        ([OWNERS, ROOTS], ["owners"]),
        ([ROOTS, marked("strangers", "other")], ["roots"]),
        ([OWNERS, marked("wide", "web", host="*")], ["wide"]),
        ([marked("wide", "web", host="*"), marked("narrow", "web", host="*.mesh")], ["narrow"]),
        ([marked("loud", "web", host="API.mesh")], ["loud"]),
        ([marked("private", "shop", exportTo=["."]), ROOTS], ["roots"]),
        ([marked("shared", "shop", exportTo=["web"]), ROOTS], ["shared"]),
        ([CLIENTS, marked("more", "web")], ["clients", "more"]),
        ([CLIENTS, marked("picked", "web", workloadSelector=CANARY)], ["picked"]),
        (
            [OWNERS, marked("others", "web", workloadSelector={"matchLabels": {"a": "b"}})],
            ["owners"],
        ),
        ([marked("foreign", "shop", workloadSelector=CANARY)], []),
    ],
)
def test_the_search_order(objects, subsets):
    scope = scope_of(*objects, namespace="web", labels={"track": "canary"})

    assert list(clusters(scope)) == ["", *subsets]


def test_the_mesh_can_keep_rules_to_their_namespace():
    private = {"default_destination_rule_export_to": (".",)}

    assert "owners" in clusters(scope_of(OWNERS, **private))
    assert "owners" not in clusters(scope_of(OWNERS, namespace="web", **private))


def test_a_short_host_is_in_the_rules_namespace():
    service = API._replace(host="api.shop.svc.cluster.local")
    scope = scope_of(
        marked("owners", "shop", host="api"), marked("clients", "web", host="api"), namespace="web"
    )

    assert list(clusters(scope, service)) == ["", "owners"]


def test_the_oldest_policy_wins_a_merge():
    first = rule("a", host="api.mesh", trafficPolicy={"loadBalancer": {"simple": "RANDOM"}})
    second = rule("b", host="api.mesh", trafficPolicy={"loadBalancer": {"simple": "ROUND_ROBIN"}})

    scope = scope_of(second, first)

    assert clusters(scope)[""].lb_policy == Cluster.RANDOM
    assert "shop/b: trafficPolicy gives way" in str(*scope.rules.warnings)


def test_a_subset_replaces_sections_and_a_port_replaces_them_all():
    in_turn = {"loadBalancer": {"simple": "ROUND_ROBIN"}}
    base = {
        "loadBalancer": {"simple": "RANDOM"},
        "connectionPool": {"tcp": {"connectTimeout": "1s"}},
    }
    on_port = {"portLevelSettings": [{"port": {"number": 80}} | in_turn]}
    subsets = [{"name": "a", "trafficPolicy": in_turn}, {"name": "b", "trafficPolicy": on_port}]

    found = clusters(
        scope_of(rule("api", trafficPolicy=base, subsets=subsets), connect_timeout="7s")
    )

    assert {
        name: (item.lb_policy, item.connect_timeout.seconds) for name, item in found.items()
    } == {
        "": (Cluster.RANDOM, 1),
        "a": (Cluster.ROUND_ROBIN, 1),
        "b": (Cluster.ROUND_ROBIN, 7),
    }


def test_only_the_meshs_own_identities_take_its_aliases():
    service = API._replace(identities=(IDENTITY, "spiffe://partner/ns/a/sa/b"))

    (match,) = clusters(scope_of(trust_domain_aliases=("old",)), service)[
        ""
    ].transport_socket_matches

    assert peers_of(match.transport_socket) == [
        ("exact", IDENTITY),
        ("exact", "spiffe://old/ns/shop/sa/api"),
        ("exact", "spiffe://partner/ns/a/sa/b"),
    ]
    assert context_of(match.transport_socket).sni == "outbound_.80_._.api.mesh"


def test_automatic_mtls_is_for_the_mesh_and_can_be_turned_off():
    assert not clusters(scope_of(), API._replace(in_mesh=False))[""].transport_socket_matches
    assert not clusters(scope_of(enable_auto_mtls=False))[""].transport_socket_matches


def test_an_endpoint_whose_port_has_mtls_disabled_is_reached_in_plain_text():
    selector = {"matchLabels": {"version": "v1"}}
    off = manifests.mtls("STRICT", selector=selector, portLevelMtls={"8080": {"mode": "DISABLE"}})

    found = endpoints(scope_of(off), PROXIED, PROXIED._replace(port=9090))

    assert [item.HasField("metadata") for item in found] == [False, True]


@pytest.mark.parametrize(
    ("members", "is_mutual"), [((PROXIED,), True), ((PROXIED, BARE), False), ((), False)]
)
def test_a_headless_service_gets_mtls_if_all_its_members_have_a_sidecar(members, is_mutual):
    scope = scope_of(rule("api", subsets=[{"name": "v1", "labels": {"version": "v1"}}]))

    found = clusters(scope, API._replace(resolution="NONE", members=members)).values()

    assert [(item.type, item.HasField("transport_socket")) for item in found] == [
        (Cluster.ORIGINAL_DST, is_mutual)
    ] * 2


def test_an_alias_has_no_cluster():
    alias = API._replace(alias_for="other.mesh")

    assert clusters_of(scope_of(), alias) == assignments_of(scope_of(), alias, (), "") == []


def test_an_unhealthy_endpoint_is_never_used_in_a_panic():
    members = (PROXIED, BARE._replace(is_healthy=False))
    usual, panicking = (
        scope_of(),
        scope_of(policy("api", outlierDetection={"minHealthPercent": 40})),
    )

    assert [item.health_status for item in endpoints(usual, *members)] == [0, 2]
    assert clusters(usual)[""].common_lb_config.HasField("healthy_panic_threshold")
    assert clusters(usual)[""].common_lb_config.healthy_panic_threshold.value == 0
    assert len(endpoints(panicking, *members)) == 1
    assert clusters(panicking)[""].common_lb_config.healthy_panic_threshold.value == 40


def test_proxies_of_all_localities_share_an_assignment_unless_outliers_are_detected():
    def distinct(scope):
        places = ("east/one", "west/one")
        return len({assignments_of(scope, API, (PROXIED, BARE), place)[0] for place in places})

    assert distinct(scope_of()) == 1
    assert distinct(scope_of(policy("api", outlierDetection={}))) == 2


def test_namespaces_share_a_services_assignments_unless_a_rule_sets_them_apart():
    subsets = [{"name": "v1", "labels": {"version": "v1"}}]
    rules = scope_of(rule("api", exportTo=["."], subsets=subsets)).rules

    scopes = [
        SidecarScope(ScopeKey(name, (), True, (4,)), Sidecar(), rules, ServiceDirectory([API]))
        for name in ("shop", "one", "other")
    ]
    own, one, other = (assignments_of(scope, API, (), "") for scope in scopes)

    assert one is other
    assert (len(own), len(one)) == (2, 1)


def test_an_unchanged_cluster_is_not_built_again_for_new_rules():
    shares = {"distribute": [{"from": "*", "to": {"east/*": 100}}]}
    manifest = policy("api", loadBalancer={"localityLbSetting": shares})

    before = clusters_of(scope_of(manifest), API)

    assert clusters_of(scope_of(manifest, rule("other")), API)[0] is before[0]


@pytest.mark.parametrize(
    ("host", "protocol", "tls", "peers"),
    [
        ("db.test", Protocol.TCP, {}, [("exact", "db.test")]),
        ("*.db.test", Protocol.TCP, {}, [("suffix", ".db.test")]),
        ("api.test", Protocol.HTTP, {"sni": "edge.test"}, [("exact", "edge.test")]),
        (
            "api.test",
            Protocol.HTTP,
            {"sni": "edge.test", "caCertificates": "/ca.pem"},
            [("exact", "edge.test")],
        ),
    ],
)
def test_the_systems_roots_never_vouch_for_just_any_name(host, protocol, tls, peers):
    service = Service("shop", host, (Port("main", 443, protocol),), in_mesh=False)
    scope = scope_of(rule("all", host="*", trafficPolicy={"tls": {"mode": "SIMPLE"} | tls}))

    assert peers_of(clusters(scope, service)[""].transport_socket) == peers
