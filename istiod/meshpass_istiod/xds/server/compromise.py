"""Makes a proxy close the connections that it accepted under a root which was compromised.

Envoy keeps them when its trust bundle changes. It drains a filter chain that changes in any way.
"""

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import DownstreamTlsContext

from meshpass._internal.xds import secret_names, type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.translate.snapshot import View
from meshpass_istiod.xds.generators.sharing import shared


def marker_of(roots: MeshRoots) -> str:
    """It changes again at the rotation's end, as a listener may arrive before the new bundle."""
    if not roots.compromised_at:
        return ""
    is_retiring = roots.generation == roots.compromised_at
    return f"{roots.compromised_at}{'-retiring' * is_retiring}"


def with_marker(view: View, marker: str) -> View:
    if not marker:
        return view
    listeners = view.inbound[type_urls.LISTENER].resources
    marked = Table({name: _marked(item, marker) for name, item in listeners.items()})
    return view._replace(inbound=view.inbound | {type_urls.LISTENER: marked})


@shared
def _marked(plain: Resource, marker: str) -> Resource:
    listener = Listener.FromString(plain.body.value)
    for chain in listener.filter_chains:
        tls = DownstreamTlsContext.FromString(chain.transport_socket.typed_config.value)
        checks = tls.common_tls_context.combined_validation_context
        if checks.validation_context_sds_secret_config.name == secret_names.ROOTS:
            chain.metadata.filter_metadata["meshpass"]["compromised_at"] = marker
    return Resource(plain.name, listener)
