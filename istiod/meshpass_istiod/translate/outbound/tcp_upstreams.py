"""What DestinationRules say of a connection that is not read as HTTP."""

from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.translate.sidecar_scope import SidecarScope


def tcp_upstream(scope: SidecarScope, clusters: tuple[tuple[str, int], ...]) -> TcpUpstream:
    """A filter has one set of limits, so the first cluster's hold for all."""
    _, port, subset, host = clusters[0][0].split("|", 3)
    if not (service := scope.services.get(host)):
        return TcpUpstream(clusters)
    policy = scope.rules.destination_rules.policy_for(scope.scope_key, service, int(port), subset)
    pool, balancer = policy.connection_pool, policy.load_balancer
    return TcpUpstream(
        clusters,
        pool.tcp.idle_timeout if pool else None,
        pool.tcp.max_connection_duration if pool else None,
        bool(balancer and balancer.consistent_hash and balancer.consistent_hash.use_source_ip),
    )
