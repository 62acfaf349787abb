"""Routes for what files cannot declare, or a bound port cannot show: read with no proxy."""

from envoy.config.route.v3.route_components_pb2 import Route
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.sidecar import Egress, Sidecar
from meshpass_istiod.model.services import Port, Service
from meshpass_istiod.translate.routes import route_tables
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from meshpass_istiod.xds.generators.proxyless.grpc_routes import grpc_routes
from meshpass_istiod.xds.generators.routes import route_configurations as routes
from meshpass_istiod.xds.generators.routes.route_configurations import route_configuration
from tests.support.manifests import manifest
from tests.support.views import config_of

DOMAIN = "cluster.local"


def kube(name, namespace="shop", port=80, protocol=Protocol.HTTP, **fields):
    host = f"{name}.{namespace}.svc.{DOMAIN}"
    return Service(namespace, host, (Port("main", port, protocol),), short_name=name, **fields)


def to(host, **destination):
    return {"route": [{"destination": {"host": host, **destination}}]}


def rule(name, *hosts, namespace="shop", **spec):
    return manifest("VirtualService", name, namespace, hosts=list(hosts), **spec)


def scope_of(services, *objects, captured=True, hosts=("*/*",)):
    rules = Rules(config_of(*objects), MeshConfig(), DOMAIN)
    sidecar = Sidecar(egress=(Egress(hosts=hosts),))
    return SidecarScope(
        ScopeKey("shop", (), captured, (4,)), sidecar, rules, ServiceDirectory(services)
    )


def resource_for(scope, port=80, name=None):
    [imports] = scope.imports
    services = [
        item
        for item in imports.services.values()
        if not item.alias_for and item.ports[0].number == port
    ]
    name = name or str(port)
    return route_configuration(name, route_tables.http_hosts(scope, imports, name, port, services))


def clusters_by_domain(scope, port=80, name=None):
    hosts = RouteConfiguration.FromString(resource_for(scope, port, name).body.value).virtual_hosts
    found = [(domain, host.routes[0].route.cluster) for host in hosts for domain in host.domains]
    assert len(dict(found)) == len(found), "Envoy rejects a domain that stands twice"
    return dict(found)


def cluster(service, port=80, subset=""):
    return f"outbound|{port}|{subset}|{service.host}"


def test_only_its_own_namespace_knows_a_service_by_its_bare_name():
    api = kube("api", "team", addresses=("10.0.0.1", "fd00::A", "10.1.0.0/16"))

    assert clusters_by_domain(scope_of([api])) == {"*": "PassthroughCluster"} | dict.fromkeys(
        [api.host, f"{api.host}.", "api.team", "api.team.svc", "10.0.0.1", "[fd00::a]"],
        cluster(api),
    )


def test_an_unknown_host_is_refused_where_it_cannot_be_passed_on():
    [host] = RouteConfiguration.FromString(
        resource_for(scope_of([], captured=False)).body.value
    ).virtual_hosts

    assert host.routes[0].direct_response.status == 502


def test_a_host_outranks_anothers_short_name_and_an_address_goes_to_the_first():
    api, twin = (kube(name, addresses=("10.0.0.1",)) for name in ("api", "twin"))
    entry = Service("shop", "api.shop", api.ports)

    found = clusters_by_domain(scope_of([api, twin, entry, entry._replace(host="*")]))

    assert (found["api.shop"], found["10.0.0.1"]) == (cluster(entry), cluster(api))


def test_a_headless_service_takes_its_pods_names():
    db = kube("db", resolution="NONE")

    found = clusters_by_domain(scope_of([db]))

    assert found["*.db"] == found[f"*.{db.host}"] == cluster(db)


def test_a_services_own_address_takes_any_host():
    api = kube("api", protocol=Protocol.SNIFFED)

    assert clusters_by_domain(scope_of([api]), name=f"{api.host}:80") == {"*": cluster(api)}


def test_an_alias_leads_to_its_target_and_takes_the_targets_rule():
    api = kube("api", "team")
    near = kube("near", alias_for=api.host)._replace(ports=())
    far = kube("far", alias_for=near.host)
    outside = kube("outside", alias_for="example.com")
    loop = kube("loop", alias_for=f"loop.shop.svc.{DOMAIN}")
    canary = rule("api", "api", namespace="team", http=[to("api", subset="v2")])
    services = [api, near, far, outside, loop, kube("web")]

    found = clusters_by_domain(scope_of(services, canary, rule("web", "web", http=[to("far")])))

    assert found["near"] == found["far"] == cluster(api, subset="v2")
    assert found["web"] == cluster(api)
    assert not found.keys() & {"outside", "loop"}
    assert clusters_by_domain(scope_of(services, hosts=("./*",)))["near"] == cluster(api)


def test_a_host_with_no_service_is_routed_on_port_80_to_its_destinations_only_port():
    api = kube("api", port=9080)
    scope = scope_of([api], rule("nice", "nice.example", "*.nice.example", "::1", http=[to("api")]))

    found = clusters_by_domain(scope)

    assert found["nice.example"] == found["*.nice.example"] == found["[::1]"] == cluster(api, 9080)
    assert "nice.example" not in clusters_by_domain(scope, 9080)


def test_an_egress_takes_rules_by_namespace_and_reaches_their_destinations():
    api, far, other = kube("api"), kube("far", "team"), kube("other", "team")
    foreign = rule("a", api.host, namespace="team", http=[to(other.host)])

    scope = scope_of(
        [api, far, other], foreign, rule("b", "api", http=[to(far.host)]), hosts=("./*",)
    )

    assert clusters_by_domain(scope)["api"] == cluster(far)
    assert scope.services.keys() == {api.host, far.host}


def test_a_new_service_and_rule_build_one_virtual_host(monkeypatch):
    def build(names):
        rules = [rule(name, name, http=[to(name)]) for name in names]
        scope = scope_of([kube("plain"), *map(kube, names)], *rules)
        return scope, resource_for(scope)

    before = build("ab")
    built, translate = [], routes.envoy_routes
    monkeypatch.setattr(routes, "envoy_routes", lambda item: built.append(item) or translate(item))

    assert build("ab")[1] is before[1]
    assert build("abc")[1].version != before[1].version
    assert [item.backends[0].cluster for item in built] == [cluster(kube("c"))]


def test_a_tcp_route_for_a_subnet_leaves_the_rest_to_the_service():
    db, replica = (kube(name, protocol=Protocol.TCP) for name in ("db", "replica"))
    match = {"match": [{"destinationSubnets": ["10.1.0.0/16"]}]}
    scope = scope_of([db, replica], rule("db", "db", tcp=[to("replica") | match, to("db") | match]))

    assert route_tables.opaque_routes(scope, scope.imports[0], db, 80) == [
        (((cluster(replica), 1),), (), ("10.1.0.0/16",), "shop"),
        (((cluster(db), 1),), (), (), ""),
    ]


def test_grpc_gets_only_what_it_takes():
    api = kube("api")
    refused = {"match": [{"uri": {"prefix": "/admin"}}], "directResponse": {"status": 403}}
    forwarded = to("api") | {
        "timeout": "1.5s",
        "fault": {"abort": {"grpcStatus": "UNAVAILABLE"}},
        "corsPolicy": {"allowOrigin": ["a"]},
    }
    scope = scope_of([api], rule("api", "api", http=[refused, forwarded]))

    first, second = (
        Route(**fields) for fields in grpc_routes(route_tables.proxyless_routing(scope, api, 80))
    )

    assert first.route.cluster == "BlackHoleCluster"
    assert second.route.max_stream_duration.max_stream_duration.ToMilliseconds() == 1500
    assert second.route.retry_policy.num_retries.value == 2
    assert list(second.typed_per_filter_config) == ["envoy.filters.http.fault"]
