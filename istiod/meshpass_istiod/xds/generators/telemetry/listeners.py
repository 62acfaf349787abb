"""Adds logs and tracing to finished listeners. All else that a proxy gets is shared as before."""

from typing import Any

from envoy.config.core.v3.base_pb2 import INBOUND
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.ir.telemetry import DirectionTelemetry, TelemetryConfig
from meshpass_istiod.xds.generators.listeners.on_demand import HOLDING_CHAIN
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.access_logs import access_log
from meshpass_istiod.xds.generators.telemetry.tracing import tracing_fields
from meshpass_istiod.xds.generators.telemetry.traffic_records import skip_periodic_entries

_READS_HTTP = b"envoy.filters.network.http_connection_manager"


class TelemetryTable(Table):
    """A table of listeners with access logs and tracing added. `plain` has the originals."""

    def __init__(self, plain: Table, telemetry_config: TelemetryConfig) -> None:
        self.plain, self.telemetry_config = plain, telemetry_config
        traced = [_additions(side) for side in telemetry_config]
        # A tracer names its workload. Most listeners take only TCP, and are shared by them all.
        untraced = [_additions(side._replace(tracer=None)) for side in telemetry_config]
        super().__init__(
            {
                name: _with_additions(
                    item, *(traced if _READS_HTTP in item.body.value else untraced)
                )
                for name, item in plain.resources.items()
            }
        )


@shared
def with_telemetry(plain: Table, telemetry_config: TelemetryConfig) -> Table:
    return TelemetryTable(plain, telemetry_config)


class _Additions:
    """Access logs and tracing, serialised once, to be appended to each filter that takes them."""

    def __init__(self, telemetry: DirectionTelemetry) -> None:
        logs = [access_log(item) for item in telemetry.logs]
        tracing = tracing_fields(telemetry.tracer) if telemetry.tracer else {}
        proxies = (
            http_connection_manager_pb2.HttpConnectionManager(access_log=logs, **tracing),
            TcpProxy(access_log=logs),
        )
        self.to_filters = {
            item.DESCRIPTOR.full_name: item.SerializeToString(deterministic=True)
            for item in proxies
        }
        unmatched = telemetry.logs if telemetry.logs_unmatched else ()
        self.to_listener = Listener(
            access_log=[access_log(item, only_unmatched=True) for item in unmatched]
        )


_additions = shared(_Additions)


@shared
def _with_additions(plain: Resource, client: _Additions, server: _Additions) -> Resource:
    listener = Listener.FromString(plain.body.value)
    additions = server if listener.traffic_direction == INBOUND else client
    listener.MergeFrom(additions.to_listener)
    for chain in (*listener.filter_chains, listener.default_filter_chain):
        # A held connection is logged by the listener that it goes on to.
        for item in chain.filters if chain.name != HOLDING_CHAIN else ():
            if addition := additions.to_filters.get(item.typed_config.TypeName()):
                item.typed_config.value += addition
                _log_connections_once(item.typed_config)
    return Resource(plain.name, listener)


def _log_connections_once(config: Any) -> None:
    """For the metrics, a TCP proxy also logs each open connection every few seconds."""
    if config.Is(TcpProxy.DESCRIPTOR):
        proxy = TcpProxy.FromString(config.value)
        if proxy.access_log_options.HasField("access_log_flush_interval"):
            skip_periodic_entries(proxy.access_log)
            config.value = proxy.SerializeToString(deterministic=True)
