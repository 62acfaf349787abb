"""Istio's well-known paths, where the injector mounts volumes and the agent looks for files.

All but the CRL's are relative to the working directory, which in a pod is `/`.
"""

from pathlib import Path

_SECRETS = Path("var/run/secrets")

TOKEN = _SECRETS / "tokens/istio-token"
TOKEN_AUDIENCE = "istio-ca"
DEFAULT_ROOT = _SECRETS / "istio/root-cert.pem"
CRL = Path("/var/run/secrets/istio/crl/ca-crl.pem")

WORKLOAD_SOCKET = _SECRETS / "workload-spiffe-uds/socket"
FILES_SOCKET = _SECRETS / "credential-uds/files-socket"
CREDENTIAL_SOCKET = _SECRETS / "credential-uds/socket"

WORKLOAD_CREDENTIALS = _SECRETS / "workload-spiffe-credentials"
LEGACY_CERTS = Path("etc/certs")

CONFIG_FOLDER = Path("etc/istio/proxy")
GRPC_BOOTSTRAP = CONFIG_FOLDER / "grpc-bootstrap.json"
MESH_CONFIG = Path("etc/istio/config/mesh")
POD_LABELS = Path("etc/istio/pod/labels")
POD_ANNOTATIONS = Path("etc/istio/pod/annotations")
