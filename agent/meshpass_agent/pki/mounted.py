"""Which mounted files stand in for the CA."""

from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content
from meshpass._internal.sidecar import paths
from meshpass_agent.settings.configuration import Configuration

_ISTIO_NAMES = (CHAIN_FILE, KEY_FILE, ROOTS_FILE)
_GKE_NAMES = ("certificates.pem", "private_key.pem", "ca_certificates.pem")
_METADATA_NAMES = ("CERT_CHAIN", "KEY", "ROOT_CERT")


class MountedPaths(NamedTuple):
    chain: Path
    key: Path
    roots: Path
    exclusive: bool  # if not, the CA supplies whatever is absent

    @classmethod
    def in_folder(cls, folder: Path, names: tuple[str, str, str], *, exclusive: bool) -> Self:
        return cls(folder / names[0], folder / names[1], folder / names[2], exclusive)

    @classmethod
    def in_metadata(cls, config: Configuration) -> Self | None:
        metadata = config.proxy_config.metadata
        chain, key, roots = (
            metadata.get(f"ISTIO_META_TLS_CLIENT_{name}") for name in _METADATA_NAMES
        )
        if not (chain and key):
            return None
        return cls(Path(chain), Path(key), Path(roots or paths.DEFAULT_ROOT), exclusive=True)

    def missing(self) -> list[Path]:
        return [path for path in (self.chain, self.key, self.roots) if not has_content(path)]


def find_mounted(config: Configuration) -> MountedPaths | None:
    """Finds mounted certificate files. The agent's own output does not count."""
    folder = paths.WORKLOAD_CREDENTIALS
    if config.identity.ca_provider == "GkeWorkloadCertificate":
        gke = MountedPaths.in_folder(folder, _GKE_NAMES, exclusive=True)
        if missing := gke.missing():
            raise MeshpassError(
                f"CA_PROVIDER is GkeWorkloadCertificate, but {missing[0]} is missing or empty",
                "Turn on GKE's workload certificates, or unset CA_PROVIDER.",
            )
        return gke
    credentials = MountedPaths.in_folder(folder, _ISTIO_NAMES, exclusive=True)
    if not credentials.missing() and not config.is_output(folder):
        return credentials
    exclusive = config.identity.file_mounted
    legacy = MountedPaths.in_folder(paths.LEGACY_CERTS, _ISTIO_NAMES, exclusive=exclusive)
    if exclusive:
        return (MountedPaths.in_metadata(config) if legacy.missing() else None) or legacy
    return None if config.is_output(paths.LEGACY_CERTS) else legacy
