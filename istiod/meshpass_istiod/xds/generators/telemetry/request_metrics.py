"""The access loggers by which Envoy itself counts requests, under Istio's agent or an older one.

No label is taken from a request, so a caller cannot add series by what it asks for.
"""

from collections.abc import Iterable
from typing import Any

from envoy.extensions.access_loggers.stats.v3.stats_pb2 import Config
from google.protobuf.wrappers_pb2 import UInt32Value

from meshpass._internal.sidecar.variables import WORKLOAD_VARIABLES
from meshpass_istiod.xds.generators.fragments import Fields, extension

MOST_COUNTERS, MOST_HISTOGRAMS = 10_000, 2_500  # in one Envoy

_LOGGER = "envoy.access_loggers.stats"
_FIRST_WITH_LIMITS = (1, 39)  # which has `stats_scope`
_PREFIX = "istio"  # Istio's agent keeps statistics with this prefix too
_METADATA = "meshpass.inbound"
INBOUND_SERVICE = f"%CLUSTER_METADATA({_METADATA}:service)%"
_OUTCOME = {
    "response_code": "%RESPONSE_CODE%",
    "response_flags": "%RESPONSE_FLAGS%",
    "grpc_response_status": "%GRPC_STATUS_NUMBER%",
}


def has_logger(envoy_version: tuple[int, int], extensions: Iterable[Any]) -> bool:
    """An Envoy that lacks the logger would reject every listener that names it."""
    return envoy_version >= _FIRST_WITH_LIMITS and any(
        item.name == _LOGGER and not item.disabled for item in extensions
    )


def serving(service: str) -> Fields | None:
    """An inbound cluster's metadata, which names its service in the metrics."""
    named = {"fields": {"service": {"string_value": service}}}
    return {"filter_metadata": {_METADATA: named}} if service else None


def _logger(side: str, **peers: str) -> Fields:
    # The environment says whose proxy this is, so that workloads can share one listener.
    own = {
        f"{side}_{label}": f"%ENVIRONMENT({name})%" for label, name in WORKLOAD_VARIABLES.items()
    }
    labels = {"reporter": side, **own, **peers}
    config = Config(
        counters=[
            {"stat": _stat("requests_total", labels | _OUTCOME), "value_fixed": {"value": 1}}
        ],
        histograms=[
            {
                "stat": _stat("request_duration_milliseconds", labels),
                "unit": "Milliseconds",
                "value_format": "%DURATION%",
            }
        ],
    )
    return stats_logger(config, _PREFIX, MOST_COUNTERS)


def stats_logger(config: Any, scope: str, most_counters: int) -> Fields:
    config.MergeFromString(_stats_scope(scope.encode(), most_counters))
    return extension(_LOGGER, config)


def _stat(name: str, labels: dict[str, str]) -> Fields:
    tags = [{"name": label, "value_format": value} for label, value in labels.items()]
    return {"name": name, "tags": tags}


def _stats_scope(name: bytes, most_counters: int) -> bytes:
    """Config.stats_scope as it is on the wire, for xds-protos does not have that field yet.

    All listeners share the one scope, so its limits are the proxy's, and its counts outlive them.
    """
    scope = [
        _field(1, UInt32Value(value=most_counters).SerializeToString()),  # max_counters
        _field(3, UInt32Value(value=MOST_HISTOGRAMS).SerializeToString()),  # max_histograms
        _field(5, name),  # prefix
        _field(6, name),  # sharing_name
    ]
    return _field(6, b"".join(scope))


def _field(number: int, short_value: bytes) -> bytes:
    return bytes([number << 3 | 2, len(short_value)]) + short_value


# The principals and the HTTP version are the connection's own, and empty if it had none.
AT_SOURCE = _logger(
    "source",
    cluster_name="%UPSTREAM_CLUSTER_RAW%",
    source_principal="%UPSTREAM_LOCAL_URI_SAN%",
    destination_principal="%UPSTREAM_PEER_URI_SAN%",
    http_version="%UPSTREAM_PROTOCOL%",
)
AT_DESTINATION = _logger(
    "destination",
    destination_service=INBOUND_SERVICE,
    source_principal="%DOWNSTREAM_PEER_URI_SAN%",
    destination_principal="%DOWNSTREAM_LOCAL_URI_SAN%",
    http_version="%PROTOCOL%",
)
