"""Istio's ProxyConfig, from the mesh file, the environment and the pod's annotations."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass._internal.json_text import leading_objects
from meshpass._internal.mesh_file import refuse_wrapper
from meshpass._internal.settings import (
    Layer,
    Setting,
    Settings,
    duration,
    integer,
    layer_of,
    one_of,
    optional,
)
from meshpass._internal.sidecar import paths, ports, variables
from meshpass._internal.sidecar.annotations import FIELD_OVERRIDES, PROXY_CONFIG
from meshpass._internal.sidecar.proxy_config import Source, defaults_for_sidecar, merge
from meshpass_agent.settings import parsers
from meshpass_agent.settings.readiness_probe import readiness_probe


class ProxyConfig(Settings):
    """The fields that the agent acts on, parsed. `given` has every field, for discovery."""

    discovery_address = Setting(
        "discoveryAddress",
        Address.parse_remote,
        "istiod.istio-system.svc:15012",
        "The address of istiod, for xDS and, unless CA_ADDR is set, for CSRs.",
    )
    auth_policy = Setting(
        "controlPlaneAuthPolicy",
        one_of("MUTUAL_TLS", "NONE"),
        "MUTUAL_TLS",
        "How the agent connects to the xDS server. NONE connects in plaintext.",
    )
    config_path = Setting(
        "configPath",
        Path,
        f"./{paths.CONFIG_FOLDER}",
        "The directory for Envoy's bootstrap, the xDS socket and the agent's store.",
    )
    binary_path = Setting(
        "binaryPath", str, "/usr/local/bin/envoy", "The path of the Envoy executable."
    )
    custom_config_file = Setting(
        "customConfigFile",
        optional(Path),
        "",
        "An Envoy bootstrap file to use instead of the one that the agent generates.",
    )
    service_cluster = Setting(
        "serviceCluster", str, "istio-proxy", "The cluster name in Envoy's node identity."
    )
    admin_port = Setting(
        "proxyAdminPort",
        parsers.port,
        str(ports.ENVOY_ADMIN),
        "The loopback port of Envoy's admin interface.",
    )
    status_port = Setting(
        "statusPort",
        parsers.port_or_off,
        str(ports.STATUS),
        "The port on which the agent serves readiness, probes and metrics. 0 disables it.",
    )
    concurrency = Setting(
        "concurrency",
        optional(integer(0, 4096)),
        "",
        "The number of Envoy worker threads. 0 means one for each core.",
    )
    drain = Setting(
        "drainDuration",
        duration(),
        "45s",
        "How long Envoy drains a listener that has been replaced.",
    )
    termination_drain = Setting(
        "terminationDrainDuration",
        duration(),
        "5s",
        "How long Envoy drains during a graceful shutdown.",
    )
    stats_matcher = Setting(
        "proxyStatsMatcher",
        parsers.stats_matcher,
        "",
        "More Envoy statistics to keep, chosen by inclusionPrefixes, inclusionSuffixes and "
        "inclusionRegexps.",
    )
    readiness_probe = Setting(
        "readinessProbe",
        readiness_probe,
        "",
        "A health check for a VM's application, whose result the agent reports to istiod.",
        private=True,
    )
    runtime_values = Setting(
        "runtimeValues", parsers.json_object, "", "Runtime flags to set in Envoy's bootstrap."
    )

    def __init__(self, *sources: Source) -> None:
        """Later sources win. `proxyMetadata` merges by key."""
        super().__init__(*(layer_of(origin, fields) for origin, fields in sources))
        self.given, origins, self.metadata, self.metadata_origins = merge(*sources)
        self.origins |= {
            name: origin for name, origin in origins.items() if name not in self.values
        }

    def as_json(self) -> dict[str, Any]:
        """Returns every field, ours or not, as discovery wants to be told."""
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
        given: dict[str, Any] = json.loads(json.dumps(self.given, default=str, skipkeys=True))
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
            (variables.PROXY_CONFIG, environment.values.get(variables.PROXY_CONFIG, "")),
            (f"the annotation {PROXY_CONFIG}", annotations.get(PROXY_CONFIG, "")),
        ):
            sources.append((origin, _parse(text, origin)))
        for annotation, field in FIELD_OVERRIDES.items():
            sources.append((f"the annotation {annotation}", {field: annotations.get(annotation)}))
        return cls(*sources)


def _mesh_file(named: Path | None) -> Path | None:
    """The default file may be absent. One that was asked for may not."""
    if named in (None, paths.MESH_CONFIG, Path("/") / paths.MESH_CONFIG):
        named = named or paths.MESH_CONFIG
        return None if is_absent(named) else named
    return named


def _parse(text: str, source: object) -> dict[str, Any]:
    documents, _, error = leading_objects(text, source)  # as Istio's injector writes it
    if not error and len(documents) <= 1:
        return dict(documents[0].content) if documents else {}
    from meshpass._internal.yaml_text import parse_mapping  # 25 ms, so only when there is YAML

    return parse_mapping(text, source)
