"""Adds to a finished listener what it takes to end refused connections."""

from typing import Any

from envoy.config.listener.v3.listener_components_pb2 import Filter
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.access_loggers.stats.v3.stats_pb2 import Config
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.xds import open_connections
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.xds.generators.authz.slots import HANDSHAKE_SLOT_FILTER
from meshpass_istiod.xds.generators.draining.chains import (
    MARKERS,
    HttpManager,
    Peers,
    PolicyChain,
    PolicyListener,
)
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.request_metrics import stats_logger
from meshpass_istiod.xds.generators.telemetry.traffic_records import PERIODIC, skip_periodic_entries


@shared
def marked_listener(
    listener: PolicyListener,
    capabilities: ProxyCapabilities,
    markers: tuple[str, ...],
    version_suffix: str,
) -> Resource:
    """Envoy drains a chain whose marker changes, and leaves the listener's others alone."""
    message = Listener.FromString(listener.resource.body.value)
    for chain, marker in zip(listener.chains, markers, strict=True):
        target = message.filter_chains[chain.position]
        if marker:
            target.metadata.filter_metadata[MARKERS]["generation"] = marker
        if not chain.has_usual_proxy:
            continue
        if chain.is_reported_by(capabilities):
            _count_long_connections(target.filters[-1].typed_config, chain)
        if capabilities.authorizes_handshakes and (chain.traffic, chain.peers) == (
            Traffic.TCP,
            Peers.MESH,
        ):
            _wait_for_handshake(target.filters)
    resource = Resource(listener.resource.name, message)
    resource.version += version_suffix
    return resource


def _wait_for_handshake(filters: Any) -> None:
    waiting = TcpProxy(
        upstream_connect_mode="ON_DOWNSTREAM_TLS_HANDSHAKE", max_early_data_bytes={"value": 0}
    )
    filters[-1].typed_config.value += waiting.SerializeToString()  # messages merge when joined
    filters.insert(len(filters) - 1, Filter(**HANDSHAKE_SLOT_FILTER))


def _count_long_connections(config: Any, chain: PolicyChain) -> None:
    proxy = (HttpManager if chain.traffic is Traffic.HTTP else TcpProxy).FromString(config.value)
    skip_periodic_entries(proxy.access_log)
    proxy.access_log_options.access_log_flush_interval.seconds = open_connections.TICK_SECONDS
    peer = "%DOWNSTREAM_PEER_URI_SAN%" if chain.peers is Peers.MESH else "-"
    tag = {"name": "caller", "value_format": f"{chain.key},%DOWNSTREAM_LOCAL_PORT%,{peer}"}
    stat = {"name": open_connections.COUNTER, "tags": [tag]}
    logger = stats_logger(
        Config(counters=[{"stat": stat, "value_fixed": {"value": 1}}]),
        open_connections.SCOPE,
        open_connections.MOST_COUNTERS,
    )
    proxy.access_log.add(**logger, filter={"log_type_filter": {"types": PERIODIC}})
    config.value = proxy.SerializeToString(deterministic=True)
