"""Builds what discovery would send the proxies of the workloads that a check has seen."""

from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.resources import Config
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.translate.view import View

_ISTIO_VERSION = "1.29.6"  # that the agent reports
_ENVOY_VERSION = (1, 40)
_ADDRESS = "192.0.2.1"  # reserved for examples, so no service lists it


class CheckedProxies:
    """A proxy is taken to have the default settings, and the metadata that its patches match."""

    def __init__(self, mesh: CheckedMesh, policies: Config | None = None) -> None:
        """`policies` has the EnvoyFilters and the security policies, if not the mesh's own."""
        settings, config = mesh.settings.config, mesh.config if policies is None else policies
        self._trust_domain = settings.trust_domain
        self.snapshot = Snapshot(mesh.rules, PolicyIndex(config, settings, {}), mesh.catalog)

    def is_gateway(self, workload: Workload) -> bool:
        snapshot = self.snapshot
        return bool(snapshot.rules.gateways.servers_of(workload) or snapshot.gateways_of(workload))

    def node_of(self, workload: Workload, account: str = "") -> ProxyNode:
        identity = SpiffeId(self._trust_domain, workload.namespace, account or "default")
        is_gateway = self.is_gateway(workload)
        node = ProxyNode(
            NodeClaims(identity, "checked", False, (_ADDRESS,), workload.labels),
            captured=not is_gateway,
            version=_ISTIO_VERSION,
            is_gateway=is_gateway,
            envoy_version=_ENVOY_VERSION,
        )
        versions = self.snapshot.envoy_filters.of(self.snapshot.as_served(node, workload))
        wanted = (pair for x in versions for patch in x.patches for pair in patch.proxy_metadata)
        return node._replace(metadata=tuple(dict.fromkeys(wanted)))

    def is_patched(self, workload: Workload) -> bool:
        served = self.snapshot.as_served(self.node_of(workload), workload)
        return bool(self.snapshot.envoy_filters.of(served))

    def view_of(self, workload: Workload, account: str = "") -> View:
        return self.snapshot.view_for(self.node_of(workload, account), workload)
