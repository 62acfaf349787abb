"""Reads Kubernetes' Services, EndpointSlices and Nodes."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, Self

from meshpass._internal.compatibility import names
from meshpass_istiod.config.common.protocols import PROTOCOLS, Protocol
from meshpass_istiod.config.diagnostics import NO_EFFECT, Code, Diagnostic
from meshpass_istiod.config.names import metadata_warnings
from meshpass_istiod.config.resources import TRAFFIC_DISTRIBUTION, Key
from meshpass_istiod.kube.api import Json
from meshpass_istiod.model.definitions import Definition, ServiceTarget
from meshpass_istiod.model.instances import POD
from meshpass_istiod.model.kube_addresses import (
    cluster_addresses,
    faults_of_slice,
    is_port,
    usable_address,
)
from meshpass_istiod.model.services import Port, Service, pairs_of, preference_in

_EXPORT_TO = "networking.istio.io/exportTo"
_STANDARD_PROTOCOLS = {
    "KUBERNETES.IO/H2C": Protocol.HTTP2,
    "KUBERNETES.IO/WS": Protocol.HTTP,
    "KUBERNETES.IO/WSS": Protocol.TLS,
}
_SERVER_SPEAKS_FIRST = (25, 53, 3306, 27017)  # or at least, sniffing is known to break them
_TOPOLOGY = (
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"),
    ("topology.istio.io/subzone",),
)


def warnings_about_service(item: Json) -> Iterator[Diagnostic]:
    key = Key("Service", item["metadata"]["namespace"], item["metadata"]["name"])
    for field, entry in names("kubernetes", "Service").items():
        if entry.is_unmet_by(item["spec"].get(field)):
            yield Code.UNSUPPORTED_FIELD.at(key, ("spec", field), entry.explained(NO_EFFECT))
    yield from (x._replace(resource=key) for x in metadata_warnings("Service", item["metadata"]))


def definition_of_service(item: Json, domain: str) -> Definition:
    metadata, spec = item["metadata"], item["spec"]
    namespace, name = metadata["namespace"], metadata["name"]
    ports = [
        (port, protocol)
        for port in spec.get("ports", ())
        if (protocol := _protocol_of(port)) is not Protocol.UDP
    ]
    is_alias = spec.get("type") == "ExternalName"
    key = Key("Service", namespace, name)
    addresses, faults = cluster_addresses(key, spec.get("clusterIPs", ()))
    annotations = metadata.get("annotations", {})
    exported_to = annotations.get(_EXPORT_TO, "").split(",")
    service = Service(
        namespace,
        f"{name}.{namespace}.svc.{domain}",
        tuple(Port(port.get("name", ""), port["port"], protocol) for port, protocol in ports),
        addresses,
        "STATIC" if addresses else "NONE",
        in_mesh=not is_alias,
        exported_to=tuple(filter(None, map(str.strip, exported_to))),
        short_name=name,
        alias_for=spec["externalName"].removesuffix(".") if is_alias else "",
        created=datetime.fromisoformat(metadata["creationTimestamp"]).timestamp(),
        is_node_local=spec.get("internalTrafficPolicy") == "Local",
        prefers=preference_in(
            spec.get("trafficDistribution", ""), annotations.get(TRAFFIC_DISTRIBUTION, "")
        ),
    )
    return Definition(
        key,
        service.created,
        (service,),
        () if is_alias else tuple(_target_of(*pair) for pair in ports),
        () if is_alias else pairs_of(spec.get("selector", {})),
        publishes_unready=spec.get("publishNotReadyAddresses", False),
        prefers_ipv6=spec.get("ipFamilies", ())[:1] == ["IPv6"],
        faults=faults,
    )


def _protocol_of(port: Json) -> Protocol:
    if port.get("protocol", "TCP") != "TCP":
        return Protocol.UDP
    name = (port.get("appProtocol") or port.get("name", "")).upper()
    prefix = "GRPC-WEB" if name.startswith("GRPC-WEB") else name.partition("-")[0]
    protocol = _STANDARD_PROTOCOLS.get(name) or PROTOCOLS.get(prefix, Protocol.SNIFFED)
    if protocol is Protocol.SNIFFED and port["port"] in _SERVER_SPEAKS_FIRST:
        return Protocol.TCP
    return protocol


def _target_of(port: Json, protocol: Protocol) -> ServiceTarget:
    target = port.get("targetPort") or port["port"]
    if isinstance(target, str):
        return ServiceTarget(port["port"], protocol, target, 0)
    return ServiceTarget(port["port"], protocol, port.get("name", ""), target)


class SliceEndpoint(NamedTuple):
    address: str
    pod: Key | None
    pod_uid: str
    hostname: str
    is_ready: bool
    is_terminating: bool
    node: str = ""

    @classmethod
    def of(cls, entry: Json, namespace: str) -> Self:
        target, conditions = entry.get("targetRef", {}), entry.get("conditions", {})
        pod = Key(POD, target.get("namespace", namespace), target.get("name", ""))
        return cls(
            usable_address(entry["addresses"][0]),  # Kubernetes gives no meaning to any others
            pod if target.get("kind") == POD else None,
            target.get("uid", ""),
            entry.get("hostname", ""),
            conditions.get("ready") is not False,
            bool(conditions.get("terminating")),
            entry.get("nodeName", ""),
        )


class Slice(NamedTuple):
    service: Key
    ports: dict[str, int]  # by the name of the service's port
    endpoints: tuple[SliceEndpoint, ...]
    faults: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, item: Json) -> Self | None:
        """Returns None for a slice that is no Service's, or has names in place of addresses."""
        namespace, labels = item["metadata"]["namespace"], item["metadata"].get("labels", {})
        if not (name := labels.get("kubernetes.io/service-name")) or item["addressType"] == "FQDN":
            return None
        entries = (SliceEndpoint.of(entry, namespace) for entry in item.get("endpoints") or ())
        return cls(
            Key("Service", namespace, name),
            {
                port.get("name", ""): port["port"]
                for port in item.get("ports") or ()
                if is_port(port.get("port"))
            },
            tuple(entry for entry in entries if entry.address),
            tuple(faults_of_slice(item)),
        )


def locality_of_node(item: Json) -> str:
    labels = item["metadata"].get("labels", {})
    levels = (next(filter(None, map(labels.get, names)), "") for names in _TOPOLOGY)
    return "/".join(levels).rstrip("/")
