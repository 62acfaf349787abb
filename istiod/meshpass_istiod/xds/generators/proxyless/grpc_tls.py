"""Mutual TLS for gRPC, which reads its certificates from the files that its bootstrap names."""

from collections.abc import Sequence

from envoy.extensions.transport_sockets.tls.v3 import tls_pb2

from meshpass._internal.xds import secret_names
from meshpass_istiod.xds.generators.fragments import Fields, extension
from meshpass_istiod.xds.generators.tls.contexts import with_aliases
from meshpass_istiod.xds.generators.tls.server_identities import mesh_matchers, without_revoked

_SOCKET = "envoy.transport_sockets.tls"  # some implementations go by this name
_PROVIDER = "default"


def client_tls(
    identities: Sequence[str], trust_domains: Sequence[str], revoked: frozenset[str]
) -> Fields:
    """With no identities known, the server may be anyone in the mesh who is not revoked."""
    names = without_revoked(with_aliases(identities, trust_domains), revoked)
    peers = [{"exact": name} for name in names] or mesh_matchers(trust_domains, revoked)
    return extension(_SOCKET, tls_pb2.UpstreamTlsContext(common_tls_context=_common(peers)))


def server_tls() -> Fields:
    """Builds a server's TLS. It checks no names, as gRPC rejects that here; RBAC does it."""
    context = tls_pb2.DownstreamTlsContext(
        common_tls_context=_common([]), require_client_certificate={"value": True}
    )
    return extension(_SOCKET, context)


def _common(peers: list[Fields]) -> Fields:
    own = {"instance_name": _PROVIDER, "certificate_name": secret_names.IDENTITY}
    roots = {"instance_name": _PROVIDER, "certificate_name": secret_names.ROOTS}
    return {
        "tls_certificate_provider_instance": own,
        "combined_validation_context": {
            "default_validation_context": {
                "ca_certificate_provider_instance": roots,
                "match_subject_alt_names": peers,  # gRPC ignores the typed form
            },
        },
    }
