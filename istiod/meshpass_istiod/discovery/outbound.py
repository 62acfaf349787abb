"""Decides which services a proxy can reach, and on which of its ports."""

from collections.abc import Iterable
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.config.sidecar import Egress, Sidecar
from meshpass_istiod.discovery.destinations import Destination
from meshpass_istiod.discovery.generators.clusters import ClusterPlan, outbound_cluster
from meshpass_istiod.discovery.generators.endpoints import assignment
from meshpass_istiod.discovery.generators.outbound_listeners import OutboundPort, outbound_listener
from meshpass_istiod.discovery.generators.routes import outbound_routes

_EVERYTHING = Egress(hosts=("*/*",))
_FIRST_UNPRIVILEGED_PORT = 1024


class Outbound(NamedTuple):
    clusters: dict[str, Resource]
    assignments: dict[str, Resource]
    listeners: dict[str, Resource]
    routes: dict[str, Resource]
    warnings: list[str]


def outbound_resources(
    namespace: str,
    captured: bool,
    sidecar: Sidecar,
    destinations: Iterable[Destination],
    trust_domain: str,
) -> Outbound:
    outbound = Outbound({}, {}, {}, {}, [])
    # Where namespaces define one host, a proxy takes its own namespace's, and then the oldest.
    visible = sorted(
        (item for item in destinations if item.is_visible_from(namespace)),
        key=lambda item: item.namespace != namespace,
    )
    taken: set[int] = set()
    for egress in sorted(sidecar.egress or [_EVERYTHING], key=lambda item: item.port is None):
        for number, imported in _imports_by_port(egress, visible, namespace).items():
            if number in taken:
                continue
            taken.add(number)
            for destination in imported:
                _add_cluster(outbound, destination, trust_domain)
            if not egress.binds_its_port(captured):
                outbound.warnings.append("egress without captureMode: NONE gets no listener")
            elif egress.port or number >= _FIRST_UNPRIVILEGED_PORT:
                _add_listener(outbound, egress, number, imported)
    return outbound


def _imports_by_port(
    egress: Egress, visible: list[Destination], namespace: str
) -> dict[int, list[Destination]]:
    by_port: dict[int, dict[str, Destination]] = {egress.port.number: {}} if egress.port else {}
    for destination in visible:
        host, number, _ = destination.target
        on_port = egress.port is None or egress.port.number == number
        if on_port and egress.imports(destination.namespace, host, namespace):
            by_port.setdefault(number, {}).setdefault(host, destination)
    return {number: list(by_host.values()) for number, by_host in by_port.items()}


def _add_cluster(outbound: Outbound, destination: Destination, trust_domain: str) -> None:
    name = destination.target.cluster
    outbound.clusters[name] = outbound_cluster(ClusterPlan.of(destination, trust_domain))
    if destination.resolution == "STATIC":
        outbound.assignments[name] = assignment(name, destination.endpoints)


def _add_listener(
    outbound: Outbound, egress: Egress, number: int, imported: list[Destination]
) -> None:
    protocols = {destination.protocol for destination in imported}
    if egress.port and egress.port.protocol:
        protocol = protocol_named(egress.port.protocol)
    elif all(item.is_http for item in protocols):
        protocol = Protocol.HTTP
    else:
        protocol = protocols.pop() if len(protocols) == 1 else Protocol.SNIFFED
    targets = tuple(destination.target for destination in imported)
    if protocol.is_http or protocol is Protocol.SNIFFED:
        routes = outbound_routes(number, targets)
        outbound.routes[routes.name] = routes
    if protocol.is_http:
        targets = ()  # they are in the routes, so a change of services drains no connection
    elif protocol is Protocol.UDP or not targets:
        outbound.warnings.append(f"egress port {number} has no TCP service among its hosts")
        return
    elif protocol is not Protocol.TLS:
        opaque = [item.target for item in imported if not item.protocol.is_http] or targets
        targets = (opaque[0],)
        if len(opaque) > 1:
            outbound.warnings.append(f"TCP on egress port {number} goes to {opaque[0].host} alone")
    listener = outbound_listener(
        OutboundPort(Address(egress.bind or "127.0.0.1", number), protocol, targets)
    )
    outbound.listeners[listener.name] = listener
