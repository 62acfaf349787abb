"""Where the CA and discovery are, and which files secure the way there, by Istio's rules."""

import re
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE, Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent
from meshpass._internal.sidecar import paths
from meshpass_agent.pki.mounted import MountedPaths, find_mounted
from meshpass_agent.pki.root_files import read_configured_roots, system_roots
from meshpass_agent.settings import parsers
from meshpass_agent.settings.configuration import Configuration

_PLAIN_TEXT_CA_PORT = 15010
_LOCALHOST_NAME = "istiod.istio-system.svc"


class Tls(NamedTuple):
    roots: Path
    server_name: str  # empty: each address's own host
    client_pair: tuple[Path, Path] | None  # chain and key
    pinned: Certificates = ()  # the roots of a join token; then `roots` only says where they are

    def read_roots(self) -> Certificates:
        return self.pinned or read_configured_roots(self.roots)

    def name_for(self, address: Address) -> str:
        # A port-forward to istiod shows istiod's name.
        return self.server_name or (_LOCALHOST_NAME if address.host == "localhost" else "")


class DialTarget(NamedTuple):
    role: str  # as messages call it
    addresses: tuple[Address, ...]
    tls: Tls | None
    headers: tuple[tuple[str, str], ...]


def ca_target(config: Configuration) -> DialTarget:
    connection, own_address = config.connection, config.identity.ca_address
    address = own_address or config.proxy_config.discovery_address
    tls = None
    if address.port != _PLAIN_TEXT_CA_PORT:
        is_custom = connection.cert_provider == "custom"
        preferred = paths.LEGACY_CERTS / ROOTS_FILE if is_custom else None
        tls = Tls(
            _roots(config, "CA_ROOT_CA", connection.ca_root, preferred),
            "" if own_address else connection.server_name,
            _provisioned_pair(config),
        )
    return DialTarget(
        "the CA", (address, *connection.failover), tls, _headers(config, "CA_HEADER_")
    )


def pinned_ca_target(
    config: Configuration, address: Address, roots: Certificates, source: Path
) -> DialTarget:
    """The CA of a join token. CA_ADDR may say that it has moved, and no setting adds a root."""
    addresses = (config.identity.ca_address or address, *config.connection.failover)
    tls = Tls(source, config.connection.server_name, None, roots)
    return DialTarget("the CA", addresses, tls, _headers(config, "CA_HEADER_"))


def discovery_target(config: Configuration) -> DialTarget:
    connection = config.connection
    tls = None
    if config.proxy_config.auth_policy != "NONE":
        client = MountedPaths.in_metadata(config) if config.identity.file_mounted else None
        tls = Tls(
            _roots(config, "XDS_ROOT_CA", connection.xds_root, _mounted_discovery_root(config)),
            connection.server_name,
            (client.chain, client.key) if client else _provisioned_pair(config),
        )
    addresses = (config.proxy_config.discovery_address, *connection.failover)
    return DialTarget("discovery", addresses, tls, _headers(config, "XDS_HEADER_"))


def _mounted_discovery_root(config: Configuration) -> Path | None:
    if not is_absent(legacy := paths.LEGACY_CERTS / ROOTS_FILE):
        return legacy
    named = config.proxy_config.metadata.get("ISTIO_META_TLS_CLIENT_ROOT_CERT")
    if named and config.identity.file_mounted:
        return Path(named)
    mounted = find_mounted(config)
    has_only_mounted = mounted and mounted.exclusive and is_absent(paths.DEFAULT_ROOT)
    return mounted.roots if mounted and has_only_mounted else None


def _roots(config: Configuration, setting: str, named: str, preferred: Path | None) -> Path:
    """Returns the file that verifies a server. It must load now, as nothing works without it."""
    provisioned = config.identity.provisioned
    if named:
        path = system_roots() if named == "SYSTEM" else Path(named)
    elif preferred:
        path = preferred
    elif provisioned:
        path = provisioned / ROOTS_FILE
    elif config.connection.cert_provider == "none":
        raise MeshpassError("PILOT_CERT_PROVIDER is none, so there is no root", f"Set {setting}.")
    else:
        path = paths.DEFAULT_ROOT
    try:
        read_configured_roots(path)
    except MeshpassError as error:
        raise MeshpassError(
            f"no root certificate to verify the control plane: {error}",
            f"Put the mesh's root-cert.pem there, or name it with {setting}.",
        ) from None
    return path


def _provisioned_pair(config: Configuration) -> tuple[Path, Path] | None:
    folder = config.identity.provisioned
    return (folder / CHAIN_FILE, folder / KEY_FILE) if folder else None


def _headers(config: Configuration, prefix: str) -> tuple[tuple[str, str], ...]:
    headers = {"clusterid": config.connection.cluster_id}
    for name, value in config.prefixed(prefix).items():
        try:
            if not re.fullmatch(r"(?!grpc-)[a-z0-9_.-]+(?<!-bin)", name.lower()):
                raise ValueError("expected a header name of letters, digits, '-', '_' and '.'")
            headers[name.lower()] = parsers.header_value(value.strip())
        except ValueError as error:
            # The value may be a credential, so it is not quoted.
            raise MeshpassError(f"{prefix}{name} in the environment: {error}") from None
    return tuple(headers.items())
