"""Adds to a finished listener the access log from which the agent counts its traffic."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from envoy.config.accesslog.v3.accesslog_pb2 import AccessLog, AccessLogFilter
from envoy.config.core.v3.base_pb2 import INBOUND
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.access_loggers.file.v3.file_pb2 import FileAccessLog
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.sidecar import traffic_records
from meshpass._internal.sidecar.traffic_records import (
    DESTINATION,
    HTTP,
    SOURCE,
    TCP,
    Overrides,
    RecordKey,
)
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.proxy_options import TrafficMetrics
from meshpass_istiod.xds.generators.draining.chains import HttpManager, Peers, peers_of
from meshpass_istiod.xds.generators.fragments import extension
from meshpass_istiod.xds.generators.listeners.on_demand import HOLDING_CHAIN
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.request_metrics import INBOUND_SERVICE

PERIODIC = ("TcpPeriodic", "DownstreamPeriodic")
_LOG_NAMES = {HTTP: "meshpass.requests", TCP: "meshpass.connections"}
_REPORT_SECONDS = 5  # for an open TCP connection, as in Istio
_DIALLED_FROM = "%UPSTREAM_LOCAL_ADDRESS_WITHOUT_PORT%"  # empty until there is a connection
_NUMBERS = {
    HTTP: ("%DURATION%", "%DOWNSTREAM_WIRE_BYTES_RECEIVED%", "%DOWNSTREAM_WIRE_BYTES_SENT%"),
    TCP: ("%CONNECTION_ID%", "%BYTES_RECEIVED%", "%BYTES_SENT%"),
}


@shared
def with_records(plain: Resource, metrics: TrafficMetrics) -> Resource:
    listener = Listener.FromString(plain.body.value)
    is_inbound = listener.traffic_direction == INBOUND
    side, reporter = (metrics.server, DESTINATION) if is_inbound else (metrics.client, SOURCE)
    for chain in (*listener.filter_chains, listener.default_filter_chain):
        # A held connection is counted by the listener that it goes on to.
        if not chain.filters or chain.name == HOLDING_CHAIN:
            continue
        ends_mtls = is_inbound and peers_of(chain) is Peers.MESH
        config = chain.filters[-1].typed_config
        if config.Is(HttpManager.DESCRIPTOR):
            config.value += _addition(_key(HTTP, reporter, ends_mtls), side.http)
        elif config.Is(TcpProxy.DESCRIPTOR):
            key = _key(TCP, reporter, ends_mtls)
            if ends_mtls and not metrics.waits_for_handshakes:
                key = key._replace(connected="")  # only the caller's bytes then prove who it is
            config.value += _addition(key, side.tcp)
    return Resource(plain.name, listener)


def skip_periodic_entries(logs: Iterable[Any]) -> None:
    """Keeps these access logs to one entry at the end, but for the one that reports TCP bytes."""
    at_the_end = AccessLogFilter(log_type_filter={"types": PERIODIC, "exclude": True})
    for log in logs:
        if log.name == _LOG_NAMES[TCP] or at_the_end in (
            log.filter,
            *log.filter.and_filter.filters,
        ):
            continue
        both = AccessLogFilter(and_filter={"filters": [at_the_end, log.filter]})
        log.filter.CopyFrom(both if log.HasField("filter") else at_the_end)


@lru_cache(256)
def _addition(key: RecordKey, overrides: Overrides) -> bytes:
    """Returns fields to append to a serialised filter, as messages merge when joined."""
    if all(item is None for item in overrides):
        return b""
    protocol = key.protocol
    key = key._replace(overrides=traffic_records.overrides_as_text(overrides))
    text = "\t".join((*_NUMBERS[protocol], *key)) + f"%ENVIRONMENT({traffic_records.END_VARIABLE})%"
    form = {"text_format_source": {"inline_string": text}, "omit_empty_values": True}
    config = FileAccessLog(path=traffic_records.PATH, log_format=form)
    logs = [AccessLog(**extension(_LOG_NAMES[protocol], config))]
    if protocol == HTTP:
        return bytes(HttpManager(access_log=logs).SerializeToString())
    options = {"access_log_flush_interval": {"seconds": _REPORT_SECONDS}}
    return bytes(TcpProxy(access_log=logs, access_log_options=options).SerializeToString())


@cache
def _key(protocol: str, reporter: str, ends_mtls: bool) -> RecordKey:
    is_http = protocol == HTTP
    key = RecordKey(
        protocol,
        reporter,
        overrides="",
        target="%UPSTREAM_CLUSTER_RAW%",
        peer_address="%UPSTREAM_HOST%",
        flags="%RESPONSE_FLAGS%",
        status="%RESPONSE_CODE%" if is_http else "%ACCESS_LOG_TYPE%",
        grpc_status="%GRPC_STATUS_NUMBER%" if is_http else "",
        connected="%UPSTREAM_PROTOCOL%" if is_http else _DIALLED_FROM,
        own_principal="%UPSTREAM_LOCAL_URI_SAN%",
        peer_certificate="%UPSTREAM_PEER_CERT_V_START(%s)%",  # Envoy cannot log its serial
        peer_principal="%UPSTREAM_PEER_URI_SAN%",
    )
    if reporter == SOURCE:
        return key
    key = key._replace(target=INBOUND_SERVICE, connected="%PROTOCOL%" if is_http else TCP)
    if not ends_mtls:
        return key._replace(
            peer_address="", own_principal="", peer_certificate="", peer_principal=""
        )
    return key._replace(
        peer_address="%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%",
        connected=key.connected if is_http else _DIALLED_FROM,
        own_principal="%DOWNSTREAM_LOCAL_URI_SAN%",
        peer_certificate="%DOWNSTREAM_PEER_SERIAL%",
        peer_principal="%DOWNSTREAM_PEER_URI_SAN%",
    )
