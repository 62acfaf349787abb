"""Decides how a proxy connects to each service, and to which of its endpoints."""

from collections.abc import Iterator, Sequence

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.traffic import LocalityLbSetting, TrafficPolicy
from meshpass_istiod.discovery import localities
from meshpass_istiod.discovery.generators.clusters import (
    ClusterPlan,
    Discovery,
    Settings,
    outbound_cluster,
    unreachable_cluster,
)
from meshpass_istiod.discovery.generators.endpoints import Host, assignment
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.discovery.security import Mtls
from meshpass_istiod.model.services import Endpoint, Port, Service, cluster_name

# What one cluster is for: a port, a subset's name, its policy and its endpoints.
Target = tuple[Port, str, TrafficPolicy, list[Endpoint]]


def clusters_of(scope: Scope, service: Service) -> list[Resource]:
    return [
        _cluster(scope, service, target) for target in _targets(scope, service, service.members)
    ]


def assignments_of(
    scope: Scope, service: Service, endpoints: tuple[Endpoint, ...], locality: str
) -> list[Resource]:
    """One for each of the service's EDS clusters, however few the endpoints."""
    if service.resolution != "STATIC":
        return []
    return [
        assignment(
            cluster_name(service.host, port.number, subset),
            _hosts(scope, service, policy, members, locality),
        )
        for port, subset, policy, members in _targets(scope, service, endpoints)
    ]


def _targets(scope: Scope, service: Service, endpoints: Sequence[Endpoint]) -> Iterator[Target]:
    if service.alias_for:
        return
    destination = scope.rules.destination_rules.destination(scope.viewpoint, service)
    for port in service.ports:
        members = [item for item in endpoints if item.service_port == port.number]
        yield port, "", destination.policy(port.number), members
        for name, subset in destination.subsets.items():
            wanted = set(subset.labels.items())
            chosen = [item for item in members if wanted.issubset(item.labels)]
            yield port, name, destination.policy(port.number, name), chosen


def _cluster(scope: Scope, service: Service, target: Target) -> Resource:
    port, subset, policy, members = target
    if policy.tls and not policy.tls.is_usable:
        return unreachable_cluster(cluster_name(service.host, port.number, subset))
    mesh, discovery = scope.rules.mesh, _discovery(service, policy, members)
    uses_dns = discovery.endswith("DNS")
    automatic_mtls = service.in_mesh and mesh.enable_auto_mtls
    if automatic_mtls and discovery == "ORIGINAL_DST":
        automatic_mtls = _all_take_mtls(scope, service, port)
    # The mesh's identities say nothing of the certificate that an application presents.
    is_applications = service.short_name and policy.tls and policy.tls.uses_own_certificates
    settings = Settings(
        discovery,
        port.protocol,
        policy,
        mesh.connect_timeout,
        discovery == "EDS" and _weighs_localities(scope, policy),
        scope.viewpoint.ip_versions if uses_dns else (),
    )
    return outbound_cluster(
        ClusterPlan(
            service.host,
            port.number,
            subset,
            settings,
            automatic_mtls,
            () if is_applications else service.identities,
            mesh.trust_domains,
            _hosts(scope, service, policy, members, None) if uses_dns else (),
        )
    )


def _discovery(service: Service, policy: TrafficPolicy, members: list[Endpoint]) -> Discovery:
    balancer = policy.load_balancer
    if service.resolution == "NONE" or (balancer and balancer.simple == "PASSTHROUGH"):
        return "ORIGINAL_DST"
    if service.resolution == "STATIC":
        return "EDS"
    # Envoy's logical DNS takes exactly one name.
    if service.resolution == "DNS_ROUND_ROBIN" and len(members) == 1 and members[0].is_healthy:
        return "LOGICAL_DNS"
    return "STRICT_DNS"


def _all_take_mtls(scope: Scope, service: Service, port: Port) -> bool:
    """A connection to its original address may reach any member, whatever the subset."""
    if service.resolution == "STATIC":  # its members are not known here, so assume that they do
        return scope.rules.security.mtls(service.namespace, {}, port.number) is not Mtls.DISABLE
    members = [item for item in service.members if item.service_port == port.number]
    return bool(members) and all(_takes_mtls(scope, service, item) for item in members)


def _takes_mtls(scope: Scope, service: Service, endpoint: Endpoint) -> bool:
    return endpoint.has_sidecar and (
        scope.rules.security.mtls(service.namespace, dict(endpoint.labels), endpoint.port)
        is not Mtls.DISABLE
    )


def _hosts(
    scope: Scope,
    service: Service,
    policy: TrafficPolicy,
    members: list[Endpoint],
    locality: str | None,  # None for a cluster, which proxies of all localities share
) -> tuple[Host, ...]:
    if policy.tls and not policy.tls.is_usable:
        return ()
    outliers = policy.outlier_detection
    if outliers and outliers.min_health_percent:
        # Below that share Envoy uses every endpoint that it knows of.
        members = [item for item in members if item.is_healthy]
    hosts = [
        Host(
            item.locality,
            item.address,
            item.port,
            item.weight,
            _takes_mtls(scope, service, item),
            item.is_healthy,
        )
        for item in members
    ]
    setting = _locality_setting(scope, policy)
    if locality is None or not setting.enabled:
        return tuple(hosts)
    if setting.distribute:
        hosts = localities.distributed(hosts, setting.distribute, locality)
    elif outliers:
        ranks = localities.priorities(members, setting, locality, scope.viewpoint.labels)
        hosts = [host._replace(priority=rank) for host, rank in zip(hosts, ranks, strict=True)]
    return tuple(hosts)


def _locality_setting(scope: Scope, policy: TrafficPolicy) -> LocalityLbSetting:
    own = policy.load_balancer.locality_lb_setting if policy.load_balancer else None
    return own or scope.rules.mesh.locality_lb_setting


def _weighs_localities(scope: Scope, policy: TrafficPolicy) -> bool:
    setting = _locality_setting(scope, policy)
    fails_over = policy.outlier_detection and (setting.failover or setting.failover_priority)
    return setting.enabled and bool(setting.distribute or fails_over)
