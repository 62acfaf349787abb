"""The filters and listeners by which Envoy asks for what it lacks, and waits for it.

Envoy cannot ask for a listener. So a connection that has none asks for a cluster named after its
destination. That cluster comes after the listener, and leads back into Envoy through a Unix socket,
where the PROXY protocol restores both addresses and the connection is handed over as usual.
"""

from envoy.extensions.filters.http.on_demand.v3.on_demand_pb2 import OnDemand
from envoy.extensions.filters.network.set_filter_state.v3 import set_filter_state_pb2
from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import (
    DestinationPortInput,
)
from google.protobuf.wrappers_pb2 import StringValue

from meshpass._internal.sidecar.ports import OUTBOUND_CAPTURE
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.listeners import TcpUpstream
from meshpass_istiod.xds.generators.fragments import FROM_ADS, Fields, extension
from meshpass_istiod.xds.generators.listeners import filters
from meshpass_istiod.xds.generators.sharing import shared

HOLDING_CHAIN = "holding"
_WAIT = {"seconds": names.HELD_SECONDS}
HTTP_FILTER = extension(names.FETCH_FILTER, OnDemand(odcds={"source": FROM_ADS, "timeout": _WAIT}))
FOR_TCP: Fields = {"odcds_config": FROM_ADS, "timeout": _WAIT}

_CLUSTER_NAME = names.RESUME + "%DOWNSTREAM_LOCAL_ADDRESS%|%START_TIME(%s)%"
_NAMING_THE_CLUSTER = set_filter_state_pb2.Config(
    on_new_connection=[
        {
            "object_key": "envoy.tcp_proxy.cluster",
            "format_string": {"text_format_source": {"inline_string": _CLUSTER_NAME}},
        }
    ]
)
_HOLDING = [
    extension("envoy.filters.network.set_filter_state", _NAMING_THE_CLUSTER),
    filters.tcp_proxy_to(TcpUpstream((("meshpass_resume", 1),), "0s"), on_demand=FOR_TCP),
]


@shared
def holding_virtual_outbound(
    ip_versions: tuple[int, ...], unknown_cluster: str, ports: tuple[int, ...]
) -> Resource:
    """Is `virtual_outbound`, but holds a connection that has no listener on one of these ports.

    The ports are in a matcher, as changing a filter chain would drain its connections.
    """
    chains = {
        "loop": [filters.tcp_proxy(BLACK_HOLE_CLUSTER)],
        "unknown": [filters.tcp_proxy(unknown_cluster)],
        HOLDING_CHAIN: _HOLDING,
    }
    to = {name: {"action": extension(name, StringValue(value=name))} for name in chains}
    by_port = dict.fromkeys(map(str, ports), to[HOLDING_CHAIN]) | {
        str(OUTBOUND_CAPTURE): to["loop"]
    }
    tree = {"input": extension("port", DestinationPortInput()), "exact_match_map": {"map": by_port}}
    return filters.listener(
        "virtualOutbound",
        filters.on_every_address(OUTBOUND_CAPTURE, ip_versions),
        is_bound=True,
        traffic_direction="OUTBOUND",
        use_original_dst={"value": True},
        filter_chain_matcher={"matcher_tree": tree, "on_no_match": to["unknown"]},
        filter_chains=[{"name": name, "filters": found} for name, found in chains.items()],
    )
