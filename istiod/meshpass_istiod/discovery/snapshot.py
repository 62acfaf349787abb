"""The mesh's services and rules at one moment, and each proxy's view of them."""

import copy
from collections.abc import Set
from functools import cached_property
from typing import NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import EMPTY, Table
from meshpass_istiod.config.proxy_headers import ClientCertHeader
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.config.tls_parameters import TlsParameters
from meshpass_istiod.discovery import proxyless
from meshpass_istiod.discovery.access.cautions import cautions
from meshpass_istiod.discovery.access.guard import Guard, guard_for
from meshpass_istiod.discovery.access.policy import Demands
from meshpass_istiod.discovery.access.providers import authorizer_for
from meshpass_istiod.discovery.access.selection import Access, GatewayPorts
from meshpass_istiod.discovery.assignments import Assignments
from meshpass_istiod.discovery.directory import Directory
from meshpass_istiod.discovery.gateways.listening import Listening, Post
from meshpass_istiod.discovery.generators.endpoints import LOCALITY_MARKS_SINCE
from meshpass_istiod.discovery.generators.grpc_listeners import server_routes
from meshpass_istiod.discovery.in_use import InUse
from meshpass_istiod.discovery.inbound import Host, Inbound, inbound_resources
from meshpass_istiod.discovery.node import Node
from meshpass_istiod.discovery.outbound_view import OutboundView, table_of
from meshpass_istiod.discovery.ownership.losses import Loss, losses_in
from meshpass_istiod.discovery.rules import Rules
from meshpass_istiod.discovery.scope import Scope, Viewpoint
from meshpass_istiod.discovery.sidecars import NO_SIDECAR
from meshpass_istiod.discovery.telemetry.collectors import with_trusted_collectors
from meshpass_istiod.discovery.telemetry.listeners import observed_table
from meshpass_istiod.discovery.telemetry.observation import Observation
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import ServiceKey, Workload

_SPARE_VIEWS = 8


class View(NamedTuple):
    outbound: OutboundView
    inbound: dict[str, Table]  # by type URL
    guard: Guard
    assignments: Assignments
    warnings: tuple[str, ...]
    listening: Listening | None = None  # a gateway's
    observation: Observation | None = None

    @property
    def secret_names(self) -> frozenset[str]:
        return self.listening.secret_names if self.listening else frozenset()

    def tables(self, type_url: str) -> tuple[Table, ...]:
        outbound = (
            self.assignments.table
            if type_url == type_urls.ENDPOINTS
            else self.outbound.table(type_url)
        )
        inbound = self.inbound.get(type_url, EMPTY)
        # Envoy rejects a whole update that has two listeners on one address, so ingress wins.
        if clashes := inbound.resources.keys() & outbound.resources.keys():
            outbound = table_of(
                item for name, item in outbound.resources.items() if name not in clashes
            )
        if self.observation and type_url == type_urls.LISTENER:
            return tuple(observed_table(item, self.observation) for item in (outbound, inbound))
        return outbound, inbound


class Snapshot:
    """It reads the catalog as it is asked, so a change of services needs a new one at once."""

    def __init__(self, rules: Rules, access: Access, catalog: Catalog) -> None:
        self.rules = rules
        self.access = access
        self._catalog = catalog
        self._directory = Directory(catalog.services.values(), catalog.pods)
        self._outbound: InUse[OutboundView] = InUse(_SPARE_VIEWS)
        self._gateways: InUse[Listening] = InUse(_SPARE_VIEWS)

    @cached_property
    def losses(self) -> list[Loss]:
        """The rules and entries that name what another namespace owns."""
        return losses_in(self.rules, self._directory)

    def with_access(self, access: Access) -> "Snapshot":
        """It keeps every outbound view, so a policy is quick to apply in a mesh of any size."""
        snapshot = copy.copy(self)
        snapshot.access = access
        return snapshot

    def move_endpoints(self, keys: Set[ServiceKey]) -> None:
        for view in self._outbound.all():
            view.move_endpoints(keys)

    def view_for(self, node: Node, workload: Workload) -> View:
        warnings: list[str] = []
        wanted = self.rules.telemetries.observation_of(node, workload, warnings)
        make_view = self._gateway_view if node.is_gateway else self._sidecar_view
        view = make_view(node, workload, wanted.collector_hosts if wanted else frozenset())
        if wanted:
            reachable, contested = view.outbound.services, view.outbound.scope.contested_hosts
            wanted = with_trusted_collectors(wanted, reachable, contested, warnings)
        return view._replace(observation=wanted, warnings=(*view.warnings, *warnings))

    def _sidecar_view(self, node: Node, workload: Workload, collectors: frozenset[str]) -> View:
        sidecar = self.rules.sidecar_for(workload)
        addresses = node.claims.addresses
        ports = self._catalog.inbound_ports(workload, addresses)
        header, faults = self._client_cert_header(node)
        hops = node.trusted_proxies.given(self.rules.mesh.default_config.gateway_topology)
        host = Host(workload, addresses, node.captured, ports, node.counts_requests, header, hops)
        outbound = self._outbound_for(node, workload, sidecar, collectors)
        demands = self.access.demands_on(workload, sidecar)
        if node.is_proxyless:
            inbound = Inbound([], proxyless.server_listeners(host, self.rules), [], set())
            if self.rules.mesh.mesh_mtls != TlsParameters():
                faults.append("meshMTLS does not bind proxyless gRPC, which has no such settings")
        else:
            inbound = inbound_resources(host, sidecar.spec, self.rules)
            demands = self._with_authorizer(demands, outbound, inbound.warnings)
        tables = {
            type_urls.CLUSTER: table_of(inbound.clusters),
            type_urls.LISTENER: table_of(inbound.listeners),
            type_urls.ROUTES: table_of([server_routes(demands)] if node.is_proxyless else []),
        }
        listening = outbound.table(type_urls.LISTENER).resources
        clashes = [item.name for item in inbound.listeners if item.name in listening]
        warnings = [*faults, *inbound.warnings, *outbound.warnings]
        warnings += [f"ingress and egress both bind {name}; ingress wins" for name in clashes]
        if inbound.listeners:
            has_tcp_port = any(not item.is_http for item in inbound.protocols)
            warnings += cautions(demands, is_proxyless=node.is_proxyless, has_tcp_port=has_tcp_port)
        guard = guard_for(Demands() if node.is_proxyless else demands)
        assignments = outbound.assignments(workload.locality or node.locality)
        return View(outbound, tables, guard, assignments, tuple(warnings))

    def _client_cert_header(self, node: Node) -> tuple[ClientCertHeader, list[str]]:
        """Settings that cannot be read may have asked for the strictest mode, so they get it."""
        if isinstance(own := node.proxy_headers, str):
            return ClientCertHeader(forwarding="SANITIZE"), [own]
        return own.client_cert_header(self.rules.mesh.default_config.proxy_headers), []

    def _gateway_view(self, node: Node, workload: Workload, collectors: frozenset[str]) -> View:
        outbound = self._outbound_for(node, workload, NO_SIDECAR, collectors)
        post = Post(
            self.rules.gateways.servers_of(workload),
            workload.labels,
            self._catalog.target_ports(workload),
            node.topology or self.rules.mesh.default_config.gateway_topology,
            node.is_unprivileged,
        )
        listening = self._gateways.get((outbound, post), lambda: Listening(outbound.scope, post))
        tables = {
            type_urls.LISTENER: table_of(listening.listeners),
            type_urls.ROUTES: table_of(listening.routes),
        }
        warnings = [*listening.warnings]
        ports = GatewayPorts(post.target_ports, post.topology.proxy_protocol is not None)
        demands = self.access.demands_on(workload, gateway=ports)
        demands = self._with_authorizer(demands, outbound, warnings)
        warnings += cautions(demands, is_proxyless=False, has_tcp_port=listening.has_tcp_port)
        assignments = outbound.assignments(workload.locality or node.locality)
        warnings += map(str, dict.fromkeys(listening.protection.losses))
        return View(outbound, tables, guard_for(demands), assignments, tuple(warnings), listening)

    def _with_authorizer(
        self, demands: Demands, outbound: OutboundView, warnings: list[str]
    ) -> Demands:
        if custom := demands.enforced("CUSTOM"):
            contested = outbound.scope.contested_hosts
            try:
                found = authorizer_for(demands, self.rules.mesh, outbound.services, contested)
                return demands._replace(authorizer=found)
            except LookupError as error:
                warnings.append(f"{custom[0]}: {error}; what it matches is denied")
        return demands

    def _outbound_for(
        self,
        node: Node,
        workload: Workload,
        sidecar: ConfigResource[Sidecar],
        collectors: frozenset[str],
    ) -> OutboundView:
        labels = tuple(pair for pair in workload.labels if pair[0] in self.rules.label_keys)
        viewpoint = Viewpoint(
            workload.namespace,
            labels,
            node.captured,
            node.ip_versions,
            node.counts_requests,
            collectors,
            node.envoy_version >= LOCALITY_MARKS_SINCE,
            node.control_ports,
        )

        def make() -> OutboundView:
            scope = Scope(viewpoint, sidecar.spec, self.rules, self._directory)
            return OutboundView(
                scope, self._catalog, is_proxyless=node.is_proxyless, is_gateway=node.is_gateway
            )

        return self._outbound.get(
            (viewpoint, sidecar.key, node.is_proxyless, node.is_gateway), make
        )
