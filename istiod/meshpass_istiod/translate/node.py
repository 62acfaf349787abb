"""Reads the node that a proxy sends in its first request. Only its identity is proven."""

from sys import intern
from typing import Any, NamedTuple, Self

import grpc
import msgspec
from google.protobuf.json_format import MessageToDict

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar import traffic_records
from meshpass._internal.sidecar.workload_labels import WorkloadLabels
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import open_connections, scope_copy
from meshpass._internal.xds.on_demand import names as on_demand_names
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.config.conversion import InvalidError, convert, without_nulls
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.config.mesh.proxy_headers import ProxyHeaders
from meshpass_istiod.config.mesh.proxy_metadata import ListenerMetadata
from meshpass_istiod.config.names import node_warnings
from meshpass_istiod.config.telemetry.spec import TracingDefaults
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.model.claims import NodeClaims
from meshpass_istiod.model.services import Pairs, pairs_of
from meshpass_istiod.translate.inbound.trusted_proxies import TrustedProxies
from meshpass_istiod.translate.ownership.control_ports import USUAL_CONTROL_PORTS, control_ports_in
from meshpass_istiod.xds.generators.telemetry.request_metrics import has_logger

_ID_FORM = "<sidecar or router>~<ip>~<name>.<namespace>~<domain>"
_FIRST_TO_ROUTE_AFTER_HANDSHAKE = (1, 39)
_LONGEST_SOCKET_PATH = 107
_LONGEST_MATCHED_TEXT = 1024


class NodeError(MeshpassError):
    """The node is malformed or contradicts the caller's identity, so its stream is refused."""

    def __init__(
        self, cause: str, code: grpc.StatusCode = grpc.StatusCode.INVALID_ARGUMENT
    ) -> None:
        super().__init__(cause)
        self.code = code


class ProxyNode(NamedTuple):
    """A proxy's type, addresses, labels and settings, as parsed from its xDS node.

    The namespace and service account are checked against the authenticated caller. All else is the
    proxy's own claim.
    """

    claims: NodeClaims
    captured: bool
    is_proxyless: bool = False
    locality: str = ""
    network: str = ""
    register_in_group: str = ""  # the name of a WorkloadGroup
    checks_health: bool = False
    version: str = ""  # of Istio, that it stands in for
    answers_for_consumers: bool = False
    cluster: str = ""
    is_proven: bool = False  # its identity, which on the plain-text port is only a claim
    is_gateway: bool = False
    topology: Topology | None = None  # unless it leaves that to the mesh
    is_unprivileged: bool = False
    counts_requests: bool = False  # in Envoy itself, which only a sidecar's is told to do
    tracing: TracingDefaults | Diagnostic | None = None  # its own, or why they are unusable
    envoy_version: tuple[int, int] = (0, 0)
    proxy_headers: ProxyHeaders | Diagnostic = ProxyHeaders()  # or why they cannot be used
    trusted_proxies: TrustedProxies = TrustedProxies()  # of a sidecar
    reports_connections: bool = False
    control_ports: tuple[int, ...] = USUAL_CONTROL_PORTS
    listener_metadata: ListenerMetadata = ListenerMetadata()
    warnings: tuple[Diagnostic, ...] = ()  # about its metadata
    captures_dns: bool = False
    node_name: str = ""  # of the Kubernetes Node that it runs on
    is_grpc_js: bool = False
    resume_socket: str = ""  # its agent offers discovery on demand by naming one
    is_on_demand: bool = False  # as its stream has decided
    held_shards: str | None = None  # of its scope's copy, if its agent keeps one
    idle_seconds: float = on_demand_names.IDLE_SECONDS  # until its agent drops what is unused
    agent_counts_traffic: bool = False
    own_labels: WorkloadLabels = WorkloadLabels()  # in its metrics
    metadata: Pairs = ()  # the entries that are text, for EnvoyFilters to match

    @classmethod
    def of(cls, message: Any, caller: Caller | None, trust_domain: str) -> Self:
        parts = message.id.split("~")
        if len(parts) != 4 or parts[0] not in ("sidecar", "router"):
            raise NodeError(f"the first request needs a node id of the form {_ID_FORM}")
        _, address, qualified_name, domain = parts
        is_gateway = parts[0] == "router"
        metadata = _metadata_of(message)
        name, dot, namespace = qualified_name.rpartition(".")
        namespaces = [metadata.get("NAMESPACE") or domain.partition(".")[0], dot and namespace]
        service_account = metadata.get("SERVICE_ACCOUNT", "")
        identity = (
            caller.identity if caller else _claimed(trust_domain, namespaces[0], service_account)
        )
        _verify_claims(identity, namespaces, service_account)
        listed = [*str(metadata.get("INSTANCE_IPS", "")).split(","), address]
        addresses = tuple(dict.fromkeys(filter(is_ip, listed)))
        if not addresses:
            raise NodeError("the node has no IP address, in its id or in INSTANCE_IPS")
        labels, static_labels = (_labels_in(metadata, name) for name in ("LABELS", "STATIC_LABELS"))
        pod = caller.pod if caller else ""
        own_name = str(metadata.get("WORKLOAD_ENTRY") or name or qualified_name)
        proxy_config, where = metadata.get("PROXY_CONFIG"), message.locality
        build = message.user_agent_build_version.version
        envoy_version = (build.major_number, build.minor_number)
        can_count = has_logger(envoy_version, message.extensions)
        wants_metrics = metadata.get("REQUEST_METRICS") != "false"
        agent_counts = metadata.get(traffic_records.METADATA) == traffic_records.VERSION
        return cls(
            NodeClaims(identity, pod or own_name, bool(pod), addresses, labels, static_labels),
            captured=not is_gateway and metadata.get("INTERCEPTION_MODE") != "NONE",
            is_proxyless=metadata.get("GENERATOR") == "grpc",
            is_grpc_js=message.user_agent_name == "gRPC Node Pure JS",
            locality=f"{where.region}/{where.zone}/{where.sub_zone}".rstrip("/"),
            network=str(metadata.get("NETWORK", "")),
            register_in_group=str(metadata.get("AUTO_REGISTER_GROUP", "")),
            checks_health=isinstance(proxy_config, dict) and "readinessProbe" in proxy_config,
            answers_for_consumers=bool(metadata.get(rpc.ANSWERS_FOR_CONSUMERS)),
            version=str(metadata.get("ISTIO_VERSION", "")),
            cluster=str(metadata.get("CLUSTER_ID", "")),
            is_proven=caller is not None,
            is_gateway=is_gateway,
            topology=_topology_in(proxy_config) if is_gateway else None,
            is_unprivileged=metadata.get("UNPRIVILEGED_POD") == "true",
            counts_requests=wants_metrics and can_count and not agent_counts,
            agent_counts_traffic=wants_metrics and agent_counts,
            own_labels=WorkloadLabels.of_node(metadata, dict(labels)),
            tracing=_tracing_in(proxy_config),
            envoy_version=envoy_version,
            proxy_headers=_proxy_headers_in(proxy_config),
            trusted_proxies=TrustedProxies.of_node(metadata),
            reports_connections=can_count and bool(metadata.get(open_connections.METADATA)),
            control_ports=control_ports_in(proxy_config),
            listener_metadata=ListenerMetadata.of(metadata),
            warnings=tuple(node_warnings(metadata)),
            captures_dns=str(metadata.get("DNS_CAPTURE")).lower() in ("true", "t", "1"),
            node_name=str(metadata.get("NODE_NAME", "")),
            resume_socket=_resume_socket_in(metadata),
            held_shards=None if is_gateway else scope_copy.listed_in(metadata),
            idle_seconds=_idle_seconds_in(metadata),
            metadata=_texts_in(metadata),
        )

    @property
    def ip_versions(self) -> tuple[int, ...]:
        return tuple(sorted({6 if ":" in address else 4 for address in self.claims.addresses}))

    @property
    def capabilities(self) -> ProxyCapabilities:
        authorizes_handshakes = self.envoy_version >= _FIRST_TO_ROUTE_AFTER_HANDSHAKE
        # A report needs Envoy's stats logger, which is not hardened against a gateway's callers.
        reports = self.reports_connections and not self.is_gateway
        return ProxyCapabilities(reports, authorizes_handshakes)

    def __str__(self) -> str:
        return f"{self.claims.name}.{self.claims.identity.namespace}"


def _metadata_of(message: Any) -> dict[str, Any]:
    try:
        return MessageToDict(message.metadata)
    except ValueError as error:
        raise NodeError(f"the node's metadata cannot be read: {error}") from None


def _texts_in(metadata: dict[str, Any]) -> Pairs:
    """Proxies share most of these, so each is kept once."""
    texts = ((name, value) for name, value in metadata.items() if isinstance(value, str))
    return tuple((intern(name), intern(x)) for name, x in texts if len(x) <= _LONGEST_MATCHED_TEXT)


def _resume_socket_in(metadata: dict[str, Any]) -> str:
    path = metadata.get(on_demand_names.METADATA, "")
    if not isinstance(path, str) or len(path.encode()) > _LONGEST_SOCKET_PATH or "\0" in path:
        raise NodeError(f"the node's {on_demand_names.METADATA} must be the path of a Unix socket")
    return path


def _idle_seconds_in(metadata: dict[str, Any]) -> float:
    seconds = metadata.get("MESHPASS_ON_DEMAND_IDLE")
    return seconds if isinstance(seconds, float) and seconds > 0 else on_demand_names.IDLE_SECONDS


def _topology_in(proxy_config: object) -> Topology | None:
    given = proxy_config.get("gatewayTopology") if isinstance(proxy_config, dict) else None
    try:
        # Not strict, as a node's metadata has every number as a float.
        return msgspec.convert(given, Topology | None, strict=False)
    except msgspec.ValidationError as error:
        raise NodeError(f"the proxy's gatewayTopology: {error}") from None


def _proxy_headers_in(proxy_config: object) -> ProxyHeaders | Diagnostic:
    given = proxy_config.get("proxyHeaders") if isinstance(proxy_config, dict) else None
    try:
        return convert(without_nulls(given or {}), ProxyHeaders, "proxyHeaders")
    except InvalidError as error:
        return Code.INVALID_PROXY_SETTING.at(
            None,
            (),
            f"the proxy's own {error.finding}",
            effect="X-Forwarded-Client-Cert is removed",
        )


def _tracing_in(proxy_config: object) -> TracingDefaults | Diagnostic | None:
    given = proxy_config.get("tracing") if isinstance(proxy_config, dict) else None
    try:
        return msgspec.convert(given, TracingDefaults, strict=False) if given else None
    except msgspec.ValidationError as error:
        return Code.INVALID_PROXY_SETTING.at(
            None, (), f"the proxy's own tracing has no effect: {error}"
        )


def _labels_in(metadata: dict[str, Any], field: str) -> Pairs:
    labels = metadata.get(field, {})
    if not isinstance(labels, dict) or not all(isinstance(v, str) for v in labels.values()):
        raise NodeError(f"the node's {field} must map names to strings")
    return pairs_of(labels)


def _claimed(trust_domain: str, namespace: object, service_account: object) -> SpiffeId:
    try:
        return SpiffeId.of(
            trust_domain, str(namespace or "default"), str(service_account or "default")
        )
    except ValueError as error:
        raise NodeError(f"the node's namespace or service account: {error}") from None


def _verify_claims(identity: SpiffeId, namespaces: list[object], service_account: object) -> None:
    for namespace in filter(None, namespaces):
        if namespace != identity.namespace:
            raise NodeError(
                f"the caller is {identity}, but its node is in {namespace!r}",
                grpc.StatusCode.PERMISSION_DENIED,
            )
    if service_account and service_account != identity.service_account:
        raise NodeError(
            f"the caller is {identity}, but its node has the service account {service_account!r}",
            grpc.StatusCode.PERMISSION_DENIED,
        )
