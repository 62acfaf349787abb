"""The cache of the outbound views and merged gateways that proxies share."""

from collections.abc import Set
from functools import cached_property

from meshpass._internal.pacing import Steps
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.fields import is_exported
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.model.catalog import Catalog
from meshpass_istiod.model.services import ServiceKey, Workload
from meshpass_istiod.translate.gateways.merged import GatewayKey, MergedGateway
from meshpass_istiod.translate.in_use_cache import InUseCache
from meshpass_istiod.translate.node import ProxyNode
from meshpass_istiod.translate.on_demand.service_change import ServiceChange
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.translate.outbound.clusters import balances_by_locality
from meshpass_istiod.translate.outbound.view import OutboundView
from meshpass_istiod.translate.ownership.losses import losses_in
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from meshpass_istiod.xds.generators.clusters.endpoints import LOCALITY_MARKS_SINCE

_SPARE_VIEWS = 8


class SharedViews:
    """Builds each shared view once, and keeps it current as endpoints and members move.

    No view here depends on authorization policies, so the cache outlives a change of those.
    """

    def __init__(self, rules: Rules, catalog: Catalog) -> None:
        self._rules = rules
        self._catalog = catalog
        self.directory = ServiceDirectory(catalog.services.values(), catalog.pods)
        self._outbound: InUseCache[OutboundView] = InUseCache(_SPARE_VIEWS)
        self._by_locality: dict[ScopeKey, bool] = {}
        self._gateways: InUseCache[MergedGateway] = InUseCache(_SPARE_VIEWS)

    @cached_property
    def losses(self) -> list[Diagnostic]:
        """The rules and entries that name what another namespace owns."""
        return losses_in(self._rules, self.directory)

    def change_since(self, last: "SharedViews") -> ServiceChange:
        return ServiceChange(last.directory, self.directory, self._rules)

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
            moved = {*self.directory.find(new.key).members} ^ {*new.members}
            ports.update(item.service_port for item in moved)
            if not self.directory.move_members(new):
                return None
            yield
        self.directory.forget_answers(ports)
        vars(self).pop("losses", None)
        changed = set()
        for view in self._outbound.all():
            if (yield from view.move_members(services, ports)):
                changed.add(view)
            yield
        return changed

    def outbound_for(
        self,
        node: ProxyNode,
        workload: Workload,
        sidecar: ConfigResource[Sidecar],
        collectors: frozenset[str],
    ) -> OutboundView:
        labels = tuple(pair for pair in workload.labels if pair[0] in self._rules.label_keys)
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
        if workload.gateways and self._rules.destination_rules.backend_tls.hosts:
            scope_key = scope_key._replace(backend_key_pair=workload.backend_key_pair)
        if self.directory.with_dns_members and self._depends_on_locality(scope_key):
            scope_key = scope_key._replace(locality=workload.locality or node.locality)
        return self.outbound_of(scope_key, sidecar, is_proxyless=node.is_proxyless)

    def outbound_of(
        self, scope_key: ScopeKey, sidecar: ConfigResource[Sidecar], *, is_proxyless: bool = False
    ) -> OutboundView:
        def make() -> OutboundView:
            scope = SidecarScope(scope_key, sidecar.spec, self._rules, self.directory)
            return OutboundView(
                scope, self._catalog, is_proxyless=is_proxyless, is_gateway=scope_key.is_gateway
            )

        return self._outbound.get((scope_key, sidecar.key, is_proxyless), make)

    def merging(self, outbound: OutboundView, key: GatewayKey) -> Steps[MergedGateway]:
        return self._gateways.getting(
            (outbound, key), lambda: MergedGateway.building(outbound.scope, key)
        )

    def _depends_on_locality(self, key: ScopeKey) -> bool:
        """Says whether this scope's clusters differ by locality. Otherwise all share one view."""
        if key not in self._by_locality:
            rules, default = self._rules, self._rules.mesh.default_service_export_to
            self._by_locality[key] = any(
                balances_by_locality(
                    rules.connections, rules.destination_rules.destination(key, x), x
                )
                for x in self.directory.with_dns_members
                if is_exported(x.exported_to or default, x.namespace, key.namespace)
            )
        return self._by_locality[key]
