"""CDS and EDS for gRPC, which rejects much that Envoy takes."""

from ipaddress import ip_address
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.load_balancing_policies.least_request.v3.least_request_pb2 import LeastRequest
from envoy.extensions.load_balancing_policies.round_robin.v3.round_robin_pb2 import RoundRobin
from envoy.extensions.load_balancing_policies.wrr_locality.v3.wrr_locality_pb2 import WrrLocality
from google.protobuf.message import Message

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.destination_rule.balancing import LoadBalancer
from meshpass_istiod.config.destination_rule.spec import TrafficPolicy
from meshpass_istiod.ir.clusters import (
    BLACK_HOLE_CLUSTER,
    AcceptedServers,
)
from meshpass_istiod.xds.generators.clusters.endpoints import empty_assignment
from meshpass_istiod.xds.generators.fragments import Fields, extension, socket_address
from meshpass_istiod.xds.generators.proxyless import grpc_tls
from meshpass_istiod.xds.generators.sharing import shared

NO_ENDPOINTS = empty_assignment(BLACK_HOLE_CLUSTER)


@shared
def cluster(
    name: str,
    policy: TrafficPolicy,
    servers: AcceptedServers | None,
    name_to_resolve: Address | None,
) -> Resource:
    fields = _balancing(policy.load_balancer or LoadBalancer())
    if name_to_resolve:
        endpoint = {"endpoint": {"address": socket_address(name_to_resolve)}}
        hosts = {"cluster_name": name, "endpoints": [{"lb_endpoints": [endpoint]}]}
        fields |= {"type": "LOGICAL_DNS", "load_assignment": hosts}
    else:
        fields |= _assigned_by(name)
    if servers:
        fields["transport_socket"] = grpc_tls.client_tls(*servers)
    pool = policy.connection_pool
    if limit := pool and pool.http and pool.http.http2_max_requests:
        fields["circuit_breakers"] = {"thresholds": [{"max_requests": {"value": limit}}]}
    return Resource(name, Cluster(name=name, **fields))


@shared
def unreachable_cluster(name: str) -> Resource:
    """Builds a cluster whose calls fail at once. A missing one holds up every route for 15 s."""
    return Resource(name, Cluster(name=name, **_assigned_by(NO_ENDPOINTS.name)))


@shared
def usable_part(assignment: Resource) -> Resource:
    """Cuts Envoy's assignment down to healthy, distinct endpoints with no gap in priorities."""
    usable, seen = ClusterLoadAssignment(cluster_name=assignment.name), set()
    priorities: dict[int, int] = {}
    for group in ClusterLoadAssignment.FromString(assignment.body.value).endpoints:
        members = []
        for member in group.lb_endpoints:
            if not member.health_status and (address := _address_of(member)) not in seen:
                seen.add(address)
                member.ClearField("metadata")
                members.append(member)
        if members:
            usable.endpoints.add(
                locality=group.locality,
                lb_endpoints=members,
                load_balancing_weight=group.load_balancing_weight,
                priority=priorities.setdefault(group.priority, len(priorities)),
            )
    return Resource(assignment.name, usable)


def _address_of(member: Any) -> tuple[object, int]:
    socket = member.endpoint.address.socket_address
    return ip_address(socket.address), socket.port_value


def _assigned_by(name: str) -> Fields:
    return {"type": "EDS", "eds_cluster_config": {"eds_config": {"ads": {}}, "service_name": name}}


def _balancing(balancer: LoadBalancer) -> Fields:
    if hashing := balancer.consistent_hash:
        ring = {"minimum_ring_size": {"value": hashing.ring_size}}
        return {"lb_policy": "RING_HASH", "ring_hash_lb_config": ring}
    if balancer.simple in ("LEAST_REQUEST", "LEAST_CONN"):
        # A client takes the first that it knows. It would reject an unknown `lb_policy`.
        picking = _first_known(LeastRequest(), RoundRobin())
        return {"load_balancing_policy": _first_known(WrrLocality(endpoint_picking_policy=picking))}
    return {}


def _first_known(*policies: Message) -> Fields:
    extensions = (extension(policy.DESCRIPTOR.name, policy) for policy in policies)
    return {"policies": [{"typed_extension_config": item} for item in extensions]}
