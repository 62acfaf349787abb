"""Marks the filter chains that trust the mesh's roots, so that Envoy drains them."""

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import DownstreamTlsContext

from meshpass._internal.xds import secret_names
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.xds.generators.draining.chains import MARKERS
from meshpass_istiod.xds.generators.sharing import shared


@shared
def with_compromise_marker(plain: Resource, marker: str) -> Resource:
    listener = Listener.FromString(plain.body.value)
    for chain in listener.filter_chains:
        tls = DownstreamTlsContext.FromString(chain.transport_socket.typed_config.value)
        checks = tls.common_tls_context.combined_validation_context
        if checks.validation_context_sds_secret_config.name == secret_names.ROOTS:
            chain.metadata.filter_metadata[MARKERS]["compromised_at"] = marker
    return Resource(plain.name, listener)
