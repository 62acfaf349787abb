"""Says whose X-Forwarded-For an inbound filter chain believes."""

from envoy.extensions.http.early_header_mutation.header_mutation.v3.header_mutation_pb2 import (
    HeaderMutation,
)

from meshpass_istiod.ir.listeners import InboundOptions
from meshpass_istiod.xds.generators.fragments import Fields, extension

# CEL has the source address only with its port, so this header briefly holds the bare one.
_SOURCE = "x-meshpass-source-address"


def client_address_fields(options: InboundOptions, *, ends_mtls: bool) -> Fields:
    """Returns fields of the HTTP connection manager."""
    if not ends_mtls:
        # As at a gateway, Envoy then also rewrites X-Forwarded-Proto and X-Envoy-External-Address.
        return {
            "use_remote_address": {"value": True},
            "xff_num_trusted_hops": options.trusted_proxies,
            "preserve_external_request_id": True,
        }
    if options.federated_domains and not options.trusted_proxies:
        return {"early_header_mutation_extensions": [_for_foreign_callers(options.trust_domains)]}
    # Envoy takes the last entry anyway, and counts the hops before that one.
    return {"xff_num_trusted_hops": max(options.trusted_proxies - 1, 0)}


def _for_foreign_callers(trust_domains: tuple[str, ...]) -> Fields:
    """Rewrites the headers of another trust domain's caller as Envoy does a plain-text caller's.

    No filter chain can match on a certificate, so both kinds of caller share one. An early mutation
    runs before Envoy reads the client's address, and it skips an empty value.
    """
    is_own = " || ".join(
        f"connection.uri_san_peer_certificate.startsWith('spiffe://{domain}/')"
        for domain in trust_domains
    )
    source, https = (
        f"%CEL({is_own} ? '' : {value})%" for value in (f"request.headers['{_SOURCE}']", "'https'")
    )
    mutations = [
        _write(_SOURCE, "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"),
        _write("x-forwarded-for", source, "APPEND_IF_EXISTS_OR_ADD"),
        _write("x-envoy-external-address", source),
        _write("x-forwarded-proto", https),
        {"remove": _SOURCE},
    ]
    return extension("foreign-client-address", HeaderMutation(mutations=mutations))


def _write(name: str, value: str, action: str = "OVERWRITE_IF_EXISTS_OR_ADD") -> Fields:
    return {"append": {"header": {"key": name, "value": value}, "append_action": action}}
