"""Which DestinationRule holds for a proxy and a service."""

from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config


class DestinationRules:
    def __init__(self, config: Config, mesh: MeshConfig, domain: str) -> None:
        self.label_keys: frozenset[str] = frozenset()  # of a client, that any rule depends on
