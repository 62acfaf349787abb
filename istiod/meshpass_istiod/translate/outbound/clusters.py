"""Decides how a proxy connects to each service, and to which of its endpoints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.destination_rule.balancing import LocalityLbSetting
from meshpass_istiod.config.destination_rule.connections import ConnectionPool
from meshpass_istiod.config.destination_rule.spec import TrafficPolicy
from meshpass_istiod.ir.clusters import ClusterPlan, ClusterSettings, Discovery, LbEndpoint
from meshpass_istiod.ir.listeners import Mtls
from meshpass_istiod.model.services import Endpoint, Pairs, Port, Service, cluster_name
from meshpass_istiod.translate.outbound import localities
from meshpass_istiod.translate.outbound.destination_rules import MergedDestinationRule, MeshDefaults
from meshpass_istiod.translate.rules import ConnectionRules
from meshpass_istiod.xds.generators.clusters.endpoints import assignment
from meshpass_istiod.xds.generators.clusters.outbound import outbound_cluster, unreachable_cluster
from meshpass_istiod.xds.generators.sharing import shared

_NO_LIMITS = ConnectionPool()
# What one cluster is for: a port, a subset's name, its policy and its endpoints.
Target = tuple[Port, str, TrafficPolicy, list[Endpoint]]

_BY_PREFERENCE = LocalityLbSetting()  # stands for a service's own traffic distribution


class AssignmentKey(NamedTuple):
    """All of a proxy that its endpoints depend on. It has no namespace, so many share one."""

    locality: str
    labels: Pairs
    reads_locality_marks: bool
    node: str = ""


def clusters_of(
    rules: ConnectionRules,
    destination: MergedDestinationRule,
    service: Service,
    ip_versions: tuple[int, ...],
    is_gateway: bool = False,
    caller: AssignmentKey | None = None,
) -> Iterator[Resource]:
    """Builds a cluster for each port and subset of the service."""
    targets = _targets(destination, service, service.members)
    return (_cluster(rules, service, target, ip_versions, is_gateway, caller) for target in targets)


def balances_by_locality(
    rules: ConnectionRules, destination: MergedDestinationRule, service: Service
) -> bool:
    """Says whether a DNS service's clusters, which hold its endpoints, depend on the caller."""
    if not service.has_dns_members:
        return False
    for port in service.ports:
        for subset in ("", *destination.subsets):
            policy = destination.policy(port.number, subset)
            setting = _locality_setting(rules.destination_rules.defaults, policy, service)
            if setting.enabled and (
                setting.distribute or policy.outlier_detection or setting is _BY_PREFERENCE
            ):
                return True
    return False


def assignments_of(
    rules: ConnectionRules,
    destination: MergedDestinationRule,
    service: Service,
    endpoints: tuple[Endpoint, ...],
    caller: AssignmentKey,
) -> Iterator[Resource]:
    """Builds an assignment for each of the service's EDS clusters, even one with no endpoints."""
    if service.resolution != "STATIC":
        return
    if service.is_node_local:
        endpoints = tuple(item for item in endpoints if item.node == caller.node)
    for port, subset, policy, members in _targets(destination, service, endpoints):
        yield assignment(
            cluster_name(service.host, port.number, subset),
            _hosts(rules, service, policy, members, caller),
            caller.reads_locality_marks,
        )


def _targets(
    destination: MergedDestinationRule, service: Service, endpoints: Sequence[Endpoint]
) -> Iterator[Target]:
    if service.alias_for:
        return
    for port in service.ports:
        members = [item for item in endpoints if item.service_port == port.number]
        yield port, "", destination.policy(port.number), members
        for name, subset in destination.subsets.items():
            wanted = set(subset.labels.items())
            chosen = [item for item in members if wanted.issubset(item.labels)]
            yield port, name, destination.policy(port.number, name), chosen


def _cluster(
    rules: ConnectionRules,
    service: Service,
    target: Target,
    ip_versions: tuple[int, ...],
    is_gateway: bool,
    caller: AssignmentKey | None,
) -> Resource:
    port, subset, policy, members = target
    mesh, discovery = rules.destination_rules.defaults, _discovery(service, policy, members)
    if policy.tls and not policy.tls.is_usable:
        return unreachable_cluster(cluster_name(service.host, port.number, subset))
    spoken = _spoken(port.protocol, policy, mesh, is_gateway)
    if discovery == "EDS":
        return _eds_cluster(service, port, subset, spoken, policy, mesh, rules.revoked)
    settings = ClusterSettings(
        discovery, port.protocol, spoken, policy, mesh.connect_timeout, keepalive=mesh.keepalive
    )
    plan = _plan(service, port, subset, settings, mesh, rules.revoked)
    if discovery == "ORIGINAL_DST":
        is_mutual = plan.automatic_mtls and _all_take_mtls(rules, service, port)
        settings = settings._replace(target_port=dict(service.target_ports).get(port.number, 0))
        return outbound_cluster(plan._replace(settings=settings, automatic_mtls=is_mutual))
    if discovery == "LOGICAL_DNS":
        caller = None  # Envoy rejects such a cluster if `distribute` leaves out its one name
    settings = settings._replace(
        ip_versions=ip_versions,
        dns_refresh_rate=mesh.dns_refresh_rate,
        weighs_localities=caller is not None and _weighs_localities(mesh, policy, service),
    )
    names = _hosts(rules, service, policy, members, caller)
    return outbound_cluster(plan._replace(settings=settings, names_to_resolve=names))


@shared
def _eds_cluster(
    service: Service,
    port: Port,
    subset: str,
    spoken: Protocol,
    policy: TrafficPolicy,
    mesh: MeshDefaults,
    revoked: frozenset[str],
) -> Resource:
    """Builds an EDS cluster. As most clusters are EDS, they are cached before planning."""
    settings = ClusterSettings(
        "EDS",
        port.protocol,
        spoken,
        policy,
        mesh.connect_timeout,
        _weighs_localities(mesh, policy, service),
        keepalive=mesh.keepalive,
    )
    return outbound_cluster(_plan(service, port, subset, settings, mesh, revoked))


def _plan(
    service: Service,
    port: Port,
    subset: str,
    settings: ClusterSettings,
    mesh: MeshDefaults,
    revoked: frozenset[str],
) -> ClusterPlan:
    tls = settings.policy.tls
    # A pod's service account says nothing of the certificate that its application presents.
    is_applications = service.short_name and tls and tls.uses_own_certificates
    # The regexes that refuse the revoked are large, so a cluster with no use for them gets none.
    has_names = service.identities or (tls and tls.subject_alt_names)
    may_reach_anyone = settings.discovery == "ORIGINAL_DST" or (
        service.has_unnamed_endpoints if tls else service.has_unnamed_sidecars
    )
    return ClusterPlan(
        service.host,
        port.number,
        subset,
        settings,
        service.in_mesh and mesh.automatic_mtls,
        () if is_applications else service.identities,
        mesh.trust_domains,
        mesh.mesh_mtls,
        mesh.tls_defaults,
        revoked=revoked if has_names or may_reach_anyone else frozenset(),
        federated_domains=mesh.federated_domains,
    )


def _spoken(
    protocol: Protocol, policy: TrafficPolicy, mesh: MeshDefaults, is_gateway: bool
) -> Protocol:
    """Returns the protocol of requests to a port. SNIFFED keeps the caller's HTTP version.

    A sidecar's caller chose its version for that server. A gateway's chose it for the gateway,
    which offers HTTP/2 to everyone.
    """
    asked = (policy.connection_pool or _NO_LIMITS).http
    if asked.use_client_protocol or (protocol is Protocol.SNIFFED and not is_gateway):
        return Protocol.SNIFFED
    is_upgraded = asked.h2_upgrade_policy == "UPGRADE" or (
        asked.h2_upgrade_policy == "DEFAULT" and mesh.upgrades_to_http2 and protocol.is_http
    )
    if protocol.is_http2 or is_upgraded:
        return Protocol.HTTP2
    return Protocol.HTTP if protocol is Protocol.SNIFFED else protocol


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


def _all_take_mtls(rules: ConnectionRules, service: Service, port: Port) -> bool:
    """Says whether every member accepts mutual TLS, as an ORIGINAL_DST cluster may reach any of
    them.
    """
    if service.resolution == "STATIC":  # its members are not known here, so assume that they do
        return rules.security.mtls(service.namespace, {}, port.number) is not Mtls.DISABLE
    members = [item for item in service.members if item.service_port == port.number]
    return bool(members) and all(_takes_mtls(rules, service, item) for item in members)


def _takes_mtls(rules: ConnectionRules, service: Service, endpoint: Endpoint) -> bool:
    return endpoint.has_sidecar and (
        rules.security.mtls(service.namespace, dict(endpoint.labels), endpoint.port)
        is not Mtls.DISABLE
    )


def _hosts(
    rules: ConnectionRules,
    service: Service,
    policy: TrafficPolicy,
    members: list[Endpoint],
    caller: AssignmentKey | None = None,  # None for a cluster that all proxies share
) -> tuple[LbEndpoint, ...]:
    if policy.tls and not policy.tls.is_usable:
        return ()
    outliers = policy.outlier_detection
    if outliers and outliers.min_health_percent:
        # Below that percentage Envoy uses every endpoint that it knows of.
        members = [item for item in members if item.is_healthy]
    hosts = [
        LbEndpoint(
            item.locality,
            item.address,
            item.port,
            item.weight,
            _takes_mtls(rules, service, item),
            item.is_healthy,
        )
        for item in members
    ]
    setting = _locality_setting(rules.destination_rules.defaults, policy, service)
    if caller is None or not setting.enabled:
        return tuple(hosts)
    if setting.distribute:
        return tuple(localities.distributed(hosts, setting.distribute, caller.locality))
    if setting is _BY_PREFERENCE:
        ranks = localities.preferred(members, service.prefers, caller.locality, caller.node)
    elif outliers:
        ranks = localities.priorities(members, setting, caller.locality, caller.labels)
    else:
        return tuple(hosts)
    return tuple(host._replace(priority=rank) for host, rank in zip(hosts, ranks, strict=True))


def _weighs_localities(mesh: MeshDefaults, policy: TrafficPolicy, service: Service) -> bool:
    setting = _locality_setting(mesh, policy, service)
    fails_over = policy.outlier_detection and (setting.failover or setting.failover_priority)
    return setting.enabled and bool(setting.distribute or fails_over)


def _locality_setting(
    mesh: MeshDefaults, policy: TrafficPolicy, service: Service
) -> LocalityLbSetting:
    own = policy.load_balancer.locality_lb_setting if policy.load_balancer else None
    return own or (_BY_PREFERENCE if service.prefers else mesh.locality)
