"""EDS: where a cluster's traffic goes."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from google.protobuf.struct_pb2 import Struct

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.generators.fragments import Fields, socket_address
from meshpass_istiod.discovery.generators.sharing import shared

# Marks the endpoints that a cluster reaches over mutual TLS.
MTLS_MARK = {"tlsMode": "istio"}


class Host(NamedTuple):
    locality: str
    address: str
    port: int
    weight: int
    mtls: bool


@shared
def assignment(cluster: str, endpoints: tuple[Host, ...]) -> Resource:
    return Resource(cluster, load_assignment(cluster, endpoints))


def load_assignment(cluster: str, endpoints: Iterable[Host]) -> Any:
    localities = []
    for locality, group in groupby(sorted(endpoints, key=_locality), key=_locality):
        members = list(group)
        localities.append(
            {
                "locality": dict(zip(("region", "zone", "sub_zone"), locality, strict=True)),
                "lb_endpoints": [_lb_endpoint(member) for member in members],
                "load_balancing_weight": {"value": sum(member.weight for member in members)},
            }
        )
    return ClusterLoadAssignment(cluster_name=cluster, endpoints=localities)


def _locality(endpoint: Host) -> list[str]:
    return [*endpoint.locality.split("/"), "", ""][:3]


def _lb_endpoint(endpoint: Host) -> Fields:
    fields: Fields = {
        "endpoint": {"address": socket_address(Address(endpoint.address, endpoint.port))},
        "load_balancing_weight": {"value": endpoint.weight},
    }
    if endpoint.mtls:
        mark = Struct()
        mark.update(MTLS_MARK)
        fields["metadata"] = {"filter_metadata": {"envoy.transport_socket_match": mark}}
    return fields
