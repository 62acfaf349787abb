"""LDS for a gateway."""

from envoy.extensions.filters.listener.proxy_protocol.v3.proxy_protocol_pb2 import ProxyProtocol

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.listeners import (
    ConnectionManagerOptions,
    GatewayChain,
)
from meshpass_istiod.xds.generators.authz.federated_names import (
    domain_checks,
    refusing_borrowed_names,
)
from meshpass_istiod.xds.generators.authz.slots import rbac_filter, slot_filters
from meshpass_istiod.xds.generators.fragments import FROM_ADS, Fields, extension
from meshpass_istiod.xds.generators.listeners import filters
from meshpass_istiod.xds.generators.listeners.outbound import ROUTING_FILTERS
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.generators.tls.gateway import accepts_untrusted, gateway_tls, roots_form

_PROXY_HEADER = extension("envoy.filters.listener.proxy_protocol", ProxyProtocol())
_HANDSHAKE_TIMEOUT = {"seconds": 15}
_CLIENT_DETAILS = {"subject": {"value": True}, "cert": True, "uri": True, "dns": True}
# Policies take a certificate's SPIFFE id at its word, so an unverified one must not get to them.
_ANY_ID = {"authenticated": {"principal_name": {"prefix": "spiffe://"}}}
_UNVERIFIED = {"unverified-id": {"permissions": [{"any": True}], "principals": [_ANY_ID]}}
_REFUSING_IDS = extension(
    "refuse-unverified-ids",
    rbac_filter(Traffic.TCP, rules={"action": "DENY", "policies": _UNVERIFIED}),
)


@shared
def gateway_listener(
    binds: tuple[Address, ...],
    is_tls: bool,
    chains: tuple[GatewayChain, ...],
    options: ConnectionManagerOptions,
) -> Resource:
    name = filters.listener_name(binds[0])
    return filters.listener(
        name,
        binds,
        is_bound=True,
        traffic_direction="OUTBOUND",
        listener_filters=[
            *([] if options.topology.proxy_protocol is None else [_PROXY_HEADER]),
            *([filters.TLS_INSPECTOR] if is_tls else []),
        ],
        listener_filters_timeout=_HANDSHAKE_TIMEOUT,
        filter_chains=[item for chain in chains for item in _filter_chains(name, chain, options)],
    )


def _filter_chains(
    listener_name: str, chain: GatewayChain, options: ConnectionManagerOptions
) -> list[Fields]:
    fields: Fields = {}
    takes_foreign = chain.tls and roots_form(chain.tls, options.federated_domains)
    others = options.federated_domains if takes_foreign else ()
    traffic = Traffic.HTTP if chain.routes else Traffic.TCP
    at_start = refusing_borrowed_names(others)
    if chain.tls and accepts_untrusted(chain.tls):
        at_start = (_REFUSING_IDS,)
    checks = [*domain_checks(traffic, options.trust_domains, others), *slot_filters(traffic)]
    if chain.routes:
        fields["filters"] = [*at_start, _http_proxy(listener_name, chain.routes, options, checks)]
    elif chain.upstream:
        fields["filters"] = [*at_start, *checks, filters.tcp_proxy_to(chain.upstream)]
    if chain.tls:
        is_http = bool(chain.routes)
        allowed = options.mesh_mtls if chain.tls.mode == "ISTIO_MUTUAL" else options.tls_defaults
        fields["transport_socket"] = gateway_tls(
            chain.tls,
            options.trust_domains,
            allowed,
            http=is_http,
            federated_domains=options.federated_domains,
        )
        fields["transport_socket_connect_timeout"] = _HANDSHAKE_TIMEOUT
    # Envoy spells * as no name at all, so that takes a chain of its own.
    named = [name for name in chain.server_names if name != "*"]
    takes_rest = not named or "*" in chain.server_names
    matches = [*([named] if named else []), *([[]] if takes_rest else [])]
    return [fields | {"filter_chain_match": {"server_names": names}} for names in matches]


def _http_proxy(
    listener_name: str, routes: str, options: ConnectionManagerOptions, checks: list[Fields]
) -> Fields:
    details = options.topology.forward_client_cert_details
    return filters.http_proxy(
        f"outbound_{listener_name}",
        options.paths,
        [*checks, *ROUTING_FILTERS],
        rds={"route_config_name": routes, "config_source": FROM_ADS},
        server_name="istio-envoy",
        # The client's address is the connection's, or what the trusted proxies before it say.
        use_remote_address={"value": True},
        xff_num_trusted_hops=options.topology.num_trusted_proxies,
        forward_client_cert_details="SANITIZE_SET" if details == "UNDEFINED" else details,
        set_current_client_cert_details=_CLIENT_DETAILS,
    )
