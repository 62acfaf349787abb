"""Views share what was built for others and before a change, and are none the staler for it."""

import gc
import random
import weakref

import pytest

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, ROUTES
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.support.manifests import manifest, mtls
from tests.support.views import config_of, resources_in

DOMAIN = "cluster.local"
NAMESPACES = ("shop", "bank", "istio-system")
HOSTS = ("a.shop.svc.cluster.local", "b.bank.svc.cluster.local", "a.shop", "a", "*.shop", "c.mesh")
PROXIES = [
    (namespace, locality, ip_versions)
    for namespace in NAMESPACES
    for locality, ip_versions in (("east/one", (4,)), ("west/one", (4, 6)))
]


class History:
    """One istiod, which keeps what it can from each change to the next."""

    def __init__(self):
        self.catalog, self.rules, self.views = Catalog(DOMAIN), None, {}

    def take(self, objects, mesh):
        config = config_of(*objects)
        self.catalog.update(config)
        self.rules = self.rules.updated(config, mesh) if self.rules else Rules(config, mesh, DOMAIN)
        self.snapshot = Snapshot(self.rules, PolicyIndex(config, mesh, {}), self.catalog)
        return self

    def tell(self, namespace, locality="", ip_versions=(4,)):
        """The version of each resource that such a proxy gets."""
        addresses = tuple({4: "10.9.0.1", 6: "fd09::1"}[version] for version in ip_versions)
        claims = NodeClaims(SpiffeId(DOMAIN, namespace, "web"), "web", False, addresses, ())
        view = self.snapshot.view_for(ProxyNode(claims, True), Workload(namespace, (), locality))
        self.views[namespace, locality] = view
        return {
            (type_url, name): item.version
            for type_url in (CLUSTER, ENDPOINTS, LISTENER, ROUTES)
            for name, item in resources_in(view, type_url).items()
        }


def entry(name, namespace, host, *, protocol="HTTP", **spec):
    ports = [{"number": number, "name": f"p{number}", "protocol": protocol} for number in (80, 81)]
    labels = {"version": "v1", "security.istio.io/tlsMode": "istio"}
    endpoints = [
        {"address": address, "locality": locality, "labels": labels}
        for address, locality in (("10.1.0.1", "east/one"), ("10.1.0.9", "west/one"))
    ]
    usual = {"hosts": [host], "resolution": "STATIC", "location": "MESH_INTERNAL"}
    return manifest(
        "ServiceEntry", name, namespace, ports=ports, endpoints=endpoints, **usual | spec
    )


def any_object(choose):
    name, namespace, host = choose("xy"), choose(NAMESPACES), choose(HOSTS)
    exported = {"exportTo": choose([["*"], ["*"], ["."], ["bank"]])}
    service = entry(
        name,
        namespace,
        host,
        protocol=choose(["HTTP", "HTTP", "TCP", ""]),
        addresses=choose([[], ["10.2.0.1"], ["10.2.0.2"]]),
        resolution="STATIC" if "*" in host else choose(["STATIC", "STATIC", "DNS"]),
        **exported,
    )
    policy = choose(
        [{}, {"outlierDetection": {}}, {"loadBalancer": {"consistentHash": {"useSourceIp": True}}}]
    )
    subsets = [{"name": "v1", "labels": {"version": choose(["v1", "v2"])}}]
    destination = {"host": host, "trafficPolicy": policy, "subsets": subsets}
    http = [{"route": [{"destination": {"host": choose(HOSTS[:3]), "subset": "v1"}}]}]
    port = {"number": 81, "protocol": "HTTP", "name": "web"}
    egress = choose([[], [{"port": port, "hosts": ["bank/*"]}]])
    return choose(
        [
            *[service] * 4,
            manifest("DestinationRule", name, namespace, **destination, **exported),
            manifest("VirtualService", name, namespace, hosts=[host], http=http, **exported),
            manifest("Sidecar", "default", namespace, egress=[*egress, {"hosts": ["./*"]}]),
            mtls(choose(["STRICT", "DISABLE"]), namespace=namespace),
        ]
    )


def any_changes(seed, count):
    choose, objects, mesh = random.Random(seed).choice, {}, MeshConfig()
    for _ in range(count):
        item = any_object(choose)
        key = (item["kind"], *item["metadata"].values())
        objects[key] = item
        if choose(range(5)) == 0:
            del objects[choose([*objects])]
        elif moved := [item for item in objects.values() if "endpoints" in item["spec"]]:
            choose(moved)["spec"]["endpoints"][0]["address"] = choose(["10.1.0.1", "10.1.0.2"])
        if choose(range(10)) == 0:
            mesh = MeshConfig(connect_timeout=choose(["1s", "2s"]))
        yield [*objects.values()], mesh


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_a_proxy_gets_what_a_new_istiod_would_give_it_alone(seed):
    history = History()
    for objects, mesh in any_changes(seed, 40):
        history.take(objects, mesh)
        for proxy in PROXIES:
            assert history.tell(*proxy) == History().take(objects, mesh).tell(*proxy), objects


def test_a_service_is_planned_once_for_all_namespaces_and_until_its_own_rules_change():
    def outbound_service_in(namespace, *objects):
        history.take([entry("c", "shop", "c.mesh"), *objects], MeshConfig()).tell(namespace)
        scope = history.views[namespace, ""].outbound.scope
        return scope.outbound_service(scope.services["c.mesh"])

    history, http = History(), [{"route": [{"destination": {"host": "c.mesh"}}]}]
    first = outbound_service_in("shop")

    assert outbound_service_in("bank") is first
    assert outbound_service_in("shop", entry("d", "shop", "d.mesh")) is first
    assert (
        outbound_service_in("shop", manifest("VirtualService", "c", hosts=["c.mesh"], http=http))
        is first
    )
    assert outbound_service_in("shop", mtls("DISABLE")) is not first


def test_what_was_built_for_old_rules_and_for_proxies_that_have_left_is_let_go():
    history, objects = History(), [entry("c", "shop", "c.mesh")]
    history.take(objects, MeshConfig()).tell("shop")
    old_rules = weakref.ref(history.rules.destination_rules)
    failover = {"host": "c.mesh", "trafficPolicy": {"outlierDetection": {}}}
    history.take([*objects, manifest("DestinationRule", "c", **failover)], MeshConfig())

    history.tell("shop", "east/one")
    left = weakref.ref(
        resources_in(history.views["shop", "east/one"], ENDPOINTS)["outbound|80||c.mesh"]
    )
    for number in range(50):
        history.views.clear()
        history.tell("shop", f"elsewhere-{number}")
    gc.collect()

    assert (old_rules(), left()) == (None, None)
