"""Finds the ports to which proxies will speak another protocol than Meshpass 0.1.0 did."""

from collections.abc import Iterator
from typing import Any

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.objects import value_at
from meshpass_istiod.check.rules.virtual_services import destinations_of
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.conversion import mappings_in
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import Destination, VirtualService
from meshpass_istiod.translate.sidecar_scope import ScopeKey


def protocol_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    yield from _grpc_web_ports(mesh)
    yield from _routes_to_sniffed_ports(mesh)


def _grpc_web_ports(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for item in (*mesh.inventory.of("Service"), *mesh.items.values()):
        if any(map(_is_grpc_web_port, mappings_in(value_at(item.content, "spec")))):
            yield item.problem(
                Code.UPGRADE_CHANGE,
                ("spec",),
                "gRPC-Web will be translated to gRPC on the port that declares it",
                "if the server takes only gRPC-Web, declare the port as http2",
            )


def _is_grpc_web_port(fields: dict[str, Any]) -> bool:
    if "number" in fields:
        return str(fields.get("protocol")).upper() == "GRPC-WEB"
    name = str(fields.get("appProtocol") or fields.get("name"))
    return isinstance(fields.get("port"), int) and name.upper().startswith("GRPC-WEB")


def _routes_to_sniffed_ports(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for resource in mesh.config.all(VirtualService):
        spec = resource.spec
        # A delegate has no hosts, and takes its gateways from the routes that name it.
        if spec.hosts and set(spec.gateways) <= {MESH}:
            continue
        for path, destination in destinations_of(spec):
            if path[1] == "http" and _kept_callers_version(mesh, resource.key, destination):
                yield mesh.items[resource.key].problem(
                    Code.UPGRADE_CHANGE,
                    path,
                    "its port declares no protocol, so a gateway will speak only HTTP/1.1 to it",
                    "if it serves gRPC or HTTP/2, set the port's appProtocol to grpc or http2",
                )


def _kept_callers_version(mesh: CheckedMesh, route: Key, destination: Destination) -> bool:
    client = ScopeKey(route.namespace, (), captured=False, ip_versions=())
    for service in mesh.hosts[mesh.hosts.target_of(mesh.names(route).host(destination.host))]:
        for port in service.ports:
            is_meant = not destination.port or destination.port.number == port.number
            if is_meant and port.protocol is Protocol.SNIFFED:
                pool = mesh.rules.destination_rules.policy_for(
                    client, service, port.number, destination.subset
                ).connection_pool
                if not pool or not (
                    pool.http.use_client_protocol or pool.http.h2_upgrade_policy == "UPGRADE"
                ):
                    return True
    return False
