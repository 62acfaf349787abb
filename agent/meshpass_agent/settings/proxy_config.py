"""Istio's ProxyConfig, from the mesh file, the environment and the pod's annotations."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass._internal.mesh_file import refuse_wrapper
from meshpass._internal.settings import (
    Layer,
    Setting,
    Settings,
    camel_case,
    duration,
    integer,
    layer_of,
    one_of,
    optional,
)
from meshpass_agent import paths
from meshpass_agent.settings import parsers
from meshpass_agent.settings.readiness_probe import readiness_probe

_CONFIG_ANNOTATION = "proxy.istio.io/config"
_FIELD_ANNOTATIONS = {
    "sidecar.istio.io/discoveryAddress": "discoveryAddress",
    "status.sidecar.istio.io/port": "statusPort",
}

Source = tuple[str, object]  # where some fields came from, and the fields


class ProxyConfig(Settings):
    discovery_address = Setting(
        "discoveryAddress",
        Address.parse_remote,
        "istiod.istio-system.svc:15012",
        "Discovery, and the CA unless CA_ADDR names one.",
    )
    auth_policy = Setting(
        "controlPlaneAuthPolicy",
        one_of("MUTUAL_TLS", "NONE"),
        "MUTUAL_TLS",
        "NONE reaches discovery in plain text.",
    )
    config_path = Setting(
        "configPath",
        Path,
        "./etc/istio/proxy",
        "Holds the bootstrap, the xDS socket and the store.",
    )
    binary_path = Setting("binaryPath", str, "/usr/local/bin/envoy", "Envoy.")
    custom_config_file = Setting(
        "customConfigFile", optional(Path), "", "A bootstrap to use in place of the agent's."
    )
    service_cluster = Setting("serviceCluster", str, "istio-proxy", "The node's cluster name.")
    admin_port = Setting(
        "proxyAdminPort", parsers.port, "15000", "Envoy's admin port, on loopback."
    )
    status_port = Setting(
        "statusPort", parsers.port_or_off, "15020", "The agent's port. 0 is none."
    )
    concurrency = Setting(
        "concurrency",
        optional(integer(0, 4096)),
        "",
        "Envoy's worker count. 0 is one for each core.",
    )
    drain = Setting("drainDuration", duration(), "45s", "How long a replaced listener drains.")
    termination_drain = Setting(
        "terminationDrainDuration", duration(), "5s", "The longest drain at shutdown."
    )
    stats_matcher = Setting(
        "proxyStatsMatcher",
        parsers.stats_matcher,
        "",
        "More Envoy statistics: inclusionPrefixes, inclusionSuffixes and inclusionRegexps.",
    )
    readiness_probe = Setting(
        "readinessProbe",
        readiness_probe,
        "",
        "A VM's health check, reported to discovery.",
        private=True,
    )
    runtime_values = Setting("runtimeValues", parsers.json_object, "", "Envoy's runtime flags.")

    def __init__(self, *sources: Source) -> None:
        """Later sources win. `proxyMetadata` merges by key."""
        super().__init__(*(layer_of(origin, fields) for origin, fields in sources))
        self._given: dict[str, Any] = {}
        self.metadata: dict[str, str] = {}
        self.metadata_origins: dict[str, str] = {}
        for origin, fields in sources:
            named = {camel_case(name): value for name, value in _items(fields)}
            self._given |= named
            self.origins |= {name: origin for name in named if name not in self.values}
            metadata = _metadata_of(origin, named.get("proxyMetadata"))
            self.metadata |= metadata
            self.metadata_origins |= dict.fromkeys(metadata, origin)

    def as_json(self) -> dict[str, Any]:
        """Every field, ours or not, as discovery wants to be told."""
        effective = {
            "discoveryAddress": str(self.discovery_address),
            "controlPlaneAuthPolicy": self.auth_policy,
            "configPath": str(self.config_path),
            "binaryPath": self.binary_path,
            "proxyAdminPort": self.admin_port,
            "statusPort": self.status_port,
            "drainDuration": f"{self.drain:.3f}s",
            "terminationDrainDuration": f"{self.termination_drain:.3f}s",
            "proxyMetadata": self.metadata,
        }
        given: dict[str, Any] = json.loads(json.dumps(self._given, default=str, skipkeys=True))
        return given | effective

    @classmethod
    def load(
        cls,
        mesh_file: Path | None,
        environment: Layer,
        annotations: Mapping[str, str],
        *,
        is_gateway: bool = False,
    ) -> Self:
        sources: list[Source] = []
        if mesh_file := _mesh_file(mesh_file):
            if not (text := read_text(mesh_file, MIB)):
                raise MeshpassError(f"{mesh_file} is empty", "Finish saving it, or delete it.")
            refuse_wrapper(mesh := _parse(text, mesh_file), mesh_file)
            defaults = mesh.get("defaultConfig", mesh.get("default_config"))
            defaults = defaults if is_gateway else defaults_for_sidecar(defaults)
            sources.append((f"{mesh_file}: defaultConfig", defaults))
        for origin, text in (
            ("PROXY_CONFIG", environment.values.get("PROXY_CONFIG", "")),
            (f"the annotation {_CONFIG_ANNOTATION}", annotations.get(_CONFIG_ANNOTATION, "")),
        ):
            sources.append((origin, _parse(text, origin)))
        for annotation, field in _FIELD_ANNOTATIONS.items():
            sources.append((f"the annotation {annotation}", {field: annotations.get(annotation)}))
        return cls(*sources)


def defaults_for_sidecar(defaults: object) -> object:
    """With the gateways' topology, a sidecar would believe any caller's X-Forwarded-For."""
    if not isinstance(defaults, dict):
        return defaults
    return {
        key: item for key, item in defaults.items() if camel_case(str(key)) != "gatewayTopology"
    }


def _mesh_file(named: Path | None) -> Path | None:
    """The default file may be absent. One that was asked for may not."""
    if named in (None, paths.MESH_CONFIG, Path("/") / paths.MESH_CONFIG):
        named = named or paths.MESH_CONFIG
        return None if is_absent(named) else named
    return named


def _parse(text: str, source: object) -> dict[str, Any]:
    with suppress(ValueError):
        return parsers.json_object(text.strip())  # as Istio's injector writes it
    from meshpass._internal.yaml_text import parse_mapping  # 25 ms, so only when there is YAML

    return parse_mapping(text, source)


def _items(fields: Any) -> list[tuple[str, Any]]:
    return [(str(name), value) for name, value in (fields or {}).items() if value is not None]


def _metadata_of(origin: str, fields: object) -> dict[str, str]:
    if not isinstance(fields, dict | None):
        raise MeshpassError(f"proxyMetadata in {origin} must map names to values")
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in _items(fields)
    }
