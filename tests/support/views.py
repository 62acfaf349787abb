"""What discovery would tell a proxy, with no server."""

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.snapshot import Snapshot


def config_of(*objects):
    manifests = [Manifest(item) for item in objects]
    return Config(item.resource(item.key()) for item in manifests)


def view_of(
    config,
    account="web",
    name="web",
    *,
    namespace="shop",
    labels=None,
    address="127.0.0.1",
    mesh=None,
    captured=False,
    **node,
):
    mesh, catalog = mesh or MeshConfig(), Catalog("cluster.local")
    catalog.update(config)
    identity = SpiffeId("cluster.local", namespace, account)
    claims = NodeClaims(identity, name, False, (address,), pairs_of(labels or {}))
    workload = catalog.workload_of(claims) or Workload(namespace, claims.labels, is_guess=True)
    snapshot = Snapshot(
        Rules(config, mesh, "cluster.local"), PolicyIndex(config, mesh, {}), catalog
    )
    return snapshot.view_for(ProxyNode(claims, captured, **node), workload)


def resources_in(view, type_url):
    return {name: item for table in view.tables(type_url) for name, item in table.resources.items()}
