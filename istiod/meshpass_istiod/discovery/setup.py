"""Builds discovery from the settings."""

from meshpass._internal.watched import Watched
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.discovery.service import DiscoveryService
from meshpass_istiod.registry.files import FileRegistry


def start_discovery(parts: Assembly, keys: Keys, mesh: Watched[MeshConfig]) -> DiscoveryService:
    registry = FileRegistry(parts.flags.configDir)
    registry.load()
    discovery = DiscoveryService(registry.config, mesh, keys.roots)
    parts.checks.append(registry.why_unready)
    parts.run(registry.follow(), discovery.follow())
    return discovery
