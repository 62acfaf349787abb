"""A sidecar's next view takes over its inbound resources only if none of their inputs changed."""

import pytest

from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.support import manifests
from tests.support.manifests import manifest
from tests.support.simulation import NODE
from tests.support.views import config_of

MESH, WEB = MeshConfig(), manifests.service("web", 80)
POOL = {"connectionPool": {"tcp": {"maxConnections": 3}}}
OWN_CA = {"mode": "MUTUAL", "serverCertificate": "/a", "privateKey": "/b", "caCertificates": "/c"}
RULES = [
    manifests.mtls("STRICT", "strict", selector={"matchLabels": {"mtls": "strict"}}),
    manifest("DestinationRule", "pooled", host="pooled.shop.mesh", trafficPolicy=POOL),
    manifests.sidecar("own", ingress=[manifests.ingress(90, 91, "TLS") | {"tls": OWN_CA}]),
]
BY_IDENTITY = manifest(
    "AuthorizationPolicy", "a", rules=[{"from": [{"source": {"namespaces": ["shop"]}}]}]
)


def rules_of(*objects, mesh=MESH):
    return Rules(config_of(*RULES, *objects), mesh, "cluster.local")


def view(rules, last=None, *, services=(WEB,), policies=(), node=NODE, **labels):
    """Each call has a new snapshot, as after a change of services."""
    catalog = Catalog("cluster.local")
    catalog.update(config_of(*services))
    workload = Workload("shop", tuple(({"app": "web"} | labels).items()))
    snapshot = Snapshot(rules, PolicyIndex(config_of(*policies), rules.mesh, {}), catalog)
    return snapshot.view_for(node, workload, last=last)


def versions(found):
    return [found.inbound[type_url].version for type_url in (CLUSTER, LISTENER)]


def test_another_service_or_a_policy_rebuilds_nothing_and_adds_no_warning():
    custom = manifest(
        "AuthorizationPolicy", "a", action="CUSTOM", provider={"name": "a"}, rules=[{}]
    )
    first = view(rules := rules_of())

    second = view(rules, first, services=[WEB, manifests.service("api", 81)], policies=[custom])
    third = view(rules, second)

    assert first.inbound[LISTENER] is second.inbound[LISTENER] is third.inbound[LISTENER]
    assert second.warnings != first.warnings == third.warnings


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"services": []}),
        ({}, {"services": [manifests.service("web", 80, "TCP")]}),
        ({}, {"services": [manifests.service("web", 80, hosts=["pooled.shop.mesh"])]}),
        ({}, {"mtls": "strict"}),
        ({}, {"app": "own"}),
        ({}, {"node": NODE._replace(captured=False)}),
        ({}, {"node": NODE._replace(claims=NODE.claims._replace(addresses=("fd00::1",)))}),
        ({"app": "own"}, {"app": "own", "policies": [BY_IDENTITY]}),
    ],
    ids=["port", "protocol", "pool", "labels", "Sidecar", "capture", "address", "identities"],
)
def test_a_change_of_the_workload_or_its_services_rebuilds_them(before, after):
    last = view(rules := rules_of(), **before)

    assert versions(view(rules, last, **after)) == versions(view(rules, **after)) != versions(last)


@pytest.mark.parametrize(
    ("objects", "mesh"),
    [
        ([manifests.mtls("STRICT")], MESH),
        ([manifest("DestinationRule", "web", host="web.shop.mesh", trafficPolicy=POOL)], MESH),
        ([manifests.sidecar("web", ingress=[manifests.ingress(80, 81)])], MESH),
        ([], MeshConfig(trust_domain_aliases=("old.example",))),
    ],
    ids=["PeerAuthentication", "DestinationRule", "Sidecar", "mesh"],
)
def test_a_change_of_the_rules_rebuilds_them(objects, mesh):
    last, rules = view(rules_of()), rules_of(*objects, mesh=mesh)

    assert versions(view(rules, last)) == versions(view(rules)) != versions(last)
