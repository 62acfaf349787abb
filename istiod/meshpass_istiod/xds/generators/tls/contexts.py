"""TLS at either end of a proxy's connections, with the certificates that its agent serves."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from envoy.extensions.transport_sockets.raw_buffer.v3.raw_buffer_pb2 import RawBuffer
from envoy.extensions.transport_sockets.tls.v3 import tls_pb2

from meshpass._internal.xds import secret_names
from meshpass_istiod.config.common.tls_parameters import TlsParameters, usable_cipher_suites
from meshpass_istiod.config.destination_rule.client_tls import ClientTls
from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.ir.credential_names import client_pair_name, server_roots_name
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.tls.server_identities import mesh_matchers, without_revoked

# A client offers these so that the server's proxy can tell mesh traffic from an application's TLS.
MESH_ALPN = "istio"
MESH_HTTP1_ALPN = "istio-http/1.1"
MESH_HTTP2_ALPN = "istio-h2"
# Where a cluster names the list that its HTTP requests offer instead of its own.
HTTP_ALPN_METADATA = "meshpass"

PLAIN_TEXT = extension("envoy.transport_sockets.raw_buffer", RawBuffer())

_AGENT: Fields = {
    "api_type": "GRPC",
    "grpc_services": [{"envoy_grpc": {"cluster_name": "sds-grpc"}}],
}


def tls_params(allowed: TlsParameters) -> Fields:
    return {
        # TLS_AUTO is 1.2, and as the maximum it would keep a client from 1.3.
        "tls_minimum_protocol_version": allowed.min_protocol_version.replace("SV", "Sv"),
        "tls_maximum_protocol_version": "TLSv1_3",
        "cipher_suites": usable_cipher_suites(allowed.cipher_suites),
        "ecdh_curves": allowed.ecdh_curves,
    }


def server_tls(
    trust_domains: tuple[str, ...], allowed: TlsParameters, federated_domains: tuple[str, ...]
) -> Fields:
    """A TCP port offers HTTP too, as gRPC hangs up on a server that does not choose `h2`."""
    form = secret_names.FOR_ANY_PEER if federated_domains else ""
    common = _mesh_context(anyone_in(trust_domains), ["h2", "http/1.1"], allowed, form)
    context = tls_pb2.DownstreamTlsContext(
        common_tls_context=common, require_client_certificate={"value": True}
    )
    return extension("envoy.transport_sockets.tls", context)


def mesh_tls(
    sni: str,
    identities: Sequence[str],
    trust_domains: tuple[str, ...],
    alpn: tuple[str, ...],
    allowed: TlsParameters,
    revoked: frozenset[str],
    federated_domains: tuple[str, ...],
) -> Fields:
    """Builds a client's mutual TLS settings.

    With no identities known, the server may be anyone in the mesh who is not revoked.
    """
    form = roots_form_for(identities, federated_domains)
    context = tls_pb2.UpstreamTlsContext.FromString(_mesh_client(alpn, allowed, form))
    # Envoy refuses a longer server name, and nothing in the mesh routes by it.
    context.sni = sni[:255]
    validation = context.common_tls_context.combined_validation_context.default_validation_context
    named = [peer_named(name) for name in without_revoked(identities, revoked)]
    for peer in named or anyone_in(trust_domains, revoked):
        validation.match_typed_subject_alt_names.add(**peer)
    return _client_socket(context)


def originated_tls(
    settings: ClientTls,
    host: str,
    names: Sequence[str],
    allowed: TlsParameters,
    *,
    http2: bool,
    named_by_requests: bool,
) -> Fields:
    """Builds TLS for the mode SIMPLE or MUTUAL.

    A name is always checked, or any certificate from the CA would pass.
    """
    sni = settings.sni or ("" if "*" in host else host)
    peers = [peer_named(name) for name in names or filter(None, [sni])]
    peers = peers or [{"san_type": "DNS", "matcher": {"suffix": host.removeprefix("*") or "."}}]
    # Where a request's Host replaces the SNI, that is the name to check.
    follows_sni = named_by_requests and not (names or settings.sni or settings.insecure_skip_verify)
    if follows_sni and sni:
        peers = []  # Envoy would demand these as well as the Host, which a route can make differ
    common: Fields = {"tls_params": tls_params(allowed), "alpn_protocols": ["h2"] if http2 else []}
    if credential := client_pair_name(settings):
        common["tls_certificate_sds_secret_configs"] = [credential_secret(credential)]
    elif settings.mode == "MUTUAL":
        pair = f"file-cert:{settings.client_certificate}~{settings.private_key}"
        common["tls_certificate_sds_secret_configs"] = [file_secret(pair)]
    if not settings.insecure_skip_verify:
        checks: Fields = {"match_typed_subject_alt_names": peers}
        if settings.ca_crl:
            checks["crl"] = {"filename": settings.ca_crl}
        if credential := server_roots_name(settings):
            roots = credential_secret(credential)
        else:
            roots = file_secret(f"file-root:{settings.ca_certificates or 'system'}")
        common["combined_validation_context"] = {
            "default_validation_context": checks,
            "validation_context_sds_secret_config": roots,
        }
    return _client_socket(
        tls_pb2.UpstreamTlsContext(
            common_tls_context=common, sni=sni, auto_sni_san_validation=follows_sni
        )
    )


def _client_socket(context: Any) -> Fields:
    return extension("tls", context)  # Envoy goes by the type, and each cluster has this name


@lru_cache
def _mesh_client(alpn: tuple[str, ...], allowed: TlsParameters, form: str) -> bytes:
    common = _mesh_context([], alpn, allowed, form)
    return bytes(tls_pb2.UpstreamTlsContext(common_tls_context=common).SerializeToString())


def _mesh_context(
    peers: Iterable[Fields], alpn: Sequence[str], allowed: TlsParameters, form: str
) -> Fields:
    return {
        "tls_params": tls_params(allowed),
        "alpn_protocols": alpn,
        "tls_certificate_sds_secret_configs": [mesh_secret(secret_names.IDENTITY)],
        "combined_validation_context": {
            "default_validation_context": {"match_typed_subject_alt_names": peers},
            "validation_context_sds_secret_config": mesh_secret(secret_names.ROOTS, form),
        },
    }


def mesh_secret(name: str, form: str = "") -> Fields:
    """Refers to the identity or trust bundle over SDS. Envoy waits for it with no timeout."""
    headers = [{"key": secret_names.FEDERATION_HEADER, "value": form}] if form else []
    agent = _AGENT | {"grpc_services": [_AGENT["grpc_services"][0] | {"initial_metadata": headers}]}
    return {"name": name, "sds_config": {"api_config_source": agent, "initial_fetch_timeout": {}}}


def roots_form_for(identities: Iterable[str], federated_domains: tuple[str, ...]) -> str:
    """Asks for the federated roots only if one of these peers needs them.

    Envoy's SPIFFE validator skips every check of a name but those of URIs, so no other may use it.
    """
    prefixes = tuple(f"spiffe://{domain}/" for domain in federated_domains)
    is_needed = any(name.startswith(prefixes) for name in identities)
    return secret_names.FOR_NAMED_PEERS if is_needed else ""


def file_secret(name: str) -> Fields:
    """Refers to a file over SDS, with a timeout, so a missing one holds up no other cluster."""
    source = {"api_config_source": _AGENT, "initial_fetch_timeout": {"seconds": 3}}
    return {"name": name, "sds_config": source}


def credential_secret(name: str) -> Fields:
    """Refers to a Secret that istiod serves. A missing one fails only its own handshakes."""
    return {"name": name, "sds_config": {"ads": {}, "initial_fetch_timeout": {"seconds": 5}}}


def with_aliases(identities: Iterable[str], trust_domains: Sequence[str]) -> list[str]:
    """An identity of this mesh may go by any of its trust domains."""
    names: list[str] = []
    for identity in identities:
        domain, _, path = identity.removeprefix("spiffe://").partition("/")
        if path and domain in trust_domains:
            names += (f"spiffe://{alias}/{path}" for alias in trust_domains)
        else:
            names.append(identity)
    return list(dict.fromkeys(names))


def anyone_in(trust_domains: Iterable[str], revoked: frozenset[str] = frozenset()) -> list[Fields]:
    return [{"san_type": "URI", "matcher": item} for item in mesh_matchers(trust_domains, revoked)]


def peer_named(name: str) -> Fields:
    if "://" in name:
        return {"san_type": "URI", "matcher": {"exact": name}}
    kind = "IP_ADDRESS" if is_ip(name) else "EMAIL" if "@" in name else "DNS"
    return {"san_type": kind, "matcher": {"exact": name}}
