"""LDS for the ports on which a proxy receives its application's callers."""

from typing import NamedTuple

from envoy.extensions.filters.http.rbac.v3 import rbac_pb2 as http_rbac
from envoy.extensions.filters.network.rbac.v3 import rbac_pb2 as network_rbac

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol
from meshpass_istiod.discovery.generators import filters, tls
from meshpass_istiod.discovery.generators.fragments import Fields, extension
from meshpass_istiod.discovery.generators.routes import inbound_routes
from meshpass_istiod.discovery.generators.sharing import shared
from meshpass_istiod.discovery.security import Mtls

_MESH_HTTP = ("istio-http/1.0", tls.MESH_HTTP1_ALPN, tls.MESH_HTTP2_ALPN)
_ALLOW_NOBODY: Fields = {"action": "ALLOW"}
_DENY_HTTP = extension("envoy.filters.http.rbac", http_rbac.RBAC(rules=_ALLOW_NOBODY))
_DENY_TCP = extension(
    "envoy.filters.network.rbac", network_rbac.RBAC(stat_prefix="tcp.", rules=_ALLOW_NOBODY)
)


class InboundPort(NamedTuple):
    bind: Address
    protocol: Protocol
    cluster: str
    mtls: Mtls
    trust_domain: str
    denied: bool


class _Chain(NamedTuple):
    transport: str  # as the TLS inspector sees the connection
    alpn: tuple[str, ...]
    http: bool
    ends_mtls: bool = False


@shared
def inbound_listener(port: InboundPort) -> Resource:
    inspectors = [] if port.mtls is Mtls.DISABLE else [filters.TLS_INSPECTOR]
    if port.protocol is Protocol.SNIFFED and port.mtls is not Mtls.STRICT:
        inspectors.append(filters.HTTP_INSPECTOR)
    chains = [_filter_chain(port, chain) for chain in _chains(port.protocol, port.mtls)]
    return filters.bound_listener(port.bind, "INBOUND", inspectors, chains)


def _chains(protocol: Protocol, mtls: Mtls) -> list[_Chain]:
    # Where plain text is allowed, TLS that the mesh did not start is the application's own.
    marked = () if mtls is Mtls.STRICT else (tls.MESH_ALPN,)
    if protocol is Protocol.SNIFFED:
        mutual = [_Chain("tls", _MESH_HTTP, True, True), _Chain("tls", marked, False, True)]
        plain = [_Chain("raw_buffer", filters.SNIFFED_HTTP, True), _Chain("raw_buffer", (), False)]
    else:
        mutual = [_Chain("tls", marked and (*_MESH_HTTP, *marked), protocol.is_http, True)]
        plain = [_Chain("raw_buffer", (), protocol.is_http)]
    if mtls is Mtls.STRICT:
        return mutual
    if mtls is Mtls.DISABLE:
        return plain
    return mutual + plain + ([] if protocol.is_http else [_Chain("tls", (), False)])


def _filter_chain(port: InboundPort, chain: _Chain) -> Fields:
    match = {"transport_protocol": chain.transport, "application_protocols": chain.alpn}
    fields: Fields = {"filter_chain_match": match}
    if chain.ends_mtls:
        fields["transport_socket"] = tls.server_tls(port.trust_domain, http=chain.http)
    if chain.http:
        fields["filters"] = [_http_proxy(port)]
    else:
        fields["filters"] = [*([_DENY_TCP] if port.denied else []), filters.tcp_proxy(port.cluster)]
    return fields


def _http_proxy(port: InboundPort) -> Fields:
    return filters.http_proxy(
        f"inbound_{filters.listener_name(port.bind)}",
        [_DENY_HTTP] if port.denied else [],
        route_config=inbound_routes(port.cluster),
        # Envoy strips this header from plain-text callers, and appends the peer it has verified.
        forward_client_cert_details="APPEND_FORWARD",
        set_current_client_cert_details={"subject": {"value": True}, "uri": True, "dns": True},
    )
