"""Decides which ports a proxy serves for its application, and to whom."""

from collections.abc import Mapping
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.discovery.generators.clusters import application_cluster
from meshpass_istiod.discovery.generators.inbound_listeners import InboundPort, inbound_listener
from meshpass_istiod.discovery.security import Security


class Host(NamedTuple):
    """The workload that a proxy stands in front of."""

    namespace: str
    labels: Mapping[str, str]
    address: str
    captured: bool


class Inbound(NamedTuple):
    clusters: dict[str, Resource]
    listeners: dict[str, Resource]
    warnings: list[str]


def inbound_resources(
    host: Host, sidecar: Sidecar, security: Security, trust_domain: str
) -> Inbound:
    inbound = Inbound({}, {}, [])
    for ingress in sidecar.ingress:
        number, protocol = ingress.port.number, protocol_named(ingress.port.protocol)
        if protocol is Protocol.UDP or not ingress.binds_its_port(host.captured):
            inbound.warnings.append(f"ingress port {number} needs TCP and captureMode: NONE")
            continue
        application = ingress.application()
        if isinstance(application, Address) and application.host in ("0.0.0.0", "::"):
            application = Address(host.address, application.port)
        bind = Address(ingress.bind or host.address, number)
        if _leads_back(application, bind):
            inbound.warnings.append(f"ingress port {number} is its own defaultEndpoint")
            continue
        cluster = application_cluster(number, application, protocol)
        port = InboundPort(
            bind,
            protocol,
            cluster.name,
            security.mtls(host.namespace, host.labels, number),
            trust_domain,
            denied=security.denies(host.namespace, host.labels),
        )
        listener = inbound_listener(port)
        inbound.clusters[cluster.name] = cluster
        inbound.listeners[listener.name] = listener
    return inbound


def _leads_back(application: Address | str, bind: Address) -> bool:
    if isinstance(application, str) or application.port != bind.port:
        return False
    return bind.host in (application.host, "::" if ":" in application.host else "0.0.0.0")
