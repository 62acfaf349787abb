"""Envoy's bootstrap: the way to the agent's sockets, and the ports for health and metrics."""

from pathlib import Path
from typing import Any

from meshpass._internal.addresses import Address
from meshpass._internal.sidecar import paths, ports
from meshpass_agent.envoy.stats import stats_config
from meshpass_agent.plan.start_plan import StartPlan

Fields = dict[str, Any]
ADMIN_SETTING = "proxyAdminPort in PROXY_CONFIG"

_TYPE = "type.googleapis.com/envoy.extensions."
_FROM_ADS = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"}
# Envoy dials again when the pre-bound socket closes. Its own first retry would take half a second.
_RECONNECT = {"retry_back_off": {"base_interval": "0.01s", "max_interval": "2s"}}
_STATS = "prometheus_stats"
_LIMITS = ("max_connections", "max_pending_requests", "max_requests")


def bootstrap(plan: StartPlan) -> Fields:
    return {
        "node": plan.node.as_json(),
        "admin": {"address": _envoys_admin(plan)},
        "dynamic_resources": {
            "ads_config": {
                "api_type": "DELTA_GRPC" if plan.config.proxy.delta_xds else "GRPC",
                "transport_api_version": "V3",
                "set_node_on_first_message_only": True,
                "grpc_services": [
                    {"envoy_grpc": {"cluster_name": "xds-grpc", "retry_policy": _RECONNECT}}
                ],
            },
            "cds_config": _FROM_ADS,
            "lds_config": _FROM_ADS,
        },
        "static_resources": {"clusters": _clusters(plan), "listeners": _listeners(plan)},
        "stats_config": stats_config(plan),
        # A cluster has no statistics of its traffic until it is used.
        "deferred_stat_options": {"enable_deferred_creation_stats": True},
        "cluster_manager": {
            "enable_deferred_cluster_creation": True,
            "outlier_detection": {"event_log_path": plan.config.flags.outlierLogPath or ""},
        },
        "layered_runtime": {
            "layers": [
                {"name": "agent", "static_layer": _runtime(plan)},
                {"name": "admin", "admin_layer": {}},
            ]
        },
        "overload_manager": {
            "resource_monitors": [
                _extension(
                    "envoy.resource_monitors.global_downstream_max_connections",
                    "resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
                    max_active_downstream_connections=plan.config.proxy.max_connections,
                )
            ]
        },
        "bootstrap_extensions": [
            _extension(
                "envoy.bootstrap.internal_listener",
                "bootstrap.internal_listener.v3.InternalListener",
                buffer_size_kb=64,
            )
        ],
    }


def admin_address(plan: StartPlan) -> Address:
    return Address(plan.node.loopback, plan.config.proxy_config.admin_port)


def _listening_address(plan: StartPlan, host: str, port: int) -> Address:
    everywhere = "::" if plan.node.ipv6_only or plan.config.proxy.dual_stack else "0.0.0.0"
    return Address(host or everywhere, port)


def health_address(plan: StartPlan) -> Address:
    return _listening_address(plan, plan.health_host, plan.config.proxy.health_port)


def metrics_address(plan: StartPlan) -> Address:
    host = plan.node.loopback if plan.config.status.local_metrics_only else plan.status_host
    return _listening_address(plan, host, plan.config.proxy.metrics_port)


def own_addresses(plan: StartPlan) -> dict[str, Address]:
    """Returns the addresses on which Envoy listens, by the setting that gives each port."""
    addresses = {ADMIN_SETTING: admin_address(plan)}
    if plan.config.proxy_config.status_port:
        addresses["ENVOY_STATUS_PORT"] = health_address(plan)
    return addresses | {"ENVOY_PROMETHEUS_PORT": metrics_address(plan)}


def _envoys_admin(plan: StartPlan) -> Fields:
    if path := plan.config.envoys_admin_socket:
        return {"pipe": {"path": str(path)}}
    return _socket_address(admin_address(plan))


def _clusters(plan: StartPlan) -> list[Fields]:
    config = plan.config
    sockets = {"xds-grpc": config.envoys_xds_socket, "sds-grpc": config.workload_socket}
    if plan.external_sds:
        sockets["sds-files-grpc"] = paths.FILES_SOCKET
    ports = {}
    if config.proxy_config.status_port:
        ports["agent"] = plan.status_address
    return [
        *(_grpc_cluster(name, path) for name, path in sockets.items()),
        _cluster(_STATS, _envoys_admin(plan)),
        *(_cluster(name, _socket_address(address)) for name, address in ports.items()),
    ]


def _cluster(name: str, address: Fields) -> Fields:
    return {
        "name": name,
        "alt_stat_name": f"{name};",
        "type": "STATIC",
        "connect_timeout": "1s",
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}],
        },
    }


def _grpc_cluster(name: str, path: Path) -> Fields:
    options = "upstreams.http.v3.HttpProtocolOptions"
    return _cluster(name, {"pipe": {"path": str(path)}}) | {
        "circuit_breakers": {"thresholds": [dict.fromkeys(_LIMITS, 100_000)]},
        "typed_extension_protocol_options": {
            f"envoy.extensions.{options}": {
                "@type": _TYPE + options,
                "explicit_http_config": {"http2_protocol_options": {}},
            }
        },
    }


def _listeners(plan: StartPlan) -> list[Fields]:
    proxy = plan.config.proxy
    # The agent adds the request and TCP metrics to Envoy's page.
    source = ("agent", ports.PROXY_METRICS_ROUTE) if plan.node.counts_traffic else (_STATS,)
    listeners = [_listener(plan, metrics_address(plan), ports.METRICS_ROUTE, *source)]
    if plan.config.proxy_config.status_port:
        health = _listener(plan, health_address(plan), ports.READY_ROUTE, "agent")
        if proxy.health_port_is_proxied:
            health["listener_filters"] = [
                _extension(
                    "envoy.filters.listener.proxy_protocol",
                    "filters.listener.proxy_protocol.v3.ProxyProtocol",
                    allow_requests_without_proxy_protocol=True,
                )
            ]
        listeners.append(health)
    return listeners


def _listener(plan: StartPlan, bind: Address, path: str, cluster: str, rewrite: str = "") -> Fields:
    """Lets one path through. A prefix would let `..` reach the rest of the admin port."""
    action = {"cluster": cluster} | ({"prefix_rewrite": rewrite} if rewrite else {})
    route = {"match": {"path": path}, "route": action}
    manager = _extension(
        "envoy.filters.network.http_connection_manager",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="agent",
        route_config={"virtual_hosts": [{"name": cluster, "domains": ["*"], "routes": [route]}]},
        http_filters=[_extension("envoy.filters.http.router", "filters.http.router.v3.Router")],
    )
    address = _socket_address(bind)
    address["socket_address"]["ipv4_compat"] = bind.host == "::" and plan.config.proxy.dual_stack
    return {
        "name": f"agent_{bind.port}",
        "stat_prefix": "agent",
        "address": address,
        # Otherwise two proxies on one host would share the port, and answer for each other.
        "enable_reuse_port": False,
        "bypass_overload_manager": True,
        "ignore_global_conn_limit": True,
        "filter_chains": [{"filters": [manager]}],
    }


def _runtime(plan: StartPlan) -> Fields:
    return {
        "re2.max_program_size.error_level": 32768,
        "envoy.reloadable_features.http_reject_path_with_fragment": False,
        # Lets a policy refuse a TCP caller at its handshake. Envoy has it from 1.39.
        # An older one logs a stack trace for an unknown flag, unless the value is a string.
        "envoy.reloadable_features.tcp_proxy_delay_route_selection": "1",
        **plan.config.proxy_config.runtime_values,
    }


def _extension(name: str, type_name: str, **fields: object) -> Fields:
    return {"name": name, "typed_config": {"@type": _TYPE + type_name, **fields}}


def _socket_address(address: Address) -> Fields:
    return {"socket_address": {"address": address.host, "port_value": address.port}}
