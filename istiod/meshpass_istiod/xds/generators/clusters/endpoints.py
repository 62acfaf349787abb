"""EDS: where a cluster's traffic goes."""

from collections.abc import Iterable
from itertools import groupby
from math import ceil
from typing import Any

from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from google.protobuf.struct_pb2 import Struct, Value

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.clusters import (
    LbEndpoint,
    Locality,
    parts_of,
)
from meshpass_istiod.xds.generators.sharing import shared

# Marks the endpoints that a cluster reaches over mutual TLS.
MTLS_MARK = Struct(fields={"tlsMode": Value(string_value="istio")})
# An Envoy that ignored a locality's mark would send plain text, so older ones get none.
LOCALITY_MARKS_SINCE = (1, 38)
# Envoy and gRPC reject an assignment whose weights add up to more.
_MOST_WEIGHT = 2**32 - 1


@shared
def assignment(cluster: str, endpoints: tuple[LbEndpoint, ...], marks_localities: bool) -> Resource:
    return Resource(cluster, load_assignment(cluster, endpoints, marks_localities))


def empty_assignment(cluster: str) -> Resource:
    return Resource(cluster, ClusterLoadAssignment(cluster_name=cluster))


def load_assignment(
    cluster: str, endpoints: Iterable[LbEndpoint], marks_localities: bool = False
) -> Any:
    message = ClusterLoadAssignment(cluster_name=cluster)
    ordered = _scaled_to_fit(sorted(endpoints, key=_group))
    for (priority, locality), members in groupby(ordered, key=_group):
        hosts, group = list(members), message.endpoints.add(priority=priority)
        group.locality.region, group.locality.zone, group.locality.sub_zone = locality
        weight = hosts[0].locality_weight or sum(host.weight for host in hosts)
        group.load_balancing_weight.value = weight
        # Envoy keeps over 2 KB for each mark.
        if one_mark := marks_localities and all(host.mtls for host in hosts):
            _mark(group)
            # It reads a locality's mark only for a host that is new to that locality.
            group.locality.sub_zone += "/mtls"
        for host in hosts:
            _describe(host, entry := group.lb_endpoints.add())
            if host.mtls and not one_mark:
                _mark(entry)
    return message


def _scaled_to_fit(hosts: list[LbEndpoint]) -> list[LbEndpoint]:
    """Divides all weights alike, and leaves room to round each of them up."""
    if (total := sum(host.weight for host in hosts)) <= _MOST_WEIGHT:
        return hosts
    divisor = ceil(total / (_MOST_WEIGHT - len(hosts)))
    return [host._replace(weight=ceil(host.weight / divisor)) for host in hosts]


def _group(host: LbEndpoint) -> tuple[int, Locality]:
    return host.priority, parts_of(host.locality)


def _describe(host: LbEndpoint, entry: Any) -> None:
    address = entry.endpoint.address.socket_address
    address.address, address.port_value = host.address, host.port
    if host.weight != 1:
        entry.load_balancing_weight.value = host.weight
    if not host.is_healthy:
        entry.health_status = "UNHEALTHY"


def _mark(holder: Any) -> None:
    holder.metadata.filter_metadata["envoy.transport_socket_match"].CopyFrom(MTLS_MARK)
