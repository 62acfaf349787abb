"""Finds the services whose callers will reach other endpoints than under Meshpass 0.1.0."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.model.services import Service


def endpoint_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    items = mesh.items | {item.key: item for item in mesh.inventory.of("Service")}
    services = mesh.catalog.services.values()
    for key, text in dict.fromkeys((x.source, text) for x in services for text in _changes_in(x)):
        if item := items.get(key):
            yield item.problem(Code.UPGRADE_CHANGE, ("spec",), text, "remove it if it is unwanted")


def _changes_in(service: Service) -> Iterator[str]:
    if service.is_node_local:
        yield "internalTrafficPolicy: Local will fail the calls from a Node with no endpoint"
    if service.prefers:
        yield "its traffic distribution will keep calls on the nearest endpoints"
    if service.target_ports:
        yield "its targetPort will be dialled, in place of the port that the caller chose"
