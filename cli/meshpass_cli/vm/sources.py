"""Reads what a bundle needs: from a standalone istiod's files, or from a cluster."""

import math
import os
import time
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from meshpass._internal import pem
from meshpass._internal.addresses import Address
from meshpass._internal.credential import ROOTS_FILE, Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_text
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.admin import join_tokens, mesh_status
from meshpass_istiod.authn.tokens import AUDIENCE, TokenKey
from meshpass_istiod.ca.keys.cluster_settings import DEFAULT_ROOTS_MAP
from meshpass_istiod.config.kinds import WORKLOAD_GROUP
from meshpass_istiod.config.mesh.settings import parse_mesh_config, text_in_config_map
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.workload_group import WorkloadGroup
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.kube.kubeconfig import Context
from meshpass_istiod.settings.environment import DEFAULT_REVISION, revised
from meshpass_istiod.sources.files import FileRegistry
from meshpass_istiod.sources.parsing import parse_cluster_object
from meshpass_istiod.storage.state_directory import PUBLISHED_ROOTS, StateDirectory

Group = ConfigResource[WorkloadGroup]

_SHORTEST_CLUSTER_TOKEN = 600


class BundleMesh(NamedTuple):
    origin: str  # of its settings
    trust_domain: str
    address: Address
    proxy_defaults: Any
    roots: Certificates

    @classmethod
    def parse(cls, text: str, origin: str, roots: Certificates) -> "BundleMesh":
        config, _ = parse_mesh_config(text, origin)
        address = Address.parse_remote(config.default_config.discovery_address)
        fields = parse_mapping(text, origin)
        defaults = fields.get("defaultConfig") or fields.get("default_config") or {}
        return cls(origin, config.trust_domain, address, defaults, roots)


class Token(NamedTuple):
    text: str
    expiry: float

    def __repr__(self) -> str:
        return "<token>"


class BundleSource(Protocol):
    how_to_name: str  # how a name gets into the serving certificate

    async def mesh(self) -> BundleMesh: ...

    async def group(self, namespace: str, name: str) -> Group: ...

    async def token(self, namespace: str, service_account: str, lifetime: float) -> Token: ...

    async def join_token(self, request: join_tokens.JoinRequest) -> Token: ...


class Standalone:
    """Reads the mesh and the group from a standalone istiod's files, and signs the token."""

    how_to_name = (
        "Put a name that VMs can reach in defaultConfig.discoveryAddress of istiod's "
        "--meshConfig, or in ISTIOD_CUSTOM_HOST and --address. Then restart istiod."
    )

    def __init__(self, state: Path, config: Path, mesh_file: Path | None) -> None:
        self._state, self._config, self._mesh_file = state, config, mesh_file
        self._key = TokenKey.load(StateDirectory(state))

    async def mesh(self) -> BundleMesh:
        try:
            text = read_text(self._mesh_file, MIB) if self._mesh_file else "{}"
        except MeshpassError as error:
            raise MeshpassError(error.cause, error.remedy or "Check --mesh-config.") from None
        roots = pem.read_certificates(self._state / PUBLISHED_ROOTS)
        mesh = BundleMesh.parse(text, str(self._mesh_file or "the default"), roots)
        # An agent refuses a certificate of another domain, so the file must be the one in use.
        in_use = mesh_status.of_state_directory(self._state).newest.trust_domains
        if in_use and in_use[0] != mesh.trust_domain:
            raise MeshpassError(
                f"istiod's trust domain is {in_use[0]}, and {mesh.origin} gives another",
                "Give --mesh-config the file that istiod runs with.",
            )
        return mesh

    async def group(self, namespace: str, name: str) -> Group:
        if not os.access(f"{self._config}/.", os.R_OK):
            raise MeshpassError(
                f"{self._config} is not a directory that can be read", "Check --config-dir."
            )
        files, key = FileRegistry(self._config), WORKLOAD_GROUP.key(namespace, name)
        files.load()  # it logs what is wrong with a file or a resource
        if (config := files.config.value) is None:
            raise MeshpassError(f"a file in {self._config} cannot be read", "Fix it first.")
        groups = {group.key: group for group in config.all(WorkloadGroup)}
        if key not in groups:
            known = ", ".join(f"{other.namespace}/{other.name}" for other in groups) or "none"
            raise MeshpassError(
                f"{self._config} has no valid {key} (its groups: {known})",
                "Add it, or check the name, --namespace and --config-dir.",
            )
        return groups[key]

    async def token(self, namespace: str, service_account: str, lifetime: float) -> Token:
        now = int(time.time())
        return Token(
            self._key.create(namespace, service_account, now, lifetime), now + math.ceil(lifetime)
        )

    async def join_token(self, request: join_tokens.JoinRequest) -> Token:
        text, record = join_tokens.create_in_state_directory(self._state, request)
        return Token(text, record.expiry)


class InCluster:
    """Reads the mesh and the group from a cluster, and asks its API server for the token."""

    how_to_name = "Set the chart's value machines.host to a name that VMs can reach."

    def __init__(self, context: Context, namespace: str, revision: str | None) -> None:
        self._api, self._namespace = Api(context), namespace
        self._settings = revised("istio", revision or DEFAULT_REVISION)

    async def close(self) -> None:
        await self._api.close()

    async def mesh(self) -> BundleMesh:
        data = await self._config_map(self._settings, "Check --istio-namespace and --revision.")
        roots_map = data.get("rootConfigMap", DEFAULT_ROOTS_MAP)
        published = await self._config_map(roots_map, "Wait for istiod to be ready.")
        roots = pem.parse_certificates(
            published.get(ROOTS_FILE, "").encode(), self._describe(roots_map)
        )
        origin = self._describe(self._settings)
        mesh = BundleMesh.parse(text_in_config_map(data, origin), origin, roots)
        if exposed := data.get("machinesAddress"):
            try:
                return mesh._replace(address=Address.parse_remote(exposed))
            except ValueError as error:
                raise MeshpassError(f"machinesAddress in {mesh.origin}: {error}") from None
        return mesh

    async def group(self, namespace: str, name: str) -> Group:
        for version in WORKLOAD_GROUP.api_versions:
            kind = kinds.Kind(version, "workloadgroups")
            permission = f"get workloadgroups in {namespace}"
            if item := await self._ask("GET", kind.path(namespace, name), permission):
                if not (parsed := parse_cluster_object(item)).resource:
                    raise MeshpassError(str(parsed.error), "Fix the group first.")
                return cast(Group, parsed.resource)
        raise MeshpassError(
            f"the cluster has no {WORKLOAD_GROUP.key(namespace, name)}",
            "Create it, or check the name and --namespace.",
        )

    async def token(self, namespace: str, service_account: str, lifetime: float) -> Token:
        if lifetime < _SHORTEST_CLUSTER_TOKEN:
            raise MeshpassError("a cluster's tokens last at least 10m", "Give a longer --ttl.")
        path = f"{kinds.SERVICE_ACCOUNTS.path(namespace, service_account)}/token"
        request = {"spec": {"audiences": [AUDIENCE], "expirationSeconds": math.ceil(lifetime)}}
        reply = await self._ask(
            "POST", path, f"create serviceaccounts/token in {namespace}", request
        )
        if not reply:
            raise MeshpassError(
                f"the cluster has no ServiceAccount {namespace}/{service_account}, "
                "which the group needs",
                f"Create it: kubectl create serviceaccount {service_account} -n {namespace}",
            )
        status = reply["status"]  # the server may have shortened its life
        return Token(
            status["token"], datetime.fromisoformat(status["expirationTimestamp"]).timestamp()
        )

    async def join_token(self, request: join_tokens.JoinRequest) -> Token:
        text, record = await join_tokens.create_in_cluster(self._api, self._namespace, request)
        return Token(text, record.expiry)

    async def _config_map(self, name: str, remedy: str) -> dict[str, str]:
        path = kinds.CONFIG_MAPS.path(self._namespace, name)
        if not (found := await self._ask("GET", path, f"get {self._describe(name)}")):
            raise MeshpassError(f"{self._describe(name)} does not exist", remedy)
        return dict(found.get("data", {}))

    def _describe(self, config_map: str) -> str:
        return f"the ConfigMap {self._namespace}/{config_map}"

    async def _ask(
        self, method: str, path: str, permission: str, body: Json | None = None
    ) -> Json | None:
        """Calls the API server, and returns None if there is no such object."""
        try:
            return await self._api.call(method, path, body)
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise MeshpassError(error.cause, f"Ask for permission to {permission}.") from None
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None
