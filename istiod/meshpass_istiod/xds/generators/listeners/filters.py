"""The filters that listeners are assembled from."""

from collections.abc import Sequence
from typing import Any

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.http.grpc_web.v3.grpc_web_pb2 import GrpcWeb
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.listener.http_inspector.v3.http_inspector_pb2 import HttpInspector
from envoy.extensions.filters.listener.original_dst.v3.original_dst_pb2 import OriginalDst
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.addresses import Address
from meshpass._internal.xds.on_demand.names import listener_name as listener_name
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.mesh.settings import Normalization
from meshpass_istiod.ir.listeners import (
    WILDCARDS,
    TcpUpstream,
)
from meshpass_istiod.xds.generators.fragments import Fields, duration, extension, socket_address
from meshpass_istiod.xds.generators.routes.http_routes import GRPC_WEB_FILTER

ORIGINAL_DESTINATION = extension("envoy.filters.listener.original_dst", OriginalDst())
TLS_INSPECTOR = extension("envoy.filters.listener.tls_inspector", TlsInspector())
HTTP_INSPECTOR = extension("envoy.filters.listener.http_inspector", HttpInspector())
SNIFFED_HTTP = ("http/1.1", "h2c")
# It comes after authorization, so that policies see the request as its caller wrote it.
GRPC_WEB = extension(GRPC_WEB_FILTER, GrpcWeb())


def listener(name: str, binds: Sequence[Address], *, is_bound: bool, **fields: Any) -> Resource:
    """Builds a listener. An unbound one has no socket, and is handed captured connections."""
    # With port reuse, two proxies on one host would share a port, and each other's traffic.
    fields["enable_reuse_port" if is_bound else "bind_to_port"] = {"value": False}
    if fields.get("listener_filters"):
        # None by default, as a pool may open connections long before their use.
        fields.setdefault("listener_filters_timeout", {})
    message = Listener(
        name=name,
        address=socket_address(binds[0]),
        additional_addresses=[{"address": socket_address(bind)} for bind in binds[1:]],
        **fields,
    )
    return Resource(name, message)


def on_every_address(port: int, ip_versions: Sequence[int]) -> list[Address]:
    return [Address(WILDCARDS[version], port) for version in ip_versions]


def http_proxy(
    stat_prefix: str, paths: Normalization, before_routing: Sequence[Fields], **fields: Any
) -> Fields:
    decodes = paths == "DECODE_AND_MERGE_SLASHES"
    manager = http_connection_manager_pb2.HttpConnectionManager(
        stat_prefix=stat_prefix,
        http_filters=[*before_routing, extension("envoy.filters.http.router", Router())],
        normalize_path={"value": paths != "NONE"},
        merge_slashes=decodes or paths == "MERGE_SLASHES",
        path_with_escaped_slashes_action="UNESCAPE_AND_FORWARD" if decodes else "KEEP_UNCHANGED",
        upgrade_configs=[{"upgrade_type": "websocket"}],
        stream_idle_timeout={},
        proxy_100_continue=True,
        **fields,
    )
    return extension("envoy.filters.network.http_connection_manager", manager)


def tcp_proxy(cluster: str) -> Fields:
    return tcp_proxy_to(TcpUpstream(((cluster, 1),)))


def tcp_proxy_to(upstream: TcpUpstream, **fields: Any) -> Fields:
    first = upstream.clusters[0][0]
    weighted = [{"name": name, "weight": weight} for name, weight in upstream.clusters]
    proxy = TcpProxy(
        stat_prefix=first,
        **(
            {"weighted_clusters": {"clusters": weighted}}
            if len(weighted) > 1
            else {"cluster": first}
        ),
        idle_timeout=duration(upstream.idle_timeout),
        max_downstream_connection_duration=duration(upstream.max_duration),
        hash_policy=[{"source_ip": {}}] if upstream.hashes_source else [],
        **fields,
    )
    return extension("envoy.filters.network.tcp_proxy", proxy)
