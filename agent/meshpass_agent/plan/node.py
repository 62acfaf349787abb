"""How the proxy describes itself to discovery, in Istio's terms."""

import socket
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar import paths, traffic_records
from meshpass._internal.sidecar.annotations import EXCLUDED_INTERFACES
from meshpass._internal.sidecar.workload_labels import WorkloadLabels
from meshpass._internal.xds import open_connections
from meshpass_agent.net.interfaces import routable_addresses
from meshpass_agent.net.sockets import is_live
from meshpass_agent.settings import parsers
from meshpass_agent.settings.configuration import Configuration

# The release whose proxy this one stands in for. Istio's istiod picks features by it.
ISTIO_VERSION = "1.29.6"
_DEFAULT_CLUSTER = "istio-proxy"


class AgentNode(NamedTuple):
    """The id, cluster, locality and metadata in the proxy's xDS requests."""

    id: str
    cluster: str
    addresses: tuple[str, ...]
    locality: dict[str, str]
    metadata: dict[str, Any]

    @classmethod
    def of(cls, config: Configuration, *, external_sds: bool) -> Self:
        namespace = config.identity.namespace or ""
        name = config.proxy.pod_name or socket.gethostname().partition(".")[0]
        addresses = _addresses(config)
        metadata = _declared_metadata(config)
        labels = _labels(metadata.get("LABELS", {}), config.labels)
        computed = {
            "NAME": name,
            "NAMESPACE": namespace,
            "SERVICE_ACCOUNT": config.identity.service_account,
            "INSTANCE_IPS": ",".join(addresses),
            "LABELS": labels,
            "ANNOTATIONS": config.annotations,
            **_agent_metadata(config, external_sds=external_sds),
        }
        metadata |= {key: value for key, value in computed.items() if value}
        if _counts_traffic(config, metadata):
            metadata[traffic_records.METADATA] = traffic_records.VERSION
        return cls(
            id=f"{config.flags.type}~{addresses[0]}~{name}.{namespace}~{config.domain}",
            cluster=_cluster(config, metadata, labels),
            addresses=addresses,
            locality=_locality(labels),
            metadata=metadata,
        )

    @property
    def ipv6_only(self) -> bool:
        return all(":" in address for address in self.addresses)

    @property
    def loopback(self) -> str:
        return "::1" if self.ipv6_only else "127.0.0.1"

    @property
    def counts_traffic(self) -> bool:
        return traffic_records.METADATA in self.metadata

    @property
    def workload_labels(self) -> WorkloadLabels:
        return WorkloadLabels.of_node(self.metadata, self.metadata.get("LABELS", {}))

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("id", "cluster", "locality", "metadata")}


def _addresses(config: Configuration) -> tuple[str, ...]:
    excluded = config.annotations.get(EXCLUDED_INTERFACES, "").split(",")
    routable = map(str, routable_addresses([name.strip() for name in excluded]))
    listed = filter(None, [config.proxy.instance_ip, *routable])
    return tuple(dict.fromkeys(listed)) or ("127.0.0.1",)


def _declared_metadata(config: Configuration) -> dict[str, Any]:
    metadata: dict[str, Any] = {"ISTIO_VERSION": ISTIO_VERSION}
    variables = {**config.proxy_config.metadata, **config.environment}
    for name, value in variables.items():
        if name.startswith("ISTIO_META_") and value:
            metadata[name.removeprefix("ISTIO_META_")] = value
    for name, value in variables.items():
        if name.startswith("ISTIO_METAJSON_"):
            try:
                fields = parsers.json_object(value)
            except ValueError as error:
                raise MeshpassError(f"{name} is not a JSON object: {error}") from None
            metadata |= fields
            if name == "ISTIO_METAJSON_LABELS":
                metadata |= {"LABELS": fields, "STATIC_LABELS": fields}
    return metadata


def _labels(static: object, pod: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(static, dict) or not all(isinstance(item, str) for item in static.values()):
        raise MeshpassError("the labels in ISTIO_METAJSON_LABELS must map names to strings")
    return {name: value for name, value in {**static, **pod}.items() if name != "pod-template-hash"}


def _agent_metadata(config: Configuration, *, external_sds: bool) -> dict[str, Any]:
    proxy, proxy_config = config.proxy, config.proxy_config
    switches = {
        "EXIT_ON_ZERO_ACTIVE_CONNECTIONS": proxy.exit_on_zero_connections,
        "ENVOY_SKIP_DEPRECATED_LOGS": proxy.skip_deprecated_logs,
        "credential": is_live(paths.CREDENTIAL_SOCKET),
        "file-credential": external_sds,
        # Another bootstrap may leave out the counters, and Envoy would seem to have no callers.
        open_connections.METADATA: config.runs_generated_bootstrap and not proxy.bootstrap_override,
    }
    secured = proxy_config.auth_policy == "MUTUAL_TLS"
    return {
        **{name: "true" for name, is_on in switches.items() if is_on},
        "METADATA_DISCOVERY": "false",
        "ENVOY_STATUS_PORT": proxy.health_port,
        "ENVOY_PROMETHEUS_PORT": proxy.metrics_port,
        "WORKLOAD_IDENTITY_SOCKET_FILE": config.consumers.socket_name,
        "PILOT_SAN": [proxy_config.discovery_address.host] if secured else [],
        "PROXY_CONFIG": proxy_config.as_json(),
    }


def _counts_traffic(config: Configuration, metadata: Mapping[str, Any]) -> bool:
    """The agent needs an Envoy of its own to count for, and a port to serve the metrics on."""
    can_count = config.runs_generated_bootstrap and bool(config.proxy_config.status_port)
    return can_count and metadata.get("REQUEST_METRICS") != "false"


def _cluster(config: Configuration, metadata: Mapping[str, Any], labels: Mapping[str, str]) -> str:
    for named in (config.flags.serviceCluster, config.proxy_config.service_cluster):
        if named and named != _DEFAULT_CLUSTER:
            return str(named)
    name = labels.get("app") or metadata.get("WORKLOAD_NAME") or _DEFAULT_CLUSTER
    return f"{name}.{config.identity.namespace}" if config.identity.namespace else name


def _locality(labels: Mapping[str, str]) -> dict[str, str]:
    label = labels.get("topology.istio.io/locality") or labels.get("istio-locality", "")
    parts = label.split("/" if "/" in label else ".")
    return {
        name: part
        for name, part in zip(("region", "zone", "sub_zone"), parts, strict=False)
        if part
    }
