"""An EnvoyFilter's patches, and what applying them needs to know about a proxy."""

from typing import NamedTuple

from meshpass_istiod.config.diagnostics import FieldPath
from meshpass_istiod.config.envoy_filter.spec import (
    RBAC_FILTERS,
    ApplyTo,
    ClusterMatch,
    Context,
    FilterClass,
    ListenerMatch,
    PatchOperation,
    RouteConfigurationMatch,
)
from meshpass_istiod.config.resources import Key

ANY_CLUSTER = "*"  # among the clusters of a patch that may use any


class Patch(NamedTuple):
    """One entry of an EnvoyFilter's `configPatches`."""

    source: Key
    position: int
    target: ApplyTo
    operation: PatchOperation
    filter_class: FilterClass
    context: Context
    listener: ListenerMatch
    routes: RouteConfigurationMatch
    cluster: ClusterMatch
    value: bytes
    is_guard: bool  # it may refuse callers
    clusters: frozenset[str]  # of services, that its value names
    secrets: frozenset[str]  # by their SDS names
    proxy_version: str = ""
    proxy_metadata: tuple[tuple[str, str], ...] = ()

    @property
    def path(self) -> FieldPath:
        return "spec", "configPatches", self.position


class Denial(NamedTuple):
    """Ports that refuse every caller, as the filter that guards them cannot be applied."""

    ports: frozenset[int]  # it may hold EVERY_PORT
    is_http_only: bool


class LockedFilters(NamedTuple):
    """The filters that enforce the root namespace's policies on a proxy, by Istio's names."""

    root_namespace: str = ""
    names: frozenset[str] = frozenset()

    def forbid(self, patch: Patch, name: str) -> bool:
        """No patch changes the RBAC filters, which also enforce revocations."""
        is_foreign = patch.source.namespace != self.root_namespace
        return name in RBAC_FILTERS or (is_foreign and name in self.names)


class GatewayRoutes(NamedTuple):
    """How Istio would name and match a gateway's route configuration."""

    name: str
    ports: frozenset[int]
    port_name: str = ""
    gateway: str = ""


class InboundService(NamedTuple):
    """The service that leads to an inbound port. Istio's names and matches have it."""

    port: int
    host: str
    service_port: int


class IstioNames(NamedTuple):
    """What Istio's names for one proxy's resources have, and ours lack."""

    inbound: tuple[InboundService, ...] = ()
    routes: tuple[tuple[str, GatewayRoutes], ...] = ()  # each after our name for it
