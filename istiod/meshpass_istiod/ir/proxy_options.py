"""The settings of one proxy that apply to all its listeners, routes and clusters."""

from typing import NamedTuple, Self

from meshpass._internal.sidecar.traffic_records import Overrides
from meshpass_istiod.config.mesh.proxy_headers import OptIn, OptOut, ProxyHeaders, ServerHeader
from meshpass_istiod.config.mesh.proxy_metadata import ListenerMetadata


class ListenerOptions(NamedTuple):
    accepts_http10: bool = False
    idle_timeout: str | None = None
    preserves_case: bool = False  # of HTTP/1 headers, which clusters must do as well
    keeps_server_header: bool = False
    server_name: str = ""
    generates_request_ids: bool = True
    adds_debug_headers: bool = True
    forwards_port: bool = False


class RouteOptions(NamedTuple):
    counts_attempts: bool = True
    forwards_host: bool = False


class SideMetrics(NamedTuple):
    http: Overrides
    tcp: Overrides


class TrafficMetrics(NamedTuple):
    """Which metrics the proxy's agent keeps of its outbound and its inbound traffic."""

    client: SideMetrics
    server: SideMetrics
    waits_for_handshakes: bool  # before it connects a TCP caller to the application


class ProxyOptions(NamedTuple):
    listeners: ListenerOptions = ListenerOptions()
    routes: RouteOptions = RouteOptions()
    metrics: TrafficMetrics | None = None

    @classmethod
    def of(cls, metadata: ListenerMetadata, own: ProxyHeaders, mesh: ProxyHeaders) -> Self:
        """A proxy's own `proxyHeaders` win over the mesh's, field by field."""
        server = own.server or mesh.server or ServerHeader()
        cases = (own.preserve_http1_header_case, mesh.preserve_http1_header_case)
        listeners = ListenerOptions(
            metadata.accepts_http10,
            metadata.idle_timeout,
            preserves_case=next((item for item in cases if item is not None), False),
            keeps_server_header=server.disabled,
            server_name=server.value,
            generates_request_ids=_is_left_on(own.request_id or mesh.request_id),
            adds_debug_headers=_is_left_on(own.envoy_debug_headers or mesh.envoy_debug_headers),
            forwards_port=_is_turned_on(own.x_forwarded_port or mesh.x_forwarded_port),
        )
        routes = RouteOptions(
            counts_attempts=_is_left_on(own.attempt_count or mesh.attempt_count),
            forwards_host=_is_turned_on(own.x_forwarded_host or mesh.x_forwarded_host),
        )
        return cls(listeners, routes)


def _is_left_on(header: OptOut | None) -> bool:
    return not (header and header.disabled)


def _is_turned_on(header: OptIn | None) -> bool:
    return bool(header and header.enabled)
