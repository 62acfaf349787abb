"""Files of roots: the operating system's, and the one that the agent both writes and reads."""

from pathlib import Path

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_file

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/usr/local/etc/ssl/cert.pem",
    "/etc/ssl/certs/ca-certificates",
)

# On a VM the root-cert.pem that the agent writes is also the one that verifies istiod. This line,
# which PEM readers skip, keeps another mesh's root from gaining that power.
_EXTRA_ROOTS = b"# Meshpass roots, version 1: those below are for workload traffic only.\n"


def system_roots() -> Path:
    for path in map(Path, _SYSTEM_BUNDLES):
        if path.is_file():
            return path
    raise MeshpassError(
        f"the system has no bundle of roots, such as {_SYSTEM_BUNDLES[0]}",
        "Install its ca-certificates package.",
    )


def encode_roots(roots: Certificates, extra: Certificates) -> bytes:
    """`extra` are those of `roots` that may not authenticate the control plane."""
    own = pem.encode(root for root in roots if root not in extra)
    return own + _EXTRA_ROOTS + pem.encode(extra) if extra else own


def read_configured_roots(path: Path) -> Certificates:
    own, _, _ = read_file(path, pem.MAX_PEM_BYTES).partition(_EXTRA_ROOTS.strip())
    return pem.parse_certificates(own, path)
