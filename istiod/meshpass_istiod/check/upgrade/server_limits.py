"""Finds the DestinationRules whose limits will also bind a server's sidecar."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.destination_rule.connections import ConnectionPool
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import Code, Diagnostic


def server_limit_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for resource in mesh.config.all(DestinationRule):
        if (policy := resource.spec.traffic_policy) is None or resource.spec.workload_selector:
            continue
        pools = [policy.connection_pool, *(x.connection_pool for x in policy.port_level_settings)]
        host = mesh.names(resource.key).host(resource.spec.host)
        is_in_mesh = "*" in host or any(service.in_mesh for service in mesh.hosts[host])
        if is_in_mesh and any(map(_refuses_requests, pools)):
            yield mesh.items[resource.key].problem(
                Code.UPGRADE_CHANGE,
                ("spec", "trafficPolicy"),
                "its connectionPool will also limit each server's sidecar, over all its callers",
                "raise the limits to what one server may take",
            )


def _refuses_requests(pool: ConnectionPool | None) -> bool:
    return pool is not None and any(
        (
            pool.tcp.max_connections,
            pool.http.http1_max_pending_requests,
            pool.http.http2_max_requests,
        )
    )
