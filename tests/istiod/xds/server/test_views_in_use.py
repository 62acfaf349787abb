"""What istiod builds for a proxy's own claims does not pile up as proxies come and go."""

import gc
import weakref

import pytest

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot
from tests.support.views import config_of


@pytest.mark.parametrize("part", ["outbound", "assignments", "merged_gateway"])
def test_only_a_few_views_outlive_their_proxies(part):
    config, mesh = config_of(), MeshConfig()
    rules, access = Rules(config, mesh, "cluster.local"), PolicyIndex(config, mesh, {})
    snapshot = Snapshot(rules, access, Catalog("cluster.local"))

    def built_for(name):
        namespace = name if part == "outbound" else "shop"
        identity, labels = SpiffeId("cluster.local", namespace, "web"), (("app", name),)
        claims = NodeClaims(identity, name, False, ("10.0.0.1",), labels)
        node = ProxyNode(claims, captured=False, locality=name, is_gateway=True)
        return getattr(snapshot.view_for(node, Workload(namespace, labels)), part)

    staying = built_for("staying")
    gone = [weakref.ref(built_for(f"gone-{number}")) for number in range(50)]
    gc.collect()

    assert 0 < sum(item() is not None for item in gone) <= 8
    assert built_for("staying") is staying
