"""Mutual TLS between proxies, with the certificates that their agents serve."""

from collections.abc import Iterable, Sequence

from envoy.extensions.transport_sockets.raw_buffer.v3.raw_buffer_pb2 import RawBuffer
from envoy.extensions.transport_sockets.tls.v3 import tls_pb2

from meshpass._internal.xds import secret_names
from meshpass_istiod.discovery.generators.fragments import Fields, extension

# A client offers these so that the server's proxy can tell mesh traffic from an application's TLS.
MESH_ALPN = "istio"
MESH_HTTP1_ALPN = "istio-http/1.1"
MESH_HTTP2_ALPN = "istio-h2"

PLAIN_TEXT = extension("envoy.transport_sockets.raw_buffer", RawBuffer())

_TLS_SOCKET = "envoy.transport_sockets.tls"
_FROM_AGENT: Fields = {
    "api_config_source": {
        "api_type": "GRPC",
        "transport_api_version": "V3",
        "grpc_services": [{"envoy_grpc": {"cluster_name": "sds-grpc"}}],
        "set_node_on_first_message_only": True,
    },
    "resource_api_version": "V3",
    "initial_fetch_timeout": {},  # zero: never serve without the secret
}


def server_tls(trust_domain: str, *, http: bool) -> Fields:
    context = tls_pb2.DownstreamTlsContext(
        common_tls_context=_common([_anyone_in(trust_domain)], ["h2", "http/1.1"] if http else []),
        require_client_certificate={"value": True},
    )
    return extension(_TLS_SOCKET, context)


def client_tls(
    sni: str, identities: Sequence[str], trust_domain: str, alpn: Sequence[str]
) -> Fields:
    peers = [_peer_named(identity) for identity in identities] or [_anyone_in(trust_domain)]
    # Envoy refuses a longer server name, and nothing in the mesh routes by it.
    context = tls_pb2.UpstreamTlsContext(common_tls_context=_common(peers, alpn), sni=sni[:255])
    return extension(_TLS_SOCKET, context)


def _anyone_in(trust_domain: str) -> Fields:
    return {"san_type": "URI", "matcher": {"prefix": f"spiffe://{trust_domain}/"}}


def _peer_named(name: str) -> Fields:
    return {"san_type": "URI" if "://" in name else "DNS", "matcher": {"exact": name}}


def _common(peers: Iterable[Fields], alpn: Sequence[str]) -> Fields:
    return {
        "tls_params": {
            "tls_minimum_protocol_version": "TLSv1_2",
            "tls_maximum_protocol_version": "TLSv1_3",
        },
        "alpn_protocols": alpn,
        "tls_certificate_sds_secret_configs": [
            {"name": secret_names.IDENTITY, "sds_config": _FROM_AGENT}
        ],
        "combined_validation_context": {
            "default_validation_context": {"match_typed_subject_alt_names": peers},
            "validation_context_sds_secret_config": {
                "name": secret_names.ROOTS,
                "sds_config": _FROM_AGENT,
            },
        },
    }
