"""Makes a proxy close the connections that it accepted under a root which was compromised.

Envoy keeps them when its trust bundle changes. It drains a filter chain that changes in any way.
"""

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.table import Table
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.translate.view import View
from meshpass_istiod.xds.generators.draining.compromise import with_compromise_marker


def marker_of(roots: MeshRoots) -> str:
    """Returns a marker that changes when a root is declared compromised.

    It changes again at the rotation's end, as a listener may arrive before the new bundle.
    """
    if not roots.compromised_at:
        return ""
    is_retiring = roots.generation == roots.compromised_at
    return f"{roots.compromised_at}{'-retiring' * is_retiring}"


def with_marker(view: View, marker: str) -> View:
    if not marker:
        return view
    listeners = view.inbound[type_urls.LISTENER].resources
    marked = Table({name: with_compromise_marker(item, marker) for name, item in listeners.items()})
    return view._replace(inbound=view.inbound | {type_urls.LISTENER: marked})
