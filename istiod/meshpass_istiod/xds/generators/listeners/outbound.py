"""LDS for the ports on which a proxy takes its application's calls."""

from envoy.extensions.filters.http.cors.v3.cors_pb2 import Cors
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.set_filter_state.v3 import set_filter_state_pb2

from meshpass._internal.sidecar.ports import OUTBOUND_CAPTURE
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.listeners import (
    WILDCARDS,
    ChainMatch,
    OutboundPort,
    TcpUpstream,
)
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE
from meshpass_istiod.xds.generators.fragments import FROM_ADS, Fields, extension
from meshpass_istiod.xds.generators.listeners import filters, on_demand
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.request_metrics import AT_SOURCE
from meshpass_istiod.xds.generators.tls import contexts as tls

# A sniffed port's cluster carries HTTP and TCP alike, so each request tells the server which it is.
# Other clusters have no such metadata, and keep their own ALPN list.
_ANNOUNCE_HTTP = extension(
    "envoy.filters.http.set_filter_state",
    set_filter_state_pb2.Config(
        on_request_headers=[
            {
                "object_key": "envoy.network.application_protocols",
                "skip_if_empty": True,
                "format_string": {
                    "omit_empty_values": True,
                    "text_format_source": {
                        "inline_string": f"%CLUSTER_METADATA({tls.HTTP_ALPN_METADATA}:alpn)%"
                    },
                },
            }
        ]
    ),
)
# These two do nothing until a route configures them.
_FAULT = extension("envoy.filters.http.fault", HTTPFault())
_CORS = extension("envoy.filters.http.cors", Cors())
# Routes switch it on, as the other services of a port may serve gRPC-Web themselves.
_GRPC_WEB = filters.GRPC_WEB | {"disabled": True}
ROUTING_FILTERS = (_GRPC_WEB, _ANNOUNCE_HTTP, _FAULT, _CORS)
# Listeners at services' own addresses share their statistics, or each idle one would have series.
_SHARED_STATS = "outbound_services"


@shared
def virtual_outbound(ip_versions: tuple[int, ...], unknown_cluster: str) -> Resource:
    """Hands each captured connection to the listener for its destination, if there is one."""
    loop_breaker = {
        "filter_chain_match": {"destination_port": {"value": OUTBOUND_CAPTURE}},
        "filters": [filters.tcp_proxy(BLACK_HOLE.name)],
    }
    return filters.listener(
        "virtualOutbound",
        filters.on_every_address(OUTBOUND_CAPTURE, ip_versions),
        is_bound=True,
        traffic_direction="OUTBOUND",
        use_original_dst={"value": True},
        filter_chains=[loop_breaker, {"filters": [filters.tcp_proxy(unknown_cluster)]}],
    )


@shared
def outbound_listener(port: OutboundPort) -> Resource:
    name = filters.listener_name(port.bind)
    shares_stats = not port.is_bound and port.bind.host not in WILDCARDS.values()
    chains = [_opaque_chain(match, _tcp_proxy(upstream, port)) for match, upstream in port.chains]
    inspectors = []
    if any(match.server_name for match, _ in port.chains):
        inspectors.append(filters.TLS_INSPECTOR)
    if port.routes:
        stat_prefix = _SHARED_STATS if shares_stats else f"outbound_{name}"
        http: Fields = {"filters": [_http_proxy(stat_prefix, port)]}
        if port.chains or port.otherwise:
            inspectors.append(filters.HTTP_INSPECTOR)
            http["filter_chain_match"] = {
                "transport_protocol": "raw_buffer",
                "application_protocols": filters.SNIFFED_HTTP,
            }
        chains.append(http)
    # Envoy never backs out of a partial match, except to the default chain.
    default = {"filters": [_tcp_proxy(port.otherwise, port)]} if port.otherwise else None
    return filters.listener(
        name,
        [port.bind],
        is_bound=port.is_bound,
        traffic_direction="OUTBOUND",
        stat_prefix=_SHARED_STATS if shares_stats else "",
        listener_filters=inspectors,
        filter_chains=chains,
        default_filter_chain=default,
    )


def _tcp_proxy(upstream: TcpUpstream, port: OutboundPort) -> Fields:
    return filters.tcp_proxy_to(
        upstream, on_demand=on_demand.FOR_TCP if port.is_on_demand else None
    )


def _opaque_chain(match: ChainMatch, proxy: Fields) -> Fields:
    fields: Fields = {}
    if match.subnet:
        prefix, _, length = match.subnet.partition("/")
        fields["prefix_ranges"] = [{"address_prefix": prefix, "prefix_len": {"value": int(length)}}]
    if match.server_name:
        fields["server_names"] = [match.server_name]
    return {"filter_chain_match": fields, "filters": [proxy]}


def _http_proxy(stat_prefix: str, port: OutboundPort) -> Fields:
    return filters.http_proxy(
        stat_prefix,
        port.paths,
        (on_demand.HTTP_FILTER, *ROUTING_FILTERS) if port.is_on_demand else ROUTING_FILTERS,
        rds={"route_config_name": port.routes, "config_source": FROM_ADS},
        access_log=[AT_SOURCE] * port.counts_requests,
    )
