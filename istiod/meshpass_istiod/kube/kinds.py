"""Where each kind lives in the API."""

from typing import NamedTuple
from urllib.parse import quote


class Kind(NamedTuple):
    api_version: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        prefix = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        item = f"/{quote(name, safe='')}" if name else ""
        return f"/{prefix}/{self.api_version}{scope}/{self.plural}{item}"


CONFIG_MAPS = Kind("v1", "configmaps")
CRDS = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
DEPLOYMENTS = Kind("apps/v1", "deployments")
ENDPOINT_SLICES = Kind("discovery.k8s.io/v1", "endpointslices")
LEASES = Kind("coordination.k8s.io/v1", "leases")
NAMESPACES = Kind("v1", "namespaces")
NODES = Kind("v1", "nodes")
PODS = Kind("v1", "pods")
SECRETS = Kind("v1", "secrets")
SERVICES = Kind("v1", "services")
SERVICE_ACCOUNTS = Kind("v1", "serviceaccounts")
TOKEN_REVIEWS = Kind("authentication.k8s.io/v1", "tokenreviews")
