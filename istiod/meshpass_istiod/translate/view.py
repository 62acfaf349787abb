"""One proxy's view of the mesh."""

from typing import NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table, table_of
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.ir.proxy_options import ProxyOptions
from meshpass_istiod.ir.telemetry import TelemetryConfig
from meshpass_istiod.model.services import InboundPort, cluster_name
from meshpass_istiod.translate.gateways.merged import MergedGateway
from meshpass_istiod.translate.inbound.ports import Inbound
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.view import OutboundView
from meshpass_istiod.translate.patches.proxy import ProxyPatches
from meshpass_istiod.xds.generators.authz.extension_configs import (
    AuthorizationFilters,
)
from meshpass_istiod.xds.generators.proxy_options import with_proxy_options
from meshpass_istiod.xds.generators.telemetry.listeners import with_telemetry


class View(NamedTuple):
    """All the xDS resources of one proxy, and the warnings about its configuration.

    `outbound` is shared by the proxies of one scope. `inbound` has a sidecar's own resources, or a
    gateway's listeners and routes.
    """

    outbound: OutboundView
    inbound: dict[str, Table]  # by type URL
    authorization_filters: AuthorizationFilters
    assignments: Assignments
    warnings: tuple[Diagnostic, ...]
    merged_gateway: MergedGateway | None = None  # a gateway's
    telemetry_config: TelemetryConfig | None = None
    proxy_options: ProxyOptions = ProxyOptions()
    inbound_ports: tuple[InboundPort, ...] = ()
    patches: ProxyPatches = ProxyPatches()
    inbound_resources: Inbound | None = None  # a sidecar's, which its next view may reuse

    @property
    def secret_names(self) -> frozenset[str]:
        served = self.merged_gateway.secret_names if self.merged_gateway else frozenset()
        return served | self.outbound.secret_names | self.patches.secret_names

    @property
    def required_clusters(self) -> frozenset[str]:
        """The clusters that the proxy calls by itself: its authorizer, collectors and patches'."""
        authorizer = self.authorization_filters.effective_policy.authorizer
        remotes = (authorizer, *(self.telemetry_config.collectors if self.telemetry_config else ()))
        return self.patches.clusters.union(cluster_name(x.host, x.port) for x in remotes if x)

    def tables(self, type_url: str) -> tuple[Table, ...]:
        """Returns all that the proxy could be sent, which costs as much as its scope is large."""
        outbound = (
            self.assignments.table
            if type_url == type_urls.ENDPOINTS
            else self.outbound.table(type_url)
        )
        return self.finished(type_url, outbound, self.inbound.get(type_url, EMPTY))

    def finished(self, type_url: str, outbound: Table, inbound: Table) -> tuple[Table, ...]:
        """Applies the proxy's own options, its telemetry, and last its patches."""
        # Envoy rejects a whole update that has two listeners on one address, so ingress wins.
        if clashes := inbound.resources.keys() & outbound.resources.keys():
            outbound = table_of(
                item for name, item in outbound.resources.items() if name not in clashes
            )
        outbound = with_proxy_options(outbound, type_url, self.proxy_options)
        inbound = with_proxy_options(inbound, type_url, self.proxy_options)
        if self.telemetry_config and type_url == type_urls.LISTENER:
            outbound, inbound = (
                with_telemetry(item, self.telemetry_config) for item in (outbound, inbound)
            )
        return self.patches.applied_to(type_url, outbound, inbound)
