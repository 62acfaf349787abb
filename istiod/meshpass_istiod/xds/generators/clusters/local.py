"""CDS for the clusters that are no service: the application, passthrough and black hole."""

from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.clusters import (
    BLACK_HOLE_CLUSTER,
    PASSTHROUGH_CLUSTER,
    PASSTHROUGH_POOL,
    LocalSettings,
)
from meshpass_istiod.xds.generators.clusters.outbound import http_options
from meshpass_istiod.xds.generators.clusters.traffic_policy import (
    circuit_breakers,
    connection_options,
)
from meshpass_istiod.xds.generators.fragments import Fields, duration, socket_address
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.request_metrics import serving

# The capture rules let connections from these through, where others would return to the proxy.
_UNCAPTURED_SOURCES = {4: "127.0.0.6", 6: "::6"}


@shared
def application_cluster(
    name: str,
    application: Address | str,
    protocol: Protocol,
    evades_capture: tuple[int, ...],
    service: str,
    settings: LocalSettings,
) -> Resource:
    """Builds a cluster for a fixed address or Unix socket. `evades_capture` holds IP versions."""
    if isinstance(application, Address):
        address = socket_address(application)
    else:
        address = {"pipe": {"path": application}}
    cluster = Cluster(
        name=name,
        alt_stat_name=f"{name};",
        metadata=serving(service),
        **_connections(protocol, settings, is_tcp=isinstance(application, Address)),
        **_source(evades_capture),
        type="STATIC",
        load_assignment={
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}],
        },
    )
    return Resource(name, cluster)


@shared
def original_destination_cluster(
    name: str,
    protocol: Protocol,
    evades_capture: tuple[int, ...],
    service: str,
    settings: LocalSettings,
) -> Resource:
    """Builds a cluster that connects to wherever a captured connection was going."""
    cluster = Cluster(
        name=name,
        alt_stat_name=f"{name};",
        metadata=serving(service),
        **_connections(protocol, settings),
        **_source(evades_capture),
        type="ORIGINAL_DST",
        lb_policy="CLUSTER_PROVIDED",
    )
    return Resource(name, cluster)


def _connections(protocol: Protocol, settings: LocalSettings, *, is_tcp: bool = True) -> Fields:
    pool = settings.pool
    keepalive = connection_options(settings.keepalive, pool.tcp.tcp_keepalive)
    spoken = Protocol.SNIFFED if pool.http.use_client_protocol else protocol
    return {
        "connect_timeout": duration(pool.tcp.connect_timeout or settings.connect_timeout),
        "circuit_breakers": circuit_breakers(pool, settings.retry_budget),
        "upstream_connection_options": keepalive if is_tcp else None,
        "typed_extension_protocol_options": http_options(spoken, pool),
    }


def _source(ip_versions: tuple[int, ...]) -> Fields:
    if not ip_versions:
        return {}
    first, *others = (
        {"address": _UNCAPTURED_SOURCES[item], "port_value": 0} for item in ip_versions
    )
    extra = [{"address": other} for other in others]
    return {"upstream_bind_config": {"source_address": first, "extra_source_addresses": extra}}


def passthrough_cluster(settings: LocalSettings) -> Resource:
    settings = settings._replace(pool=PASSTHROUGH_POOL)
    return original_destination_cluster(PASSTHROUGH_CLUSTER, Protocol.SNIFFED, (), "", settings)


BLACK_HOLE = Resource(BLACK_HOLE_CLUSTER, Cluster(name=BLACK_HOLE_CLUSTER, type="STATIC"))
