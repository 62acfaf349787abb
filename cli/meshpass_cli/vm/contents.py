"""What a bundle says, under the names that Istio's has."""

import json
from collections.abc import Callable
from typing import Any

from meshpass._internal import pem
from meshpass._internal.credential import ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar import variables
from meshpass._internal.sidecar.annotations import EXCLUDED_PORTS, PROXY_CONFIG
from meshpass._internal.sidecar.proxy_config import defaults_for_sidecar
from meshpass._internal.yaml_text import parse_mapping, to_yaml
from meshpass_agent.capture.options import SSH_PORT
from meshpass_agent.settings.configuration import VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_cli.vm import env_file
from meshpass_cli.vm.folder import HOSTS_FILE, MESH_FILE, VARIABLES_FILE
from meshpass_cli.vm.istiod_address import IstiodAddress
from meshpass_cli.vm.sources import BundleMesh, Group
from meshpass_istiod.config.common.workload_names import canonical_name, canonical_revision
from meshpass_istiod.inject import values

_HEADER = "# Meshpass machine bundle, version 1.\n"
_AGENTS_VARIABLES = {setting.name for group in VARIABLES for setting in group.declared()}
_AGENTS_PREFIXES = ("ISTIO_META_", "ISTIO_METAJSON_")


def service_account_of(group: Group) -> str:
    return group.spec.template.service_account or "default"


def public_files(
    mesh: BundleMesh, group: Group, istiod: IstiodAddress, warn: Callable[[str], None]
) -> dict[str, str]:
    """Returns the text of each file of the bundle, except the token."""
    # The agent's own parser, so that what the agent would refuse is refused here.
    config = ProxyConfig(*_proxy_config_layers(mesh, group))
    metadata = {
        variables.DNS_CAPTURE: "true",
        "CA_ADDR": str(istiod.address),
        **_for_the_agent(config.metadata, warn),
        **_identity(mesh, group),
    }
    fields = dict(config.given)
    if topology := fields.get("gatewayTopology"):
        # istiod takes a ProxyConfig's topology for a copy of the mesh's, if the two are equal.
        annotations = {PROXY_CONFIG: json.dumps({"gatewayTopology": topology}, default=str)}
        metadata["ISTIO_METAJSON_ANNOTATIONS"] = json.dumps({"ANNOTATIONS": annotations})
    fields |= {"discoveryAddress": str(istiod.address), "proxyMetadata": metadata}
    environment = metadata | _capture(group)
    return {
        VARIABLES_FILE: _HEADER + env_file.encode(environment),
        MESH_FILE: _HEADER + to_yaml({"defaultConfig": fields}),
        ROOTS_FILE: pem.encode(mesh.roots).decode(),
        HOSTS_FILE: istiod.hosts,
    }


def _proxy_config_layers(mesh: BundleMesh, group: Group) -> list[tuple[str, Any]]:
    annotation = f"the annotation {PROXY_CONFIG} of {group.key}"
    text = group.spec.metadata.annotations.get(PROXY_CONFIG, "")
    return [
        (f"{mesh.origin}: defaultConfig", defaults_for_sidecar(mesh.proxy_defaults)),
        (annotation, parse_mapping(text, annotation)),
        (f"the probe of {group.key}", {"readinessProbe": group.spec.probe or None}),
    ]


def _for_the_agent(metadata: dict[str, str], warn: Callable[[str], None]) -> dict[str, str]:
    """Root runs the capture with these, so a group's author must not set PATH or LD_PRELOAD."""
    kept = {}
    for name, value in metadata.items():
        if name in _AGENTS_VARIABLES or (
            name.startswith(_AGENTS_PREFIXES) and env_file.is_name(name)
        ):
            kept[name] = value
        else:
            warn(f"{name!r} in proxyMetadata is not a setting of the agent's, and is left out")
    return kept


def _identity(mesh: BundleMesh, group: Group) -> dict[str, str]:
    template, (namespace, name) = group.spec.template, group.key.namespaced_name
    labels = template.labels | group.spec.metadata.labels
    ports = [{"name": port, "containerPort": number} for port, number in template.ports.items()]
    return {
        variables.TRUST_DOMAIN: mesh.trust_domain,
        variables.POD_NAMESPACE: namespace,
        variables.SERVICE_ACCOUNT: service_account_of(group),
        "CANONICAL_SERVICE": canonical_name(labels, name),
        "CANONICAL_REVISION": canonical_revision(labels),
        "ISTIO_METAJSON_LABELS": json.dumps(labels, sort_keys=True),
        "ISTIO_META_AUTO_REGISTER_GROUP": name,
        variables.WORKLOAD_NAME: name,
        "ISTIO_META_NETWORK": template.network,
        variables.POD_PORTS: json.dumps(ports),
    }


def _capture(group: Group) -> dict[str, str]:
    """The sidecar's own ports are captured too, or any local user could serve on them."""
    text = group.spec.metadata.annotations.get(EXCLUDED_PORTS, "")
    try:
        excluded = dict.fromkeys([SSH_PORT, *filter(None, values.ports(text).split(","))])
    except ValueError as error:
        raise MeshpassError(
            f"the annotation {EXCLUDED_PORTS} of {group.key} is {text!r}: {error}"
        ) from None
    return {
        "ISTIO_INBOUND_PORTS": "*",
        "ISTIO_LOCAL_EXCLUDE_PORTS": ",".join(excluded),
        "ISTIO_SERVICE_CIDR": "*",
        "ISTIO_NAMESPACE": group.key.namespace,
        "ISTIO_SERVICE": f"{group.key.name}.{group.key.namespace}",
    }
