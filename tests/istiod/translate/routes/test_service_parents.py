"""Whose calls a route with a Service as its parent changes, and the conditions that it gets."""

import pytest

from meshpass._internal.xds.type_urls import CLUSTER, ROUTES
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.node import ProxyNode
from tests.golden.render import node_message
from tests.istiod.translate.on_demand.test_same_answers import verify
from tests.istiod.translate.ownership.mesh import DOMAIN, PASSED_ON, Mesh, kube, made_in
from tests.istiod.translate.routes.gateway_api import backend, parent, route, rule
from tests.support.manifests import manifest
from tests.support.views import resources_in

PORTS = [
    {"name": "http", "port": 80},
    {"name": "http-admin", "port": 8080},
    {"name": "tcp", "port": 7000},
]
SERVICES = [
    kube("web", "10.1.0.1", ports=PORTS),
    kube("v1", "10.1.0.2"),
    kube("v2", "10.1.0.3"),
    kube("fake", "10.1.0.4", namespace="bank"),
]
PRODUCER = route("producer", [parent("web")], rule("/", "v1"))
CONSUMER = route(
    "consumer", [parent("web", namespace="shop", port=80)], rule("/", "fake"), namespace="bank"
)


def reached(mesh, namespace="shop", port=80):
    cluster = mesh.proxy(namespace).call("10.1.0.1", port, "web.shop.svc.cluster.local")
    return cluster.rpartition("|")[2].partition(".")[0]


def reasons(mesh, name):
    routes = mesh.snapshot.gateway_outcomes(lambda _: "").routes
    (outcome,) = (item for key, item in routes.items() if key.name == name)
    return [item.reason for item in outcome.parents[0].conditions]


def test_a_producer_routes_every_caller_and_a_consumer_only_its_own():
    mesh = Mesh(*SERVICES, PRODUCER, CONSUMER, default_virtual_service_export_to=(".",))

    assert [reached(mesh, name) for name in ("shop", "other", "bank")] == ["v1", "v1", "fake"]
    assert reached(mesh, "bank", 8080) == "v1"
    assert reasons(mesh, "consumer") == ["Accepted", "ResolvedRefs"]
    assert mesh.losses == []


def test_the_root_namespace_is_a_consumer_like_any_other():
    to_v2 = rule("/", backend("v2", namespace="shop"))
    root = route("root", [parent("web", namespace="shop")], to_v2, namespace="istio-system")
    mesh = Mesh(*SERVICES, root)

    assert [reached(mesh, name) for name in ("istio-system", "bank")] == ["v2", "web"]


@pytest.mark.parametrize("choice", [{"port": 8080}, {"sectionName": "http-admin"}])
def test_a_parent_can_name_one_port(choice):
    mesh = Mesh(*SERVICES, route("admin", [parent("web", **choice)], rule("/", "v2")))

    assert [reached(mesh, port=port) for port in (80, 8080)] == ["web", "v2"]


def test_a_grpc_route_displaces_an_http_route_on_its_ports():
    calls = route("calls", [parent("web", port=8080)], rule({}, "v2"), kind="GRPCRoute", year=2030)
    displaced = route("displaced", [parent("web", port=8080)], rule("/a", "v1"))
    mesh = Mesh(*SERVICES, PRODUCER, calls, displaced)

    assert [reached(mesh, port=port) for port in (80, 8080)] == ["v1", "v2"]
    found = [reasons(mesh, name)[0] for name in ("producer", "calls", "displaced")]
    assert found == ["Accepted", "Accepted", "Conflicted"]


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (parent("missing"), "NoMatchingParent"),
        (parent("web", port=81), "NoMatchingParent"),
        (parent("web", port=80, sectionName="http-admin"), "NoMatchingParent"),
        (parent("web", port=7000), "UnsupportedValue"),
        (parent("web", group="networking.istio.io", kind="ServiceEntry"), "UnsupportedValue"),
    ],
)
def test_a_route_with_no_http_port_to_attach_to_changes_nothing(reference, reason):
    mesh = Mesh(*SERVICES, route("lost", [reference], rule("/", "v1")))

    assert reasons(mesh, "lost")[0] == reason
    assert mesh.proxy("shop").versions(ROUTES) == Mesh(*SERVICES).proxy("shop").versions(ROUTES)
    assert mesh.proxy("shop").call("10.1.0.9", 80, f"missing.shop.svc.{DOMAIN}") == PASSED_ON


def test_a_sidecar_that_imports_the_service_gets_its_routes_and_their_backends():
    scope = manifest(
        "Sidecar", "default", "bank", egress=[{"hosts": [f"shop/web.shop.svc.{DOMAIN}"]}]
    )
    mesh = Mesh(*SERVICES, PRODUCER, CONSUMER, scope)

    assert [reached(mesh, "bank", port) for port in (80, 8080)] == ["fake", "v1"]
    assert f"outbound|80||fake.bank.svc.{DOMAIN}" in mesh.proxy("bank").versions(CLUSTER)


@pytest.mark.parametrize(("year", "winner"), [(2010, "v2"), (2030, "v1")])
def test_the_older_of_a_route_and_a_virtual_service_wins_and_both_are_named(year, winner):
    http = [{"route": [{"destination": {"host": "v2"}}]}]
    rival = made_in(year, manifest("VirtualService", "rival", hosts=["web"], http=http))
    mesh = Mesh(*SERVICES, PRODUCER, rival)

    assert reached(mesh) == winner
    (warning,) = map(str, mesh.snapshot.rules.warnings)
    assert "HTTPRoute shop/producer" in warning
    assert "VirtualService shop/rival" in warning


def test_a_change_to_one_route_builds_no_other_port_again():
    def routes(*rules):
        admin = route("admin", [parent("v1")], *rules)
        mesh = Mesh(*SERVICES, PRODUCER, admin)
        return mesh, resources_in(mesh.proxy("shop").view, ROUTES)

    (_held, old), (_, new) = routes(rule("/", "v1")), routes(rule("/", "v2"))

    assert new["8080"] is old["8080"]
    assert new["80"].version != old["80"].version


@pytest.mark.parametrize("namespace", ["shop", "bank", "other"])
def test_a_sidecar_on_demand_and_its_offline_copy_get_the_same_routes(namespace):
    named = route("named", [parent("web", sectionName="http-admin")], rule("/a", "v2", "missing"))
    orphan = route("orphan", [parent("missing")], rule("/", "v1"))
    snapshot = Mesh(*SERVICES, PRODUCER, CONSUMER, named, orphan).snapshot
    node = ProxyNode.of(node_message(f"web.{namespace}", {}), None, DOMAIN)

    verify(snapshot, node, Workload(namespace, ()))
