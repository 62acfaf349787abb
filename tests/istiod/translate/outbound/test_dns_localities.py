"""Locality load balancing among the endpoints that Envoy resolves by DNS."""

from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.istiod.translate.test_services import database
from tests.support.manifests import manifest
from tests.support.views import config_of, resources_in

REGIONS = ("eu", "us", "asia")


def views_under(**policy):
    """One for a caller in each region, all from one snapshot."""
    entry = database("db", endpoints=[{"address": f"{x}.test", "locality": x} for x in REGIONS])
    config = config_of(
        entry, manifest("DestinationRule", "db", host="db.test", trafficPolicy=policy)
    )
    mesh, catalog = MeshConfig(), Catalog("cluster.local")
    catalog.update(config)
    rules = Rules(config, mesh, "cluster.local")
    snapshot = Snapshot(rules, PolicyIndex(config, mesh, {}), catalog)
    claims = NodeClaims(SpiffeId("cluster.local", "shop", "web"), "web", False, ("10.0.0.1",), ())
    nodes = (ProxyNode(claims, True, locality=region) for region in REGIONS)
    return [snapshot.view_for(node, Workload("shop", ())) for node in nodes]


def cluster_in(view):
    found = resources_in(view, type_urls.CLUSTER)["outbound|5432||db.test"]
    return Cluster.FromString(found.body.value)


def test_each_caller_fails_over_from_its_own_region():
    setting = {"localityLbSetting": {"failover": [{"from": "eu", "to": "asia"}]}}
    views = views_under(outlierDetection={"consecutive5xxErrors": 1}, loadBalancer=setting)

    groups = [cluster_in(view).load_assignment.endpoints for view in views[:2]]
    assert [{x.locality.region: x.priority for x in found} for found in groups] == [
        {"eu": 0, "asia": 1, "us": 2},
        {"us": 0, "asia": 1, "eu": 1},
    ]


def test_a_caller_gets_the_shares_of_its_region():
    shares = {"distribute": [{"from": "eu/*", "to": {"eu/*": 80, "us/*": 20}}]}
    cluster = cluster_in(views_under(loadBalancer={"localityLbSetting": shares})[0])

    groups = cluster.load_assignment.endpoints
    assert {x.locality.region: x.load_balancing_weight.value for x in groups} == {
        "eu": 80,
        "us": 20,
    }
    assert cluster.common_lb_config.HasField("locality_weighted_lb_config")


def test_without_such_a_rule_all_localities_share_their_clusters():
    first, second, _ = views_under(loadBalancer={"simple": "RANDOM"})

    assert first.outbound is second.outbound
