"""Which proxies serve a Gateway, beside which Istio servers, and what a change of routes costs."""

import asyncio

import pytest
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import pairs_of
from meshpass_istiod.translate.node import ProxyNode
from tests.istiod.translate.gateway_api.gateways import (
    ANYONE,
    OWN_PODS,
    gateway,
    grant,
    listener,
    route,
    terminating,
)
from tests.istiod.translate.gateways import edge
from tests.support import listed_mesh, manifests
from tests.support.listed_mesh import ListedMesh, MemoryApi
from tests.support.simulation import idle
from tests.support.views import config_of, resources_in, view_of

BOUND = {"addresses": [{"type": "Hostname", "value": "edge"}]}
SERVICE = manifests.service("edge", 80, hosts=["edge.shop.svc.cluster.local"])


def view(*objects, labels=edge.LABELS, account="edge", namespace="shop"):
    config = config_of(SERVICE, *objects)
    return view_of(config, account, "edge", labels=labels, namespace=namespace, is_gateway=True)


def routes_by_host(seen):
    tables = resources_in(seen, type_urls.ROUTES).values()
    hosts = (
        x for item in tables for x in RouteConfiguration.FromString(item.body.value).virtual_hosts
    )
    return {host.domains[0]: [item.name for item in host.routes] for host in hosts}


def istio_host(host, namespace, day):
    server = edge.server(80, "HTTP", host) | {"bind": ""}
    routes = [edge.saying("", name="istio")]
    for item in (
        edge.gateway(server, namespace=namespace),
        edge.bound("a", host, namespace=namespace, gateways=["edge"], http=routes),
    ):
        item["metadata"]["creationTimestamp"] = f"2026-01-{day:02}T00:00:00Z"
        yield item


@pytest.mark.parametrize(
    ("spec", "proxy", "is_served"),
    [
        ({}, {"labels": OWN_PODS}, True),
        ({}, {"labels": OWN_PODS, "namespace": "other"}, False),
        ({}, {}, False),
        (BOUND, {}, True),
        (BOUND, {"labels": OWN_PODS}, False),
        (BOUND | {"namespace": "other"}, {}, False),
        ({"gatewayClassName": "nginx"}, {"labels": OWN_PODS}, False),
    ],
)
def test_a_gateway_is_served_by_its_own_pods_or_by_those_at_its_address(spec, proxy, is_served):
    seen = view(gateway(listener("a"), **spec), **proxy)

    assert bool(resources_in(seen, type_urls.LISTENER)) == is_served


def test_another_namespaces_istio_gateway_cannot_join_a_gateways_own_pods():
    objects = (
        gateway(listener("a")),
        route("a", "a.example"),
        *istio_host("b.example", "other", 1),
    )

    assert routes_by_host(view(*objects, labels=edge.LABELS | OWN_PODS)) == {
        "a.example": ["shop.a"]
    }


def test_a_route_cannot_take_a_host_that_an_istio_gateway_has_protected():
    some_paths = {"matches": [{"path": {"value": "/login"}}]}
    seen = view(
        gateway(listener("a", **ANYONE), **BOUND),
        *istio_host("bank.example", "bank", 1),
        route("thief", "bank.example", "free.example", namespace="other", day=2, rule=some_paths),
        route("any", namespace="other", day=2),
    )

    assert routes_by_host(seen) == {
        "bank.example": ["istio"],
        "bank.example.": [],
        "free.example": ["other.thief", "other.any"],
        "*": ["other.any"],
    }
    assert [(x.code.identifier, x.resource.name) for x in seen.warnings] == [
        ("host-not-owned", "thief")
    ]


@pytest.mark.parametrize("hostname", ["a.example", None])
def test_a_later_istio_gateway_cannot_take_a_routes_host(hostname):
    own = gateway(listener("a", hostname=hostname), **BOUND)

    seen = view(own, route("a", "a.example"), *istio_host("a.example", "other", 2))

    assert routes_by_host(seen) == {"a.example": ["shop.a"]}


@pytest.mark.parametrize(
    ("spec", "account", "has_record", "prefixes"),
    [
        ({}, "edge-meshpass", True, ("secret:shop/", "secret:vault/")),
        ({}, "edge-meshpass", False, ("", "vault/")),
        ({}, "web", True, ("", "vault/")),
        (BOUND, "web", True, ("", "secret:vault/")),
        (BOUND, "web", False, ("", "vault/")),
    ],
)
def test_only_a_gateways_own_pods_get_secrets_with_no_permission(
    spec, account, has_record, prefixes
):
    secrets = terminating("a", {"name": "a", "namespace": "vault"})
    secure, labels = listener("a", 443, "HTTPS", **secrets), OWN_PODS | edge.LABELS
    records = [manifests.workload("edge", 80, labels=labels, serviceAccount=account)] * has_record
    objects = (gateway(secure, **spec), grant("vault", "Gateway", "Secret"), *records)

    seen = view(*objects, labels=labels, account=account)

    assert seen.secret_names == {f"kubernetes://{prefix}a" for prefix in prefixes}


async def test_a_changed_route_wakes_no_sidecar_and_leaves_the_other_routes_alone():
    pods = (
        listed_mesh.pod("edge", "shop", "10.0.0.1", **OWN_PODS),
        listed_mesh.pod("web", "shop", "10.0.0.2"),
    )
    api = MemoryApi([*pods, gateway(listener("a")), route("old", "old.example")])
    mesh = await ListedMesh(api).start()
    proxy = mesh.connect("edge", "shop", "10.0.0.1", is_gateway=True)
    sidecar = mesh.connect("web", "shop", "10.0.0.2")
    await mesh.settle()
    before, versions, wakes = mesh.publisher.snapshot, proxy.versions(), sidecar.wakes
    outbound = proxy.stream.served.view.outbound

    await mesh.apply(route("new", "new.example"))

    seen, after = proxy.stream.served.view, mesh.publisher.snapshot
    assert routes_by_host(seen).keys() == {"old.example", "new.example"}
    assert {url for (url, _), _ in proxy.versions().items() ^ versions.items()} == {
        type_urls.ROUTES
    }
    assert (sidecar.wakes, seen.outbound) == (wakes, outbound)
    [(key, old)] = before.gateway_outcomes(str).routes.items()
    assert after.gateway_outcomes(str).routes[key] is old


async def test_a_connected_proxy_with_no_pod_is_granted_no_secret_by_its_own_labels():
    secure = gateway(listener("a", 443, "HTTPS", **terminating("a")))
    mesh = await ListedMesh(MemoryApi([secure])).start()
    identity = SpiffeId("cluster.local", "shop", "edge-meshpass")
    claims = NodeClaims(identity, "edge", False, ("10.0.0.1",), pairs_of(OWN_PODS))
    proxy = listed_mesh.Sidecar(ProxyNode(claims, True, is_gateway=True), mesh.publisher)
    running = asyncio.create_task(proxy.run())

    while not proxy.stream.served:
        await idle()

    running.cancel()
    assert proxy.stream.served.view.secret_names == {"kubernetes://a"}
