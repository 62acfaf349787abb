"""Indexes the mesh's configuration for translation."""

import copy
from typing import NamedTuple

from meshpass_istiod.ca.revocation.revocation_list import Account
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.gateway_api.backend_tls_policy import BackendTargets
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.peer_authentication import PeerAuthentication
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.gateway_api.decisions import GatewayApi
from meshpass_istiod.translate.gateways.servers import Gateways
from meshpass_istiod.translate.inbound.peer_authentication import PeerAuthentications
from meshpass_istiod.translate.ingress.servers import Ingresses
from meshpass_istiod.translate.outbound.destination_rules import DestinationRules
from meshpass_istiod.translate.routes.virtual_service_index import VirtualServices
from meshpass_istiod.translate.sidecar_selection import Sidecars
from meshpass_istiod.translate.telemetry.selection import Telemetries
from meshpass_istiod.xds.generators.tls.server_identities import spiffe_ids


class ConnectionRules(NamedTuple):
    """The only rules that clusters and their endpoints depend on."""

    security: PeerAuthentications
    destination_rules: DestinationRules
    revoked: frozenset[str] = frozenset()  # SPIFFE ids, which no client accepts from a server


class Rules:
    """The mesh's configuration at one moment, with an index for each kind of resource.

    It depends on no service or endpoint, so it is kept when those change. Authorization policies
    are in `PolicyIndex` instead.
    """

    def __init__(
        self,
        config: Config,
        mesh: MeshConfig,
        domain: str,
        *,
        local_gateways: bool = False,
        revoked: frozenset[Account] = frozenset(),
        connections: ConnectionRules | None = None,
        last_gateway_api: GatewayApi | None = None,
    ) -> None:
        self.config = config
        self.mesh = mesh
        self.revoked = revoked
        self.domain = domain  # the cluster's DNS suffix
        self._local_gateways = local_gateways
        self.trust_domains = mesh.trust_domains
        self.paths = mesh.path_normalization.normalization
        self.connections = connections or ConnectionRules(
            PeerAuthentications(config, mesh.root_namespace),
            DestinationRules(config, mesh, domain),
            spiffe_ids(revoked, mesh.trust_domains),
        )
        self.security, self.destination_rules, _ = self.connections
        self.virtual_services = VirtualServices(config, mesh, domain)
        self.ingresses = Ingresses(config, mesh, domain, are_local=local_gateways)
        self.virtual_services.bind(self.ingresses.routes)
        self.gateways = Gateways(config, self.ingresses.servers_of, are_local=local_gateways)
        self.gateway_api = GatewayApi(config, domain, last_gateway_api)
        self.telemetries = Telemetries(config, mesh)
        self.label_keys = self.virtual_services.label_keys | self.destination_rules.label_keys
        parts = (self.security, self.virtual_services, self.destination_rules, self.telemetries)
        self.warnings = list(dict.fromkeys(item for part in parts for item in part.warnings))
        self.warnings += self.ingresses.warnings
        self._sidecars = Sidecars(config, mesh.root_namespace)

    def updated(
        self, config: Config, mesh: MeshConfig, revoked: frozenset[Account] = frozenset()
    ) -> "Rules":
        """Returns new rules that share unchanged `ConnectionRules`, so clusters are not rebuilt."""
        connects_alike = mesh == self.mesh and all(
            config.all(kind) == self.config.all(kind)
            for kind in (PeerAuthentication, DestinationRule, BackendTargets)
        )
        kept = self.connections if connects_alike and revoked == self.revoked else None
        return Rules(
            config,
            mesh,
            self.domain,
            local_gateways=self._local_gateways,
            revoked=revoked,
            connections=kept,
            last_gateway_api=self.gateway_api,
        )

    def with_gateway_routes(self, config: Config) -> "Rules":
        """Is `updated` for a configuration that differs only in routes attached to Gateways."""
        rules = copy.copy(self)
        rules.config, rules.gateway_api = config, GatewayApi(config, self.domain, self.gateway_api)
        return rules

    def sidecar_for(self, workload: Workload) -> ConfigResource[Sidecar]:
        return self._sidecars.applying_to(workload)
