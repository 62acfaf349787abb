"""Decides how a proxy connects to each service, and to which of its endpoints."""

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.generators.clusters import ClusterPlan, outbound_cluster
from meshpass_istiod.discovery.generators.endpoints import Host, assignment
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.discovery.security import Mtls
from meshpass_istiod.model.services import Endpoint, Service, cluster_name


def clusters_of(scope: Scope, service: Service) -> list[Resource]:
    return [
        outbound_cluster(
            ClusterPlan(
                service.host,
                port.number,
                port.protocol,
                service.resolution,
                service.in_mesh,
                service.identities,
                scope.rules.mesh.trust_domain,
                _hosts(scope, service, service.members, port.number),
            )
        )
        for port in service.ports
    ]


def assignments_of(
    scope: Scope, service: Service, endpoints: tuple[Endpoint, ...], locality: str
) -> list[Resource]:
    """One for each of the service's EDS clusters, however few the endpoints."""
    if service.resolution != "STATIC":
        return []
    return [
        assignment(
            cluster_name(service.host, port.number), _hosts(scope, service, endpoints, port.number)
        )
        for port in service.ports
    ]


def _hosts(
    scope: Scope, service: Service, endpoints: tuple[Endpoint, ...], port: int
) -> tuple[Host, ...]:
    def takes_mtls(item: Endpoint) -> bool:
        mode = scope.rules.security.mtls(service.namespace, dict(item.labels), item.port)
        return item.has_sidecar and mode is not Mtls.DISABLE

    return tuple(
        Host(item.locality, item.address, item.port, item.weight, takes_mtls(item))
        for item in endpoints
        if item.service_port == port
    )
