"""How many connections, streams and unauthenticated calls istiod takes."""

import resource
from typing import NamedTuple, Self

from meshpass._internal import rpc
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass_istiod.serving.metrics import Count
from meshpass_istiod.serving.settings import LimitSettings

STREAMS_PER_CONNECTION = 100
UNAUTHENTICATED_CONNECTIONS = 4000
UNAUTHENTICATED_SECONDS = 60
UNAUTHENTICATED_CALLS = 1000

GRPC_OPTIONS: rpc.Options = [
    ("grpc.max_concurrent_streams", STREAMS_PER_CONNECTION),
    # gRPC buffers no more than this of a call that istiod is not reading yet.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 64 * 1024),
]

_HTTP_CONNECTIONS = 1000
_HTTP_PORTS = 4  # with the admin socket
_FILES_PER_GRPC_CONNECTION = 3  # the caller's socket, and both ends of the front's pipe
_OTHER_FILES = 200  # the API server's connections, the state directory and gRPC's own

HITS = Count("meshpass_limit_hits", "Connections and calls that a limit ended.", ["limit"])
_LOG = LimitedLog(get_logger("limits"), "callers over a limit")


class Limits(NamedTuple):
    """The limits of one gRPC port. They apply to its connections and to its streams alike."""

    in_all: int
    per_identity: int

    @classmethod
    def of(cls, settings: LimitSettings, grpc_ports: int) -> Self:
        """Callers must never take the last file descriptor, or istiod could reach nothing."""
        spare = _most_files() - _OTHER_FILES - _HTTP_PORTS * http_connections()
        affordable = max(spare // (_FILES_PER_GRPC_CONNECTION * grpc_ports), 2)
        in_all = min(settings.connections, affordable)
        return cls(in_all, min(settings.per_identity, in_all * 3 // 4))


def http_connections() -> int:
    """Returns the limit of each HTTP port."""
    return min(_HTTP_CONNECTIONS, _most_files() // 40)


def report_hit(limit: str, caller: object, reason: str) -> None:
    HITS.add(limit)
    _LOG.warning("turned away %s: %s", caller, reason)


def _most_files() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
