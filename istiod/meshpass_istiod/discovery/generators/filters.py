"""The filters that listeners are assembled from."""

from collections.abc import Sequence
from typing import Any

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.listener.http_inspector.v3.http_inspector_pb2 import HttpInspector
from envoy.extensions.filters.listener.tls_inspector.v3.tls_inspector_pb2 import TlsInspector
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.generators.fragments import Fields, extension, socket_address

TLS_INSPECTOR = extension("envoy.filters.listener.tls_inspector", TlsInspector())
HTTP_INSPECTOR = extension("envoy.filters.listener.http_inspector", HttpInspector())
SNIFFED_HTTP = ("http/1.1", "h2c")


def listener_name(bind: Address) -> str:
    return f"{bind.host}_{bind.port}"


def bound_listener(
    bind: Address, direction: str, inspectors: Sequence[Fields], chains: Sequence[Fields]
) -> Resource:
    listener = Listener(
        name=listener_name(bind),
        address=socket_address(bind),
        traffic_direction=direction,
        listener_filters=inspectors,
        filter_chains=chains,
        # Otherwise two proxies on one host would share a port, and each other's traffic.
        enable_reuse_port={"value": False},
    )
    return Resource(listener.name, listener)


def http_proxy(stat_prefix: str, before_routing: Sequence[Fields], **fields: Any) -> Fields:
    manager = http_connection_manager_pb2.HttpConnectionManager(
        stat_prefix=stat_prefix,
        http_filters=[*before_routing, extension("envoy.filters.http.router", Router())],
        normalize_path={"value": True},
        upgrade_configs=[{"upgrade_type": "websocket"}],
        stream_idle_timeout={},
        **fields,
    )
    return extension("envoy.filters.network.http_connection_manager", manager)


def tcp_proxy(cluster: str) -> Fields:
    return extension(
        "envoy.filters.network.tcp_proxy", TcpProxy(stat_prefix=cluster, cluster=cluster)
    )
