"""Applies a proxy's own HTTP, timeout and metrics settings to finished resources.

Proxies with the defaults then share the originals, and those with equal settings share one copy.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.core.v3.protocol_pb2 import Http1ProtocolOptions
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (  # noqa: E501
    HttpConnectionManager,
)
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.http.header_formatters.preserve_case.v3.preserve_case_pb2 import (
    PreserveCaseFormatterConfig,
)
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.ir.proxy_options import ListenerOptions, ProxyOptions, RouteOptions
from meshpass_istiod.xds.generators.fragments import duration, extension, packed
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.traffic_records import with_records

_PRESERVING_CASE = Http1ProtocolOptions(
    header_key_format={
        "stateful_formatter": extension("preserve_case", PreserveCaseFormatterConfig())
    }
)
_DEFAULTS = ProxyOptions()
_QUIET_ROUTER = packed(Router(suppress_envoy_headers=True))


def with_proxy_options(table: Table, type_url: str, options: ProxyOptions) -> Table:
    if type_url == type_urls.LISTENER and options.metrics:
        table = _changed(table, with_records, options.metrics)
    if type_url == type_urls.LISTENER and options.listeners != _DEFAULTS.listeners:
        return _changed(table, _listener, options.listeners)
    if type_url == type_urls.ROUTES and options.routes != _DEFAULTS.routes:
        return _changed(table, _routes, options.routes)
    if type_url == type_urls.CLUSTER and options.listeners.preserves_case:
        return _changed(table, _cluster_preserving_case)
    return table


@shared
def _changed(table: Table, change: Callable[..., Resource], *options: object) -> Table:
    return Table({name: change(item, *options) for name, item in table.resources.items()})


@shared
def _listener(plain: Resource, options: ListenerOptions) -> Resource:
    listener = Listener.FromString(plain.body.value)
    for chain in (*listener.filter_chains, listener.default_filter_chain):
        for config in (item.typed_config for item in chain.filters):
            if config.Is(HttpConnectionManager.DESCRIPTOR):
                manager = HttpConnectionManager.FromString(config.value)
                _configure(manager, options)
                config.Pack(manager, deterministic=True)
            elif config.Is(TcpProxy.DESCRIPTOR) and options.idle_timeout:
                proxy = TcpProxy.FromString(config.value)
                if not proxy.HasField("idle_timeout"):  # a DestinationRule's comes first
                    proxy.idle_timeout.CopyFrom(duration(options.idle_timeout))
                    config.Pack(proxy, deterministic=True)
    return Resource(plain.name, listener)


def _configure(manager: Any, options: ListenerOptions) -> None:
    if options.accepts_http10:
        manager.http_protocol_options.accept_http_10 = True
    if options.preserves_case:
        manager.http_protocol_options.MergeFrom(_PRESERVING_CASE)
    if options.idle_timeout:
        manager.common_http_protocol_options.idle_timeout.CopyFrom(duration(options.idle_timeout))
    if options.keeps_server_header:
        manager.server_name, manager.server_header_transformation = "", "PASS_THROUGH"
    elif options.server_name:
        manager.server_name = options.server_name
    if not options.generates_request_ids:
        manager.generate_request_id.value = False
    if not options.adds_debug_headers:
        manager.http_filters[-1].typed_config.CopyFrom(_QUIET_ROUTER)
    manager.append_x_forwarded_port = options.forwards_port


@shared
def _routes(plain: Resource, options: RouteOptions) -> Resource:
    routes = RouteConfiguration.FromString(plain.body.value)
    for host in routes.virtual_hosts:
        _configure_host(host, options)
    return Resource(plain.name, routes)


def host_with_options(plain: Resource, options: RouteOptions) -> Resource:
    return plain if options == RouteOptions() else _host(plain, options)


@lru_cache(2**14)
def _host(plain: Resource, options: RouteOptions) -> Resource:
    _configure_host(host := VirtualHost.FromString(plain.body.value), options)
    return Resource(plain.name, host)


def _configure_host(host: Any, options: RouteOptions) -> None:
    host.include_request_attempt_count &= options.counts_attempts
    for route in host.routes if options.forwards_host else ():
        if route.route.host_rewrite_literal:
            route.route.append_x_forwarded_host = True


@shared
def _cluster_preserving_case(plain: Resource) -> Resource:
    cluster = Cluster.FromString(plain.body.value)
    config = cluster.typed_extension_protocol_options[HttpProtocolOptions.DESCRIPTOR.full_name]
    http = HttpProtocolOptions.FromString(config.value)
    if http.HasField("use_downstream_protocol_config"):
        http.use_downstream_protocol_config.http_protocol_options.MergeFrom(_PRESERVING_CASE)
    elif not http.explicit_http_config.HasField("http2_protocol_options"):
        http.explicit_http_config.http_protocol_options.MergeFrom(_PRESERVING_CASE)
    config.Pack(http, deterministic=True)
    return Resource(plain.name, cluster)
