"""Which VirtualServices hold for a proxy."""

from collections.abc import Iterable

from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.sidecar import Egress


class VirtualServices:
    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self.label_keys: frozenset[str] = frozenset()  # of a client, that any route depends on

    def destination_hosts(self, namespace: str, egress: Egress) -> Iterable[str]:
        """Where the routes that this egress imports lead. The proxy needs those services too."""
        return ()
