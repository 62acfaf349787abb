"""LDS for the ports on which a proxy receives its application's callers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.sidecar.ports import INBOUND_CAPTURE
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.listeners import (
    InboundOptions,
    Mtls,
    ServedPort,
)
from meshpass_istiod.xds.generators.authz import patterns
from meshpass_istiod.xds.generators.authz.federated_names import (
    domain_checks,
    refusing_borrowed_names,
)
from meshpass_istiod.xds.generators.authz.slots import rbac_filter, slot_filters
from meshpass_istiod.xds.generators.clusters.local import BLACK_HOLE
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.listeners import filters
from meshpass_istiod.xds.generators.listeners.client_address import client_address_fields
from meshpass_istiod.xds.generators.routes.route_configurations import inbound_routes
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.telemetry.request_metrics import AT_DESTINATION
from meshpass_istiod.xds.generators.tls import contexts as tls
from meshpass_istiod.xds.generators.tls.gateway import gateway_tls

_MESH_HTTP = ("istio-http/1.0", tls.MESH_HTTP1_ALPN, tls.MESH_HTTP2_ALPN)
_HTTP_AUTHORIZATION, _TCP_AUTHORIZATION = slot_filters(Traffic.HTTP), slot_filters(Traffic.TCP)
# A connection made straight to the capture port would be passed on to that port for ever.
_LOOP_BREAKER: Fields = {
    "filter_chain_match": {"destination_port": {"value": INBOUND_CAPTURE}},
    "filters": [filters.tcp_proxy(BLACK_HOLE.name)],
}


class _Chain(NamedTuple):
    transport: str  # as the TLS inspector sees the connection
    alpn: tuple[str, ...]
    http: bool
    ends_mtls: bool = False


@shared
def inbound_listener(host: str, port: ServedPort, options: InboundOptions) -> Resource:
    """Builds the listener for an inbound port that the proxy binds itself."""
    bind = Address(host, port.number)
    name = filters.listener_name(bind)
    return filters.listener(
        name,
        [bind],
        is_bound=True,
        traffic_direction="INBOUND",
        listener_filters=[inspector for inspector, is_needed in _INSPECTORS if is_needed(port)],
        filter_chains=_filter_chains(port, options, f"inbound_{name}", {}),
    )


@shared
def virtual_inbound(
    ip_versions: tuple[int, ...],
    ports: tuple[ServedPort, ...],
    other_ports: ServedPort,
    options: InboundOptions,
) -> Resource:
    """Builds the one listener that takes all captured inbound connections."""
    binds = filters.on_every_address(INBOUND_CAPTURE, ip_versions)
    chains = [_LOOP_BREAKER, *_filter_chains(other_ports, options, other_ports.cluster, {})]
    for port in ports:
        name = filters.listener_name(binds[0]._replace(port=port.number))
        match = {"destination_port": {"value": port.number}}
        chains += _filter_chains(port, options, f"inbound_{name}", match)
    inspectors = [
        inspector | {"filter_disabled": _ports_without(is_needed, ports, other_ports)}
        for inspector, is_needed in _SHARED_INSPECTORS
        if any(map(is_needed, (*ports, other_ports)))
    ]
    return filters.listener(
        "virtualInbound",
        binds,
        is_bound=True,
        traffic_direction="INBOUND",
        listener_filters=[filters.ORIGINAL_DESTINATION, *inspectors],
        filter_chains=chains,
    )


def _may_see_tls(port: ServedPort) -> bool:
    return port.mtls is not Mtls.DISABLE or port.tls is not None


def _is_sniffed(port: ServedPort) -> bool:
    """Whether it needs the HTTP inspector.

    STRICT makes no difference, as a change of inspectors would end the connections of every port.
    """
    return port.protocol is Protocol.SNIFFED


def _tolerates_sniffing(port: ServedPort) -> bool:
    """The inspector would wait for the end of a line, which opaque bytes may never have."""
    return port.protocol is not Protocol.TCP


# An inspector waits for the caller's first bytes, which never come if the server speaks first.
_INSPECTORS = ((filters.TLS_INSPECTOR, _may_see_tls), (filters.HTTP_INSPECTOR, _is_sniffed))
# Envoy drains a whole listener when its inspectors change. So on the listener that all ports
# share, a port that gets a Service keeps the HTTP inspector wherever that does no harm.
_SHARED_INSPECTORS = (_INSPECTORS[0], (filters.HTTP_INSPECTOR, _tolerates_sniffing))


def _ports_without(
    is_needed: Callable[[ServedPort], bool], ports: Sequence[ServedPort], other_ports: ServedPort
) -> Fields:
    if is_needed(other_ports):
        return _any_of([INBOUND_CAPTURE, *(port.number for port in ports if not is_needed(port))])
    return {"not_match": _any_of([port.number for port in ports if is_needed(port)])}


def _any_of(numbers: Sequence[int]) -> Fields:
    rules = [{"destination_port_range": {"start": item, "end": item + 1}} for item in numbers]
    return {"or_match": {"rules": rules}} if len(rules) > 1 else rules[0]


def _chains(port: ServedPort) -> list[_Chain]:
    """STRICT keeps PERMISSIVE's chains for mTLS, so a switch ends none of their connections."""
    protocol, mtls, marked = port.protocol, port.mtls, (tls.MESH_ALPN,)
    if protocol is Protocol.SNIFFED:
        mutual = [_Chain("tls", _MESH_HTTP, True, True), _Chain("tls", marked, False, True)]
        plain = [_Chain("raw_buffer", filters.SNIFFED_HTTP, True), _Chain("raw_buffer", (), False)]
    else:
        mutual = [_Chain("tls", (*_MESH_HTTP, *marked), protocol.is_http, True)]
        plain = [_Chain("raw_buffer", (), protocol.is_http)]
    if mtls is Mtls.STRICT:
        return [*mutual, _Chain("tls", (), protocol.is_http, True)]
    if port.tls:
        own = _Chain("tls", (), protocol.is_http)
        return [own] if mtls is Mtls.DISABLE else [*mutual, own]
    if mtls is Mtls.DISABLE:
        return plain
    # Where plain text is allowed, TLS that the mesh did not start is the application's own.
    return mutual + plain + ([] if protocol.is_http else [_Chain("tls", (), False)])


def _filter_chains(
    port: ServedPort, options: InboundOptions, stat_prefix: str, match: Fields
) -> list[Fields]:
    chains, others = [], options.federated_domains
    for chain in _chains(port):
        seen = {"transport_protocol": chain.transport, "application_protocols": chain.alpn}
        fields: Fields = {"filter_chain_match": match | seen}
        if chain.http:
            fields["filters"] = [_http_proxy(port, options, stat_prefix, chain)]
        else:
            checks = _domain_checks(Traffic.TCP, options, chain)
            fields["filters"] = [*checks, *_TCP_AUTHORIZATION, filters.tcp_proxy(port.cluster)]
        if chain.ends_mtls:
            fields["transport_socket"] = tls.server_tls(
                options.trust_domains, options.mesh_mtls, others
            )
            fields["filters"][:0] = refusing_borrowed_names(others)
        elif port.tls:
            fields["transport_socket"] = gateway_tls(
                port.tls, options.trust_domains, port.tls_defaults, http=chain.http
            )
            if port.guards_identities:
                fields["filters"].insert(0, _refusing_mesh_names(options.trust_domains + others))
        chains.append(fields)
    return chains


def _domain_checks(traffic: Traffic, options: InboundOptions, chain: _Chain) -> list[Fields]:
    others = options.federated_domains if chain.ends_mtls else ()
    return domain_checks(traffic, options.trust_domains, others)


def _refusing_mesh_names(trust_domains: tuple[str, ...]) -> Fields:
    """Keeps a CA from outside the mesh from issuing what a policy takes for a workload's name."""
    names = [{"prefix": f"spiffe://{domain}/"} for domain in trust_domains]
    names.append(patterns.regex("spiffe://.*/ns/.*"))  # `namespaces` matches in any trust domain
    callers = [{"authenticated": {"principal_name": name}} for name in names]
    policies = {"mesh-names": {"permissions": [{"any": True}], "principals": callers}}
    refusal = rbac_filter(Traffic.TCP, rules={"action": "DENY", "policies": policies})
    return extension("refuse-mesh-names", refusal)


def _http_proxy(
    port: ServedPort, options: InboundOptions, stat_prefix: str, chain: _Chain
) -> Fields:
    return filters.http_proxy(
        stat_prefix,
        options.paths,
        [
            *_domain_checks(Traffic.HTTP, options, chain),
            *_HTTP_AUTHORIZATION,
            *[filters.GRPC_WEB] * (port.protocol is Protocol.GRPC_WEB),
        ],
        route_config=inbound_routes(port.cluster, port.protocol),
        access_log=[AT_DESTINATION] * options.counts_requests,
        server_name="istio-envoy",
        **_client_cert_fields(options.client_cert_header),
        **client_address_fields(options, ends_mtls=chain.ends_mtls),
    )


def _client_cert_fields(header: ClientCertHeader) -> Fields:
    details = dict(header.details.named_values()) | {"subject": {"value": header.details.subject}}
    return {
        "forward_client_cert_details": header.forwarding,
        "set_current_client_cert_details": details,
    }
