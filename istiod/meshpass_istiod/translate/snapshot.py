"""The mesh's services and rules at one moment, and each proxy's view of them."""

import copy
from collections.abc import Set
from functools import cached_property
from typing import NamedTuple

from meshpass._internal.pacing import Steps, at_once
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import is_exported
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader, ProxyHeaders
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.ir.authz import EffectivePolicy
from meshpass_istiod.ir.proxy_options import ProxyOptions
from meshpass_istiod.ir.telemetry import TelemetryConfig
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import InboundPort, ServiceKey, Workload, cluster_name
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.authz.limitations import limitations_of
from meshpass_istiod.translate.authz.providers import authorizer_for
from meshpass_istiod.translate.authz.selection import GatewayPorts, PolicyIndex
from meshpass_istiod.translate.gateways.merged import GatewayKey, MergedGateway
from meshpass_istiod.translate.in_use_cache import InUseCache
from meshpass_istiod.translate.inbound.ports import Inbound, InboundWorkload, inbound_resources
from meshpass_istiod.translate.layers import Layer, ScopeResources, layers_of
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.on_demand.differences import common_scope_of, is_most_of_the_mesh
from meshpass_istiod.translate.on_demand.service_change import ServiceChange
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.clusters import balances_by_locality
from meshpass_istiod.translate.outbound.view import OutboundView, table_of
from meshpass_istiod.translate.ownership.losses import losses_in
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from meshpass_istiod.translate.sidecar_selection import NO_SIDECAR
from meshpass_istiod.translate.telemetry.collectors import with_trusted_collectors
from meshpass_istiod.xds.generators.authz.extension_configs import (
    AuthorizationFilters,
    building_filters,
    filters_for,
)
from meshpass_istiod.xds.generators.clusters.endpoints import LOCALITY_MARKS_SINCE
from meshpass_istiod.xds.generators.proxy_options import with_proxy_options
from meshpass_istiod.xds.generators.proxyless.grpc_listeners import server_routes
from meshpass_istiod.xds.generators.telemetry.listeners import with_telemetry

_SPARE_VIEWS = 8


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

    @property
    def secret_names(self) -> frozenset[str]:
        served = self.merged_gateway.secret_names if self.merged_gateway else frozenset()
        return served | self.outbound.secret_names

    @property
    def required_clusters(self) -> frozenset[str]:
        """The clusters that the proxy calls by itself: its authorizer and collectors."""
        tracers = (side.tracer for side in self.telemetry_config or ())
        authorizer = self.authorization_filters.effective_policy.authorizer
        remotes = (authorizer, *(item.collector for item in tracers if item))
        return frozenset(cluster_name(item.host, item.port) for item in remotes if item)

    def tables(self, type_url: str) -> tuple[Table, ...]:
        """Returns all that the proxy could be sent, which costs as much as its scope is large."""
        outbound = (
            self.assignments.table
            if type_url == type_urls.ENDPOINTS
            else self.outbound.table(type_url)
        )
        return self.finished(type_url, outbound, self.inbound.get(type_url, EMPTY))

    def finished(self, type_url: str, outbound: Table, inbound: Table) -> tuple[Table, ...]:
        """Applies the proxy's own options and telemetry."""
        # Envoy rejects a whole update that has two listeners on one address, so ingress wins.
        if clashes := inbound.resources.keys() & outbound.resources.keys():
            outbound = table_of(
                item for name, item in outbound.resources.items() if name not in clashes
            )
        outbound = with_proxy_options(outbound, type_url, self.proxy_options)
        inbound = with_proxy_options(inbound, type_url, self.proxy_options)
        if self.telemetry_config and type_url == type_urls.LISTENER:
            return tuple(
                with_telemetry(item, self.telemetry_config) for item in (outbound, inbound)
            )
        return outbound, inbound


class PreparedOutbound(NamedTuple):
    """The outbound side of a proxy's view, and the inputs of the rest."""

    outbound: OutboundView
    assignments: Assignments
    policy: EffectivePolicy
    gateway_key: GatewayKey | None
    is_proxyless: bool


class Snapshot:
    """The mesh's rules and services at one moment, from which each proxy's `View` is built.

    It reads the catalog lazily, so it must be replaced as soon as a service changes. A change of
    endpoints alone needs only `moving_endpoints`, and one of members `moving_members`.
    """

    def __init__(self, rules: Rules, access: PolicyIndex, catalog: Catalog) -> None:
        self.rules = rules
        self.access = access
        self._catalog = catalog
        self._directory = ServiceDirectory(catalog.services.values(), catalog.pods)
        self._outbound: InUseCache[OutboundView] = InUseCache(_SPARE_VIEWS)
        self._by_locality: dict[ScopeKey, bool] = {}
        self._gateways: InUseCache[MergedGateway] = InUseCache(_SPARE_VIEWS)

    @cached_property
    def losses(self) -> list[Diagnostic]:
        """The rules and entries that name what another namespace owns."""
        return losses_in(self.rules, self._directory)

    def change_since(self, last: "Snapshot") -> ServiceChange:
        return ServiceChange(last._directory, self._directory, self.rules)

    def with_access(self, access: PolicyIndex) -> "Snapshot":
        """Returns a copy with new policies. It keeps the outbound views, so this is quick."""
        snapshot = copy.copy(self)
        snapshot.access = access
        return snapshot

    def moving_endpoints(self, keys: Set[ServiceKey]) -> Steps[set[Assignments]]:
        """Returns the assignments that have changed."""
        changed: set[Assignments] = set()
        for view in self._outbound.all() if keys else ():
            changed.update((yield from view.move_endpoints(keys)))
            yield
        return changed

    def moving_members(
        self, keys: Set[ServiceKey], ports: Set[int]
    ) -> Steps[set[OutboundView] | None]:
        """Takes in the new members of these Services, and the new pods at these ports.

        Returns the views that may have changed. With None the snapshot must be replaced, because
        a ServiceEntry or a route names one of the addresses.
        """
        if not (keys or ports):
            return set()
        services, ports = [self._catalog.services[key] for key in keys], set(ports)
        for new in services:
            moved = {*self._directory.find(new.key).members} ^ {*new.members}
            ports.update(item.service_port for item in moved)
            if not self._directory.move_members(new):
                return None
            yield
        self._directory.forget_answers(ports)
        vars(self).pop("losses", None)
        changed = set()
        for view in self._outbound.all():
            if (yield from view.move_members(services, ports)):
                changed.add(view)
            yield
        return changed

    def preparing_outbound(self, node: ProxyNode, workload: Workload) -> Steps[PreparedOutbound]:
        """Does in small steps the part of `view_for` that grows with the mesh.

        The caller must hold the result until it has the view, or that work may be freed.
        """
        wanted = self.rules.telemetries.config_of(node, workload, [])
        collectors = wanted.collector_hosts if wanted else frozenset()
        sidecar = NO_SIDECAR if node.is_gateway else self.rules.sidecar_for(workload)
        outbound = self._outbound_for(node, workload, sidecar, collectors)
        yield
        assignments = yield from outbound.building(
            workload.locality or node.locality, node.node_name
        )
        if gateway_key := self._gateway_key(node, workload) if node.is_gateway else None:
            policy = self._gateway_policy(workload, gateway_key)
        else:
            policy = self.access.effective_policy_of(workload, sidecar)
        is_proxyless = node.is_proxyless and not node.is_gateway
        return PreparedOutbound(outbound, assignments, policy, gateway_key, is_proxyless)

    def preparing_inbound(self, prepared: PreparedOutbound) -> Steps[object]:
        """Does the same for the proxy's policies, and for a gateway's listeners and routes."""
        outbound, _, policy, gateway_key, is_proxyless = prepared
        if is_proxyless:
            return prepared, (yield from server_routes(policy))
        merged = (yield from self._merging(outbound, gateway_key)) if gateway_key else None
        filters = yield from building_filters(self._with_authorizer(policy, outbound, []))
        return prepared, merged, filters

    def view_for(self, node: ProxyNode, workload: Workload) -> View:
        warnings: list[Diagnostic] = []
        wanted = self.rules.telemetries.config_of(node, workload, warnings)
        make_view = self._gateway_view if node.is_gateway else self._sidecar_view
        view = make_view(node, workload, wanted.collector_hosts if wanted else frozenset())
        if wanted:
            reachable, contested = view.outbound.services, view.outbound.scope.contested_hosts
            wanted = with_trusted_collectors(wanted, reachable, contested, warnings)
        options = ProxyOptions() if node.is_proxyless else self._proxy_options(node, warnings)
        return view._replace(
            telemetry_config=wanted, proxy_options=options, warnings=(*view.warnings, *warnings)
        )

    def layers_for(
        self, node: ProxyNode, workload: Workload, view: View | None = None
    ) -> tuple[Layer, ...]:
        """Returns all that a sidecar could ask for. The first layer with a name decides."""
        view, locality = view or self.view_for(node, workload), workload.locality or node.locality
        scope, telemetry = view.outbound.scope, view.telemetry_config
        own, common = ScopeResources(view.outbound, view.assignments), None
        if scope.is_lazy and not is_most_of_the_mesh(scope):
            outbound = self._outbound_of(*common_scope_of(scope))
            common = ScopeResources(outbound, outbound.assignments(locality, node.node_name))
        return layers_of(own, common, view.proxy_options, telemetry)

    def _proxy_options(self, node: ProxyNode, warnings: list[Diagnostic]) -> ProxyOptions:
        own, mesh = node.proxy_headers, self.rules.mesh.default_config.proxy_headers
        warnings += node.listener_metadata.faults
        if isinstance(own, Diagnostic):
            if node.is_gateway:  # a sidecar reports it with its effect on the client's certificate
                warnings.append(own._replace(effect="the mesh's proxyHeaders apply"))
            own = ProxyHeaders()
        return ProxyOptions.of(node.listener_metadata, own, mesh)

    def _sidecar_view(
        self, node: ProxyNode, workload: Workload, collectors: frozenset[str]
    ) -> View:
        sidecar = self.rules.sidecar_for(workload)
        addresses = node.claims.addresses
        ports = self._catalog.inbound_ports(workload, addresses)
        header, faults = self._client_cert_header(node)
        hops = node.trusted_proxies.given(self.rules.mesh.default_config.gateway_topology)
        host = InboundWorkload(
            workload, addresses, node.captured, ports, node.counts_requests, header, hops
        )
        outbound = self._outbound_for(node, workload, sidecar, collectors)
        effective_policy = self.access.effective_policy_of(workload, sidecar)
        routes = []
        if node.is_proxyless:
            listeners = proxyless.server_listeners(host, self.rules, has_rbac=not node.is_grpc_js)
            inbound = Inbound([], listeners, [], set())
            routes.append(
                proxyless.routes_without_rbac(host, self.rules, effective_policy, faults)
                if node.is_grpc_js
                else at_once(server_routes(effective_policy))
            )
            if self.rules.mesh.mesh_mtls != TlsParameters():
                text = "meshMTLS does not bind proxyless gRPC, which has no such settings"
                faults.append(Code.INEFFECTIVE.at(None, (), text))
            if self.rules.mesh.federated_domains:
                text = "proxyless gRPC gets no federated roots, so it refuses other trust domains"
                faults.append(Code.INEFFECTIVE.at(None, (), text, "give it a sidecar"))
        else:
            host = host._replace(favours_identities=effective_policy.favours_identities)
            inbound = inbound_resources(host, sidecar.spec, outbound.scope)
            effective_policy = self._with_authorizer(effective_policy, outbound, inbound.warnings)
        tables = {
            type_urls.CLUSTER: table_of(inbound.clusters),
            type_urls.LISTENER: table_of(inbound.listeners),
            type_urls.ROUTES: table_of(routes),
        }
        clashes = [item.name for item in inbound.listeners if outbound.has_listener(item.name)]
        warnings = [*node.warnings, *faults, *inbound.warnings, *outbound.warnings]
        warnings += [
            Code.OVERRULED.at(None, (), f"ingress and egress both bind {name}; ingress wins")
            for name in clashes
        ]
        if inbound.listeners:
            has_tcp_port = any(not item.is_http for item in inbound.protocols)
            warnings += limitations_of(effective_policy, node, has_tcp_port=has_tcp_port)
        authorization_filters = filters_for(
            EffectivePolicy() if node.is_proxyless else effective_policy
        )
        assignments = outbound.assignments(workload.locality or node.locality, node.node_name)
        found = View(outbound, tables, authorization_filters, assignments, tuple(warnings))
        return found._replace(inbound_ports=ports)

    def _client_cert_header(self, node: ProxyNode) -> tuple[ClientCertHeader, list[Diagnostic]]:
        """Returns the X-Forwarded-Client-Cert settings. Unreadable ones give the strictest mode."""
        if isinstance(own := node.proxy_headers, Diagnostic):
            return ClientCertHeader(forwarding="SANITIZE"), [own]
        return own.client_cert_header(self.rules.mesh.default_config.proxy_headers), []

    def _gateway_view(
        self, node: ProxyNode, workload: Workload, collectors: frozenset[str]
    ) -> View:
        outbound = self._outbound_for(node, workload, NO_SIDECAR, collectors)
        gateway_key = self._gateway_key(node, workload)
        merged_gateway = at_once(self._merging(outbound, gateway_key))
        tables = {
            type_urls.LISTENER: table_of(merged_gateway.listeners),
            type_urls.ROUTES: table_of(merged_gateway.routes),
        }
        warnings = [*node.warnings, *merged_gateway.warnings, *outbound.credential_refusals]
        effective_policy = self._gateway_policy(workload, gateway_key)
        effective_policy = self._with_authorizer(effective_policy, outbound, warnings)
        warnings += limitations_of(effective_policy, node, has_tcp_port=merged_gateway.has_tcp_port)
        assignments = outbound.assignments(workload.locality or node.locality, node.node_name)
        warnings += dict.fromkeys(merged_gateway.ownership.losses)
        return View(
            outbound,
            tables,
            filters_for(effective_policy),
            assignments,
            tuple(warnings),
            merged_gateway,
        )

    def _gateway_key(self, node: ProxyNode, workload: Workload) -> GatewayKey:
        return GatewayKey(
            self.rules.gateways.servers_of(workload),
            workload.labels,
            self._catalog.target_ports(workload),
            node.topology or self.rules.mesh.default_config.gateway_topology,
            node.is_unprivileged,
        )

    def _merging(self, outbound: OutboundView, key: GatewayKey) -> Steps[MergedGateway]:
        return self._gateways.getting(
            (outbound, key), lambda: MergedGateway.building(outbound.scope, key)
        )

    def _gateway_policy(self, workload: Workload, key: GatewayKey) -> EffectivePolicy:
        ports = GatewayPorts(key.target_ports, key.topology.proxy_protocol is not None)
        return self.access.effective_policy_of(workload, gateway=ports)

    def _with_authorizer(
        self, effective_policy: EffectivePolicy, outbound: OutboundView, warnings: list[Diagnostic]
    ) -> EffectivePolicy:
        if custom := effective_policy.enforced("CUSTOM"):
            contested = outbound.scope.contested_hosts
            try:
                found = authorizer_for(
                    effective_policy, self.rules.mesh, outbound.services, contested
                )
                return effective_policy._replace(authorizer=found)
            except LookupError as error:
                warnings.append(
                    Code.AUTHORIZER_UNUSABLE.at(
                        custom[0].key, (), str(error), effect="what it matches is denied"
                    )
                )
        return effective_policy

    def _depends_on_locality(self, key: ScopeKey) -> bool:
        """Says whether this scope's clusters differ by locality. Otherwise all share one view."""
        if key not in self._by_locality:
            rules, default = self.rules, self.rules.mesh.default_service_export_to
            self._by_locality[key] = any(
                balances_by_locality(
                    rules.connections, rules.destination_rules.destination(key, x), x
                )
                for x in self._directory.with_dns_members
                if is_exported(x.exported_to or default, x.namespace, key.namespace)
            )
        return self._by_locality[key]

    def _outbound_for(
        self,
        node: ProxyNode,
        workload: Workload,
        sidecar: ConfigResource[Sidecar],
        collectors: frozenset[str],
    ) -> OutboundView:
        labels = tuple(pair for pair in workload.labels if pair[0] in self.rules.label_keys)
        scope_key = ScopeKey(
            workload.namespace,
            labels,
            node.captured,
            node.ip_versions,
            node.counts_requests,
            collectors,
            node.envoy_version >= LOCALITY_MARKS_SINCE,
            node.control_ports,
            node.is_gateway,
            captures_dns=node.captures_dns and node.captured and not node.is_proxyless,
            is_on_demand=node.is_on_demand,
        )
        if self._directory.with_dns_members and self._depends_on_locality(scope_key):
            scope_key = scope_key._replace(locality=workload.locality or node.locality)
        return self._outbound_of(scope_key, sidecar, is_proxyless=node.is_proxyless)

    def _outbound_of(
        self, scope_key: ScopeKey, sidecar: ConfigResource[Sidecar], *, is_proxyless: bool = False
    ) -> OutboundView:
        def make() -> OutboundView:
            scope = SidecarScope(scope_key, sidecar.spec, self.rules, self._directory)
            return OutboundView(
                scope, self._catalog, is_proxyless=is_proxyless, is_gateway=scope_key.is_gateway
            )

        return self._outbound.get((scope_key, sidecar.key, is_proxyless), make)
