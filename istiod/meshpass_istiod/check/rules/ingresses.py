"""What the Ingresses that Meshpass serves depend on: their gateway, Services and Secrets."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import WORKLOADS, CheckedMesh
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Severity
from meshpass_istiod.config.ingress_classes import ServedIngress
from meshpass_istiod.translate.ingress.servers import gateway_labels, gateway_namespace


def ingress_problems(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    labels, home = gateway_labels(mesh.rules.mesh), gateway_namespace(mesh.rules.mesh)
    places = {item.namespace for item in mesh.selected_by(labels, None) or ()}
    for key, ingress in mesh.rules.ingresses.served.items():
        yield from _backends(mesh, ingress)
        yield from _secrets(mesh, ingress, places)
        if mesh.inventory.has_all(*WORKLOADS) and home not in places:
            what = f"gateway with istio={labels['istio']} in {home}"
            hint = f"set the mesh's ingressNamespace to {min(places)}" if places else ""
            # A gateway elsewhere still serves its plain HTTP.
            severity = Severity.WARNING if places and not mesh.local_gateways else Severity.ERROR
            yield mesh.missing(mesh.items[key], (), what, hint, kinds=WORKLOADS, severity=severity)


def _backends(mesh: CheckedMesh, ingress: ServedIngress) -> Iterator[Diagnostic]:
    key = ingress.resource.key
    for path, backend in ingress.resource.spec.backends():
        if not (wanted := backend.service):
            continue
        item, host = mesh.items[key], mesh.names(key).host(wanted.name)
        yield from mesh.unknown_host(item, (*path, "service", "name"), host, Severity.ERROR)
        asked = wanted.port.number or wanted.port.name
        ports = [port for x in mesh.hosts[host] if not x.alias_for for port in x.ports]
        if ports and all(asked not in (port.number, port.name) for port in ports):
            known = " or ".join(f"{port.number} {port.name}".strip() for port in ports)
            text = f"{host} has no port {asked}"
            yield item.problem(
                Code.UNKNOWN_PORT, (*path, "service", "port"), text, f"it has {known}"
            )


def _secrets(mesh: CheckedMesh, ingress: ServedIngress, gateways: set[str]) -> Iterator[Diagnostic]:
    key = ingress.resource.key
    for index, entry in enumerate(ingress.resource.spec.tls):
        holders = mesh.secrets.get(entry.secret_name, set())
        needed, beside = {key.namespace}, "the Ingress"
        if ingress.is_istios:
            needed, beside = gateways or {gateway_namespace(mesh.rules.mesh)}, "the gateway's pods"
        hint = f"with this class it must be beside {beside}, and is in {min(holders or [''])}"
        for place in sorted(needed - holders) if entry.secret_name else ():
            path, what = ("spec", "tls", index, "secretName"), f"Secret {place}/{entry.secret_name}"
            yield mesh.missing(mesh.items[key], path, what, hint * bool(holders), kinds=("Secret",))
