"""Follows each VirtualService to its destinations."""

from collections import defaultdict
from collections.abc import Iterator

from meshpass_istiod.check.bindings import Bindings
from meshpass_istiod.check.mesh import SERVICES, WORKLOADS, CheckedMesh
from meshpass_istiod.check.problems import CheckedObject, Problem, Severity
from meshpass_istiod.config.conversion import FieldPath
from meshpass_istiod.config.fields import host_matches, is_exported
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.route_matches import MESH
from meshpass_istiod.config.routing import Destination, VirtualService
from meshpass_istiod.config.suggestions import one_of
from meshpass_istiod.config.traffic import DestinationRule
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.sidecar_scope import ScopeKey


class RouteCheck:
    def __init__(self, mesh: CheckedMesh) -> None:
        self._mesh = mesh
        self._rules: defaultdict[str, list[ConfigResource[DestinationRule]]] = defaultdict(list)
        for rule in mesh.config.all(DestinationRule):
            self._rules[mesh.names(rule.key).host(rule.spec.host)].append(rule)
        self._wildcards = [host for host in self._rules if host.startswith("*")]

    def problems(self) -> Iterator[Problem]:
        bindings = Bindings(self._mesh)
        for resource in self._mesh.config.all(VirtualService):
            item = self._mesh.items[resource.key]
            arriving = bindings.arriving_ports(resource)
            yield from bindings.problems(item, resource.spec)
            for path, destination in _destinations(resource.spec):
                yield from self._destination(item, resource.spec, path, destination, arriving)

    def _destination(
        self,
        item: CheckedObject,
        spec: VirtualService,
        path: FieldPath,
        given: Destination,
        arriving: set[int],
    ) -> Iterator[Problem]:
        mesh, namespace = self._mesh, item.key.namespace
        host = mesh.hosts.target_of(mesh.names(item.key).host(given.host))
        services = mesh.hosts[host]
        is_local = bool(spec.hosts) and set(spec.gateways) <= {MESH}  # its own namespace uses it
        yield from mesh.unknown_host(item, (*path, "host"), host, Severity.ERROR)
        if services and is_local and not any(self._is_visible(x, namespace) for x in services):
            message = f"{host} is not exported to {namespace}, whose proxies cannot reach it"
            yield item.problem(Severity.WARNING, (*path, "host"), message, "widen its exportTo")
        if services and ("ServiceEntry", host) not in mesh.faulty_hosts:
            yield from _port(item, path, given, services, arriving)
        if given.subset and ("DestinationRule", host) not in mesh.faulty_hosts:
            yield from self._subset(item, (*path, "subset"), host, given.subset, is_local)

    def _is_visible(self, service: Service, namespace: str) -> bool:
        default = self._mesh.settings.config.default_service_export_to
        return is_exported(service.exported_to or default, service.namespace, namespace)

    def _subset(
        self, item: CheckedObject, path: FieldPath, host: str, name: str, is_local: bool
    ) -> Iterator[Problem]:
        mesh, services = self._mesh, self._mesh.hosts[host]
        patterns = (host, *(wide for wide in self._wildcards if host_matches(wide, host)))
        rules = [rule for pattern in patterns for rule in self._rules.get(pattern, ())]
        subsets = {subset.name: subset for rule in rules for subset in rule.spec.subsets}
        if not subsets:
            if services or not mesh.inventory.has_all(*SERVICES):
                what = f"DestinationRule with the subset {name} for {host}"
                yield mesh.missing(item, path, what, kinds=("DestinationRule",))
        elif name not in subsets:
            message = f"no DestinationRule for {host} has the subset {name}"
            yield item.problem(Severity.ERROR, path, message, one_of(name, subsets))
        elif services:
            client = ScopeKey(item.key.namespace, (), captured=True, ip_versions=())
            in_force = mesh.rules.destination_rules.subsets_of(client, services[0])
            is_for_all = not any(rule.spec.workload_selector for rule in rules)
            if is_local and is_for_all and name not in (subset.name for subset in in_force):
                message = f"the DestinationRule that has {name} does not hold in {client.namespace}"
                remedy = (
                    "export it, from the service's namespace, and have no other rule come first"
                )
                yield item.problem(Severity.WARNING, path, message, remedy)
            selector, owner = mesh.selector_of(services[0]), services[0].namespace
            members = selector and mesh.selected_by(selector, owner)
            if members and mesh.selected_by(selector | subsets[name].labels, owner) == []:
                what = f"workload of {host} with the labels of the subset {name}"
                yield mesh.missing(item, path, what, kinds=WORKLOADS, severity=Severity.WARNING)


def _port(
    item: CheckedObject,
    path: FieldPath,
    given: Destination,
    services: list[Service],
    arriving: set[int],
) -> Iterator[Problem]:
    numbers = sorted({port.number for service in services for port in service.ports})
    host, choices = services[0].host, " or ".join(map(str, numbers))
    is_ambiguous = not given.port and all(len(service.ports) > 1 for service in services)
    if given.port and given.port.number not in numbers:
        message = f"{host} has no port {given.port.number}"
        suggestion = f"it has {choices}" if numbers else ""
        yield item.problem(Severity.ERROR, (*path, "port", "number"), message, suggestion)
    elif is_ambiguous and arriving and arriving.isdisjoint(numbers):
        message = f"{host} has several ports, and not the one that traffic arrives on"
        yield item.problem(Severity.ERROR, path, message, f"add port.number: {choices}")


def _destinations(spec: VirtualService) -> Iterator[tuple[FieldPath, Destination]]:
    """Those that get traffic."""
    for kind in ("http", "tls", "tcp"):
        for index, route in enumerate(getattr(spec, kind)):
            for place, share in enumerate(route.route):
                if share.weight or len(route.route) == 1:
                    yield ("spec", kind, index, "route", place, "destination"), share.destination
    for index, route in enumerate(spec.http):
        for place, mirror in enumerate(route.all_mirrors):
            steps = ("mirror",) if route.mirror else ("mirrors", place, "destination")
            if mirror.percentage.value:
                yield ("spec", "http", index, *steps), mirror.destination
