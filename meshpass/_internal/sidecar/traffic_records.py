"""The access log by which Envoy tells its agent of each request and TCP connection.

istiod configures it for a node that has `METADATA`. Envoy writes to its own standard input, which
is a pipe to the agent. That path is the same for every proxy, and is /dev/null under older agents.

A record is three numbers and a `RecordKey`, with tabs between. For a request they are its
milliseconds and the bytes received and sent. For a connection they are its id and those bytes so
far. A record ends with a secret from Envoy's environment, because a peer's certificate could hold
a line break and a forged record.
"""

from typing import NamedTuple

METADATA = "MESHPASS_COUNTS_TRAFFIC"
VERSION = "1"  # of this format, and the value of `METADATA`
PATH = "/proc/self/fd/0"
END_VARIABLE = "MESHPASS_RECORD_END"
HTTP, TCP = "http", "tcp"
SOURCE, DESTINATION = "source", "destination"
CONNECTION_END = "TcpConnectionEnd"

# By protocol, each metric's name in a Telemetry and on the scraped page.
METRICS = {
    HTTP: {
        "REQUEST_COUNT": "istio_requests_total",
        "REQUEST_DURATION": "istio_request_duration_milliseconds",
        "REQUEST_SIZE": "istio_request_bytes",
        "RESPONSE_SIZE": "istio_response_bytes",
    },
    TCP: {
        "TCP_OPENED_CONNECTIONS": "istio_tcp_connections_opened_total",
        "TCP_CLOSED_CONNECTIONS": "istio_tcp_connections_closed_total",
        "TCP_RECEIVED_BYTES": "istio_tcp_received_bytes_total",
        "TCP_SENT_BYTES": "istio_tcp_sent_bytes_total",
    },
}
# Overrides name a label by its place here, so a new one must go at the end.
LABELS = (
    "reporter",
    *("source_workload", "source_workload_namespace", "source_app", "source_version"),
    *("source_canonical_service", "source_canonical_revision"),
    *("source_cluster", "source_principal"),
    *("destination_workload", "destination_workload_namespace"),
    *("destination_app", "destination_version"),
    *("destination_canonical_service", "destination_canonical_revision"),
    *("destination_cluster", "destination_principal"),
    *("destination_service", "destination_service_name", "destination_service_namespace"),
    *("request_protocol", "response_code", "grpc_response_status", "response_flags"),
    *("connection_security_policy", "destination_subset", "cluster_name", "http_version"),
)

# For each of a protocol's metrics, the labels to drop, or None if it is off.
Overrides = tuple[frozenset[str] | None, ...]
NO_OVERRIDES: Overrides = (frozenset(),) * 4
_OFF = "-"


class RecordKey(NamedTuple):
    """All of a record that decides its series. What Envoy does not know is empty."""

    protocol: str
    reporter: str
    overrides: str
    target: str  # the cluster at the source, and the service's host at the destination
    peer_address: str
    flags: str
    status: str  # the response code, or for TCP the type of the log entry
    grpc_status: str
    # The HTTP version. For TCP it is any text that Envoy has only once the peer's TLS handshake,
    # if there is one, has succeeded. At the destination, bytes from the caller show that too.
    connected: str
    own_principal: str
    peer_certificate: str  # any text that tells it from the next one at that address
    peer_principal: str  # last, as it may hold tabs


def overrides_as_text(overrides: Overrides) -> str:
    if overrides == NO_OVERRIDES:
        return ""
    return ",".join(
        _OFF if dropped is None else f"{sum(1 << LABELS.index(name) for name in dropped):x}"
        for dropped in overrides
    )


def overrides_in(text: str) -> Overrides:
    """Raises ValueError if the text is not from `overrides_as_text`."""
    if not text:
        return NO_OVERRIDES
    return tuple(None if part == _OFF else _labels_in(int(part, 16)) for part in text.split(","))


def _labels_in(mask: int) -> frozenset[str]:
    return frozenset(name for place, name in enumerate(LABELS) if mask >> place & 1)
