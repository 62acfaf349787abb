"""Decides on which of its ports a proxy takes its application's calls."""

from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.discovery.generators.outbound_listeners import (
    OutboundPort,
    Target,
    outbound_listener,
)
from meshpass_istiod.discovery.routing import http_routes
from meshpass_istiod.discovery.scope import Imports, Scope
from meshpass_istiod.model.services import Port, Service

_FIRST_UNPRIVILEGED_PORT = 1024


class Outbound(NamedTuple):
    listeners: list[Resource]
    routes: list[Resource]
    clusters: list[Resource]  # those that are no service's
    warnings: list[str]


def outbound_listeners(scope: Scope) -> Outbound:
    outbound = Outbound([], [], [], [])
    taken: set[int] = set()
    for imports in scope.imports:
        egress = imports.egress
        by_port: dict[int, list[tuple[Service, Port]]] = (
            {egress.port.number: []} if egress.port else {}
        )
        for service in imports.services.values():
            for port in service.ports:
                by_port.setdefault(port.number, []).append((service, port))
        for number in by_port.keys() - taken:
            taken.add(number)
            if not egress.binds_its_port(scope.viewpoint.captured):
                outbound.warnings.append("egress without captureMode: NONE gets no listener")
            elif egress.port or number >= _FIRST_UNPRIVILEGED_PORT:
                _add_listener(outbound, scope, imports, number, by_port[number])
    return outbound


def _add_listener(
    outbound: Outbound,
    scope: Scope,
    imports: Imports,
    number: int,
    imported: list[tuple[Service, Port]],
) -> None:
    egress, protocols = imports.egress, {port.protocol for _, port in imported}
    if egress.port and egress.port.protocol:
        protocol = protocol_named(egress.port.protocol)
    elif all(item.is_http for item in protocols):
        protocol = Protocol.HTTP
    else:
        protocol = protocols.pop() if len(protocols) == 1 else Protocol.SNIFFED
    targets = tuple(Target(service.host, number, service.addresses) for service, _ in imported)
    if protocol.is_http or protocol is Protocol.SNIFFED:
        outbound.routes.append(
            http_routes(scope, imports, str(number), number, [service for service, _ in imported])
        )
    if protocol.is_http:
        targets = ()  # they are in the routes, so a change of services drains no connection
    elif protocol is Protocol.UDP or not targets:
        outbound.warnings.append(f"egress port {number} has no TCP service among its hosts")
        return
    elif protocol is not Protocol.TLS:
        opaque = [
            target
            for target, (_, port) in zip(targets, imported, strict=True)
            if not port.protocol.is_http
        ] or targets
        targets = (opaque[0],)
        if len(opaque) > 1:
            outbound.warnings.append(f"TCP on egress port {number} goes to {opaque[0].host} alone")
    outbound.listeners.append(
        outbound_listener(
            OutboundPort(Address(egress.bind or "127.0.0.1", number), protocol, targets)
        )
    )
