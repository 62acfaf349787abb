"""Istio's well-known paths. All but the CRL's are relative to the working directory."""

from pathlib import Path

_SECRETS = Path("var/run/secrets")

TOKEN = _SECRETS / "tokens/istio-token"
DEFAULT_ROOT = _SECRETS / "istio/root-cert.pem"
CRL = Path("/var/run/secrets/istio/crl/ca-crl.pem")

FILES_SOCKET = _SECRETS / "credential-uds/files-socket"
CREDENTIAL_SOCKET = _SECRETS / "credential-uds/socket"

WORKLOAD_CREDENTIALS = _SECRETS / "workload-spiffe-credentials"
LEGACY_CERTS = Path("etc/certs")

MESH_CONFIG = Path("etc/istio/config/mesh")
POD_LABELS = Path("etc/istio/pod/labels")
POD_ANNOTATIONS = Path("etc/istio/pod/annotations")
