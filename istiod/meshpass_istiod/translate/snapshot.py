"""Assembles each proxy's view from the mesh's services and rules at one moment."""

import copy
from collections.abc import Set
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from meshpass._internal.pacing import Steps, at_once
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, table_of
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader, ProxyHeaders
from meshpass_istiod.config.resources import Config
from meshpass_istiod.ir.authz import EffectivePolicy
from meshpass_istiod.ir.proxy_options import ProxyOptions
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import GatewayRole, Service, ServiceKey, Workload
from meshpass_istiod.translate import proxyless
from meshpass_istiod.translate.authz.limitations import limitations_of
from meshpass_istiod.translate.authz.providers import authorizer_for
from meshpass_istiod.translate.authz.selection import GatewayPorts, PolicyIndex, with_denied_ports
from meshpass_istiod.translate.gateway_api.backend_tls_outcomes import policy_outcomes
from meshpass_istiod.translate.gateway_api.outcomes import Outcomes
from meshpass_istiod.translate.gateway_api.reporting import (
    CredentialFault,
    KnownOutcomes,
    ReaderFault,
    outcomes_of,
)
from meshpass_istiod.translate.gateway_api.served_gateways import ServedGateway
from meshpass_istiod.translate.gateway_api.shared_proxies import sharing_cautions
from meshpass_istiod.translate.gateways.listener_servers import with_listeners
from meshpass_istiod.translate.gateways.merged import GatewayKey
from meshpass_istiod.translate.gateways.servers import GatewayServer
from meshpass_istiod.translate.inbound.ports import Inbound, InboundWorkload, inbound_resources
from meshpass_istiod.translate.layers import Layer, ScopeResources, layers_of
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.on_demand.differences import common_scope_of, is_most_of_the_mesh
from meshpass_istiod.translate.on_demand.service_change import ServiceChange
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.view import OutboundView
from meshpass_istiod.translate.patches.findings import findings_in, proxyless_findings
from meshpass_istiod.translate.patches.proxy import (
    adds_proxy_protocol,
    gateway_patches,
    locked_filters,
    sidecar_patches,
)
from meshpass_istiod.translate.patches.selection import (
    Choice,
    EnvoyFilters,
    FilterVersion,
    envoy_filters_in,
)
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.shared_views import SharedViews
from meshpass_istiod.translate.sidecar_selection import NO_SIDECAR
from meshpass_istiod.translate.telemetry.collectors import with_trusted_collectors
from meshpass_istiod.translate.telemetry.metrics import metrics_of
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.authz.extension_configs import (
    building_filters,
    filters_for,
)
from meshpass_istiod.xds.generators.proxyless.grpc_listeners import server_routes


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
        self._shared = SharedViews(rules, catalog)
        self._route_outcomes: KnownOutcomes = WeakKeyDictionary()

    @property
    def losses(self) -> list[Diagnostic]:
        return self._shared.losses

    def change_since(self, last: "Snapshot") -> ServiceChange:
        return self._shared.change_since(last._shared)

    def with_access(self, access: PolicyIndex) -> "Snapshot":
        """Returns a copy with new policies. It keeps the outbound views, so this is quick."""
        snapshot = copy.copy(self)
        snapshot.access = access
        return snapshot

    def with_gateway_routes(self, config: Config) -> "Snapshot":
        """Returns a copy with other routes attached to Gateways. No outbound view reads those."""
        snapshot = copy.copy(self)
        snapshot.rules = self.rules.with_gateway_routes(config)
        return snapshot

    def gateways_of(self, workload: Workload) -> list[ServedGateway]:
        """Returns the Gateway API's Gateways that a gateway proxy serves."""
        if not (api := self.rules.gateway_api).gateways:
            return []
        return api.gateways_of(workload, self._catalog.hosts_selecting(workload))

    def as_served(self, node: ProxyNode, workload: Workload) -> Workload:
        """Adds the Gateways that the proxy serves, so that their policies apply to it."""
        account, roles = node.claims.identity.service_account, []
        for item in self.gateways_of(workload) if node.is_gateway else ():
            own = item.client_certificate
            credential = item.credential_for(own, workload, account) if own else ""
            roles.append(GatewayRole(item.key.name, item.class_name, credential))
        roles += (item for item in workload.gateways if item.is_draining)
        return workload._replace(gateways=tuple(roles)) if roles else workload

    def servers_of(self, node: ProxyNode, workload: Workload) -> tuple[GatewayServer, ...]:
        """Returns all that a gateway proxy listens for: Istio's servers, and listeners."""
        servers, gateways = self.rules.gateways.servers_of(workload), self.gateways_of(workload)
        account = node.claims.identity.service_account
        return with_listeners(servers, self.rules.gateway_api, gateways, workload, account)

    def unmet_conditions(self, credential_fault: CredentialFault) -> list[Diagnostic]:
        """Returns the faults that the status of the Gateway API's resources shows."""
        policies = policy_outcomes(self.rules, self.find_service, credential_fault)
        found = self.gateway_outcomes(credential_fault).diagnostics()
        return [*found, *(item for outcome in policies for item in outcome.diagnostics())]

    def gateway_outcomes(
        self, credential_fault: CredentialFault, reader_fault: ReaderFault | None = None
    ) -> Outcomes:
        return outcomes_of(
            self.rules, self._shared.directory, credential_fault, self._route_outcomes, reader_fault
        )

    def find_service(self, namespace: str, host: str) -> Service | None:
        return self._catalog.services.get((namespace, host))

    def moving_endpoints(self, keys: Set[ServiceKey]) -> Steps[set[Assignments]]:
        return self._shared.moving_endpoints(keys)

    def moving_members(
        self, keys: Set[ServiceKey], ports: Set[int]
    ) -> Steps[set[OutboundView] | None]:
        return self._shared.moving_members(keys, ports)

    def preparing_outbound(self, node: ProxyNode, workload: Workload) -> Steps[PreparedOutbound]:
        """Does in small steps the part of `view_for` that grows with the mesh.

        The caller must hold the result until it has the view, or that work may be freed.
        """
        workload = self.as_served(node, workload)
        wanted = self.rules.telemetries.config_of(node, workload, [])
        collectors = wanted.collector_hosts if wanted else frozenset()
        sidecar = NO_SIDECAR if node.is_gateway else self.rules.sidecar_for(workload)
        outbound = self._shared.outbound_for(node, workload, sidecar, collectors)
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
        merged = (yield from self._shared.merging(outbound, gateway_key)) if gateway_key else None
        filters = yield from building_filters(self._with_authorizer(policy, outbound, []))
        return prepared, merged, filters

    @property
    def envoy_filters(self) -> EnvoyFilters:
        return envoy_filters_in(self.access)

    def view_for(
        self,
        node: ProxyNode,
        workload: Workload,
        choose: Choice | None = None,
        last: View | None = None,
    ) -> View:
        """`choose` may put earlier versions in the place of the workload's EnvoyFilters.

        What has not changed is taken from `last`, the proxy's view until now.
        """
        warnings: list[Diagnostic] = []
        workload = self.as_served(node, workload)
        wanted = self.rules.telemetries.config_of(node, workload, warnings)
        collectors = wanted.collector_hosts if wanted else frozenset()
        if node.is_gateway:
            view = self._gateway_view(node, workload, collectors)
        else:
            view = self._sidecar_view(node, workload, collectors, last)
        if wanted:
            reachable, contested = view.outbound.services, view.outbound.scope.contested_hosts
            wanted = with_trusted_collectors(wanted, reachable, contested, warnings)
        options = ProxyOptions() if node.is_proxyless else self._proxy_options(node, warnings)
        if not node.is_proxyless:
            levels = self.rules.telemetries.levels_of(workload)
            options = options._replace(metrics=metrics_of(node, levels, warnings))
        versions = self.envoy_filters.of(workload)
        if versions := choose(versions, workload) if choose else versions:
            view = self._with_patches(view, node, workload, versions)
        return view._replace(
            telemetry_config=wanted, proxy_options=options, warnings=(*view.warnings, *warnings)
        )

    def _with_patches(
        self, view: View, node: ProxyNode, workload: Workload, versions: tuple[FilterVersion, ...]
    ) -> View:
        policy = view.authorization_filters.effective_policy
        locked = locked_filters(policy, self.access, workload)
        if view.merged_gateway:
            targets = self._catalog.target_ports(workload)
            patches = gateway_patches(
                versions, node, view.outbound, view.merged_gateway, targets, locked
            )
        elif node.is_proxyless:
            return view._replace(warnings=(*view.warnings, *proxyless_findings(versions)))
        else:
            # Istio names a port that a Sidecar declares by its own number, and not by a service's.
            declared = {item.port.number for item in view.outbound.scope.sidecar.ingress}
            ports = [
                x._replace(service_port=x.number) if x.number in declared else x
                for x in view.inbound_ports
            ]
            patches = sidecar_patches(versions, node, view.outbound, ports, locked)
        # Open connections keep their old listener, and would meet new routes that lack the guard.
        for item in filter(attrgetter("is_denying"), versions):
            key = self._gateway_key(node, workload) if node.is_gateway else None
            gateway = self._gateway_ports(workload, key) if key else None
            policy = with_denied_ports(policy, item.key, item.protected, gateway)
        filters = patches.extension_configs(filters_for(policy))
        view = view._replace(patches=patches, authorization_filters=filters)
        return view._replace(warnings=(*view.warnings, *findings_in(view)))

    def layers_for(
        self, node: ProxyNode, workload: Workload, view: View | None = None
    ) -> tuple[Layer, ...]:
        """Returns all that a sidecar could ask for. The first layer with a name decides."""
        view, locality = view or self.view_for(node, workload), workload.locality or node.locality
        scope, telemetry = view.outbound.scope, view.telemetry_config
        own, common = ScopeResources(view.outbound, view.assignments), None
        if scope.is_lazy and not is_most_of_the_mesh(scope):
            outbound = self._shared.outbound_of(*common_scope_of(scope))
            common = ScopeResources(outbound, outbound.assignments(locality, node.node_name))
        return layers_of(own, common, view.proxy_options, telemetry, view.patches.outbound)

    def _proxy_options(self, node: ProxyNode, warnings: list[Diagnostic]) -> ProxyOptions:
        own, mesh = node.proxy_headers, self.rules.mesh.default_config.proxy_headers
        warnings += node.listener_metadata.faults
        if isinstance(own, Diagnostic):
            if node.is_gateway:  # a sidecar reports it with its effect on the client's certificate
                warnings.append(own._replace(effect="the mesh's proxyHeaders apply"))
            own = ProxyHeaders()
        return ProxyOptions.of(node.listener_metadata, own, mesh)

    def _sidecar_view(
        self, node: ProxyNode, workload: Workload, collectors: frozenset[str], last: View | None
    ) -> View:
        sidecar = self.rules.sidecar_for(workload)
        addresses = node.claims.addresses
        ports = self._catalog.inbound_ports(workload, addresses)
        header, faults = self._client_cert_header(node)
        hops = node.trusted_proxies.given(self.rules.mesh.default_config.gateway_topology)
        host = InboundWorkload(
            workload, addresses, node.captured, ports, node.counts_requests, header, hops
        )
        outbound = self._shared.outbound_for(node, workload, sidecar, collectors)
        effective_policy = self.access.effective_policy_of(workload, sidecar)
        routes = []
        if node.is_proxyless:
            for item in filter(attrgetter("patches"), self.envoy_filters.of(workload)):
                effective_policy = with_denied_ports(effective_policy, item.key, item.protected)
            listeners = proxyless.server_listeners(host, self.rules, has_rbac=not node.is_grpc_js)
            inbound = Inbound(listeners=listeners)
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
            built = last.inbound_resources if last else None
            inbound = inbound_resources(host, sidecar.spec, outbound.scope, built)
            effective_policy = self._with_authorizer(effective_policy, outbound, faults)
        tables = inbound.tables | {type_urls.ROUTES: table_of(routes) if routes else EMPTY}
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
        return found._replace(inbound_ports=ports, inbound_resources=inbound)

    def _client_cert_header(self, node: ProxyNode) -> tuple[ClientCertHeader, list[Diagnostic]]:
        """Returns the X-Forwarded-Client-Cert settings. Unreadable ones give the strictest mode."""
        if isinstance(own := node.proxy_headers, Diagnostic):
            return ClientCertHeader(forwarding="SANITIZE"), [own]
        return own.client_cert_header(self.rules.mesh.default_config.proxy_headers), []

    def _gateway_view(
        self, node: ProxyNode, workload: Workload, collectors: frozenset[str]
    ) -> View:
        outbound = self._shared.outbound_for(node, workload, NO_SIDECAR, collectors)
        gateway_key = self._gateway_key(node, workload)
        merged_gateway = at_once(self._shared.merging(outbound, gateway_key))
        tables = {
            type_urls.LISTENER: table_of(merged_gateway.listeners),
            type_urls.ROUTES: table_of(merged_gateway.routes),
        }
        warnings = [*node.warnings, *merged_gateway.warnings, *outbound.credential_refusals]
        effective_policy = self._gateway_policy(workload, gateway_key)
        effective_policy = self._with_authorizer(effective_policy, outbound, warnings)
        warnings += limitations_of(effective_policy, node, has_tcp_port=merged_gateway.has_tcp_port)
        assignments = outbound.assignments(workload.locality or node.locality, node.node_name)
        warnings += sharing_cautions(workload, self.access)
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
            self.servers_of(node, workload),
            workload.labels,
            self._catalog.target_ports(workload),
            node.topology or self.rules.mesh.default_config.gateway_topology,
            node.is_unprivileged,
        )

    def _gateway_policy(self, workload: Workload, key: GatewayKey) -> EffectivePolicy:
        return self.access.effective_policy_of(workload, gateway=self._gateway_ports(workload, key))

    def _gateway_ports(self, workload: Workload, key: GatewayKey) -> GatewayPorts:
        is_patched_in = adds_proxy_protocol(self.envoy_filters.of(workload))
        has_header = is_patched_in or key.topology.proxy_protocol is not None
        return GatewayPorts(key.target_ports, has_header)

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
