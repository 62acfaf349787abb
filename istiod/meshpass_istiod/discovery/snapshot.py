"""The mesh's services and rules at one moment, and each proxy's view of them."""

from collections.abc import Set
from typing import NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.discovery import proxyless
from meshpass_istiod.discovery.inbound import Host, Inbound, inbound_resources
from meshpass_istiod.discovery.node import Node
from meshpass_istiod.discovery.outbound_view import OutboundView, table_of
from meshpass_istiod.discovery.rules import Rules
from meshpass_istiod.discovery.scope import Scope, Viewpoint
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import ServiceKey, Workload


class View(NamedTuple):
    outbound: OutboundView
    inbound: dict[str, Table]  # by type URL
    locality: str
    warnings: tuple[str, ...]

    def tables(self, type_url: str) -> tuple[Table, ...]:
        outbound, inbound = (
            self.outbound.table(type_url, self.locality),
            self.inbound.get(type_url, EMPTY),
        )
        # Envoy rejects a whole update that has two listeners on one address, so ingress wins.
        if clashes := inbound.resources.keys() & outbound.resources.keys():
            outbound = table_of(
                item for name, item in outbound.resources.items() if name not in clashes
            )
        return outbound, inbound


class Snapshot:
    """It reads the catalog as it is asked, so a change of services needs a new one at once."""

    def __init__(self, rules: Rules, catalog: Catalog) -> None:
        self.rules = rules
        self._catalog = catalog
        self._outbound: dict[tuple[Viewpoint, Key, bool], OutboundView] = {}

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        for view in self._outbound.values():
            view.move_endpoints(keys)

    def view_for(self, node: Node, workload: Workload) -> View:
        sidecar = self.rules.sidecar_for(workload)
        addresses = node.claims.addresses
        host = Host(
            workload, addresses, node.captured, self._catalog.inbound_ports(workload, addresses)
        )
        outbound = self._outbound_for(node, workload, sidecar)
        if node.is_proxyless:
            inbound = Inbound([], proxyless.server_listeners(host, self.rules), [])
        else:
            inbound = inbound_resources(host, sidecar.spec, self.rules)
        tables = {
            type_urls.CLUSTER: table_of(inbound.clusters),
            type_urls.LISTENER: table_of(inbound.listeners),
        }
        listening = outbound.table(type_urls.LISTENER, "").resources
        clashes = [item.name for item in inbound.listeners if item.name in listening]
        warnings = [*inbound.warnings, *outbound.warnings]
        warnings += [f"ingress and egress both bind {name}; ingress wins" for name in clashes]
        return View(outbound, tables, workload.locality or node.locality, tuple(warnings))

    def _outbound_for(
        self, node: Node, workload: Workload, sidecar: ConfigResource[Sidecar]
    ) -> OutboundView:
        labels = tuple(pair for pair in workload.labels if pair[0] in self.rules.label_keys)
        viewpoint = Viewpoint(workload.namespace, labels, node.captured, node.ip_versions)
        key = (viewpoint, sidecar.key, node.is_proxyless)
        if key not in self._outbound:
            scope = Scope(viewpoint, sidecar.spec, self.rules, self._catalog.services.values())
            self._outbound[key] = OutboundView(scope, self._catalog, is_proxyless=node.is_proxyless)
        return self._outbound[key]
