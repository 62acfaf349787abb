"""Decides which ports a proxy serves for its application, and to whom."""

from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.discovery.generators.inbound_listeners import InboundPort, inbound_listener
from meshpass_istiod.discovery.generators.local_clusters import application_cluster
from meshpass_istiod.discovery.rules import Rules
from meshpass_istiod.model import services
from meshpass_istiod.model.services import Workload


class Host(NamedTuple):
    """The workload that a proxy stands in front of."""

    workload: Workload
    addresses: tuple[str, ...]
    captured: bool
    ports: tuple[services.InboundPort, ...]  # that services lead to


class Inbound(NamedTuple):
    clusters: list[Resource]
    listeners: list[Resource]
    warnings: list[str]


def inbound_resources(host: Host, sidecar: Sidecar, rules: Rules) -> Inbound:
    inbound = Inbound([], [], [])
    security, trust_domain = rules.security, rules.mesh.trust_domain
    namespace, labels = host.workload.namespace, dict(host.workload.labels)
    for ingress in sidecar.ingress:
        number, protocol = ingress.port.number, protocol_named(ingress.port.protocol)
        if protocol is Protocol.UDP or not ingress.binds_its_port(host.captured):
            inbound.warnings.append(f"ingress port {number} needs TCP and captureMode: NONE")
            continue
        application = ingress.application()
        if isinstance(application, Address) and application.host in ("0.0.0.0", "::"):
            application = Address(host.addresses[0], application.port)
        bind = Address(ingress.bind or host.addresses[0], number)
        if _leads_back(application, bind):
            inbound.warnings.append(f"ingress port {number} is its own defaultEndpoint")
            continue
        cluster = application_cluster(number, application, protocol)
        port = InboundPort(
            bind,
            protocol,
            cluster.name,
            security.mtls(namespace, labels, number),
            trust_domain,
            denied=security.denies(namespace, labels),
        )
        listener = inbound_listener(port)
        inbound.clusters.append(cluster)
        inbound.listeners.append(listener)
    return inbound


def _leads_back(application: Address | str, bind: Address) -> bool:
    if isinstance(application, str) or application.port != bind.port:
        return False
    return bind.host in (application.host, "::" if ":" in application.host else "0.0.0.0")
