"""Follows each VirtualService from its gateways and hosts to its destinations."""

from collections import defaultdict
from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import SERVICES, WORKLOADS, CheckedMesh
from meshpass_istiod.check.mesh.services import Spellings
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.diagnostics import (
    Code,
    Diagnostic,
    FieldPath,
    Severity,
)
from meshpass_istiod.config.fields import host_matches, is_exported
from meshpass_istiod.config.gateway.spec import Gateway
from meshpass_istiod.config.kinds import GATEWAY
from meshpass_istiod.config.request_authentication.spec import RequestAuthentication
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.suggestions import one_of
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.config.virtual_service.spec import Destination, VirtualService
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.gateways.servers import GatewayServer, common_hosts
from meshpass_istiod.translate.sidecar_scope import ScopeKey


class RouteCheck:
    """Checks that each route's host, port and subset exist and can be reached."""

    def __init__(self, mesh: CheckedMesh) -> None:
        self._mesh = mesh
        self._rules: defaultdict[str, list[ConfigResource[DestinationRule]]] = defaultdict(list)
        for rule in mesh.config.all(DestinationRule):
            self._rules[mesh.names(rule.key).host(rule.spec.host)].append(rule)
        self._wildcards = [host for host in self._rules if host.startswith("*")]

    def problems(self) -> Iterator[Diagnostic]:
        bindings = Bindings(self._mesh)
        for resource in self._mesh.config.all(VirtualService):
            item = self._mesh.items[resource.key]
            arriving = bindings.arriving_ports(resource)
            yield from bindings.problems(item, resource.spec)
            yield from self._unverified_claims(item, resource.spec)
            for path, destination in destinations_of(resource.spec):
                yield from self._destination(item, resource.spec, path, destination, arriving)

    def _unverified_claims(self, item: CheckedObject, spec: VirtualService) -> Iterator[Diagnostic]:
        for index, route in enumerate(spec.http):
            reads_claims = any(match.reads_claims for match in route.match)
            if reads_claims and not self._mesh.config.all(RequestAuthentication):
                path, what = (
                    ("spec", "http", index, "match"),
                    "RequestAuthentication for its claims",
                )
                yield self._mesh.missing(item, path, what, kinds=("RequestAuthentication",))

    def _destination(
        self,
        item: CheckedObject,
        spec: VirtualService,
        path: FieldPath,
        given: Destination,
        arriving: set[int],
    ) -> Iterator[Diagnostic]:
        mesh, namespace = self._mesh, item.key.namespace
        host = mesh.hosts.target_of(mesh.names(item.key).host(given.host))
        services = mesh.hosts[host]
        is_local = bool(spec.hosts) and set(spec.gateways) <= {MESH}  # its own namespace uses it
        yield from mesh.unknown_host(item, (*path, "host"), host, Severity.ERROR)
        if services and is_local and not any(self._is_visible(x, namespace) for x in services):
            message = f"{host} is not exported to {namespace}, whose proxies cannot reach it"
            yield item.problem(Code.NOT_EXPORTED, (*path, "host"), message, "widen its exportTo")
        if services and ("ServiceEntry", host) not in mesh.faulty_hosts:
            yield from _port(item, path, given, services, arriving)
        if given.subset and ("DestinationRule", host) not in mesh.faulty_hosts:
            yield from self._subset(item, (*path, "subset"), host, given.subset, is_local)

    def _is_visible(self, service: Service, namespace: str) -> bool:
        default = self._mesh.settings.config.default_service_export_to
        return is_exported(service.exported_to or default, service.namespace, namespace)

    def _subset(
        self, item: CheckedObject, path: FieldPath, host: str, name: str, is_local: bool
    ) -> Iterator[Diagnostic]:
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
            yield item.problem(Code.UNKNOWN_SUBSET, path, message, one_of(name, subsets))
        elif services:
            client = ScopeKey(item.key.namespace, (), captured=True, ip_versions=())
            in_force = mesh.rules.destination_rules.subsets_of(client, services[0])
            is_for_all = not any(rule.spec.workload_selector for rule in rules)
            if is_local and is_for_all and name not in (subset.name for subset in in_force):
                message = (
                    f"the DestinationRule that has {name} does not apply in {client.namespace}"
                )
                remedy = (
                    "export it, from the service's namespace, and have no other rule come first"
                )
                yield item.problem(Code.NOT_EXPORTED, path, message, remedy)
            selector, owner = mesh.selector_of(services[0]), services[0].namespace
            members = selector and mesh.selected_by(selector, owner)
            if members and mesh.selected_by(selector | subsets[name].labels, owner) == []:
                what = f"workload of {host} with the labels of the subset {name}"
                yield mesh.missing(item, path, what, kinds=WORKLOADS, severity=Severity.WARNING)


class Bindings:
    """Checks where a VirtualService's traffic comes from: its gateways, and its hosts."""

    def __init__(self, mesh: CheckedMesh) -> None:
        self._mesh = mesh
        self._servers = {
            f"{item.key.namespace}/{item.key.name}": [
                GatewayServer(item.key, *pair) for pair in enumerate(item.spec.servers)
            ]
            for item in mesh.config.all(Gateway)
        }
        self._spellings = Spellings(self._servers)
        self._namesakes = {name.partition("/")[2]: name for name in self._servers}
        self._winners: dict[tuple[str, str], Key] = {}  # by host and audience

    def problems(self, item: CheckedObject, spec: VirtualService) -> Iterator[Diagnostic]:
        """Call this for the oldest VirtualService first, as that one wins a host."""
        names = self._mesh.names(item.key)
        for path, given in _gateways_in(spec):
            yield from self._unknown_gateway(item, path, names.gateway(given))
        hosts = list(map(names.host, spec.hosts))
        gateways = list(map(names.gateway, spec.gateways or [MESH]))
        yield from self._unserved(item, hosts, gateways)
        for index, host in enumerate(hosts):
            path = ("spec", "hosts", index)
            # At a gateway any name will do, and a sidecar routes other names on port 80.
            if gateways == [MESH] and self._mesh.hosts.is_kubernetes(host) and "*" not in host:
                yield from self._mesh.unknown_host(item, path, host, Severity.WARNING)
            if MESH in gateways and spec.http:
                yield from self._overruled(item, path, host, spec)

    def arriving_ports(self, resource: ConfigResource[VirtualService]) -> set[int]:
        """Returns the ports that its traffic arrives on. It is empty if they are not all known."""
        names, ports = self._mesh.names(resource.key), set[int]()
        for name in map(names.gateway, resource.spec.gateways or [MESH]):
            if name == MESH:
                found = [self._mesh.hosts[names.host(host)] for host in resource.spec.hosts]
                groups = [[port.number for item in same for port in item.ports] for same in found]
            else:
                groups = [[server.spec.port.number for server in self._servers.get(name, ())]]
            if not all(groups):
                return set()
            ports.update(*groups)
        return ports

    def _unknown_gateway(
        self, item: CheckedObject, path: FieldPath, name: str
    ) -> Iterator[Diagnostic]:
        namespace, _, own = name.partition("/")
        is_reported = GATEWAY.key(namespace, own) in self._mesh.faulty_keys
        if not (name == MESH or name in self._servers or is_reported):
            elsewhere = self._namesakes.get(own)
            hint = f"did you mean {elsewhere}?" if elsewhere else self._spellings.did_you_mean(name)
            yield self._mesh.missing(item, path, f"Gateway {name}", hint, kinds=("Gateway",))

    def _unserved(
        self, item: CheckedObject, hosts: list[str], gateways: list[str]
    ) -> Iterator[Diagnostic]:
        """One VirtualService often has several gateways, and a host for each."""
        namespace = item.key.namespace
        allowed = {
            name: [host for server in self._servers[name] for host in server.hosts(namespace)]
            for name in gateways
            if name in self._servers
        }
        idle = [name for name in allowed if not common_hosts(allowed[name], hosts)]
        for name in idle:
            hint = one_of(hosts[0], dict.fromkeys(allowed[name]))
            if any(common_hosts(server.hosts(), hosts) for server in self._servers[name]):
                hint = f"its hosts are for other namespaces than {namespace}"
            severity = Severity.ERROR if idle == gateways else Severity.WARNING
            message = f"the Gateway {name} serves none of these"
            yield item.problem(
                Code.HOST_NOT_SERVED, ("spec", "hosts"), message, hint, severity=severity
            )
        if not idle and allowed.keys() == set(gateways):
            every = dict.fromkeys(host for found in allowed.values() for host in found)
            for index, host in enumerate(hosts):
                if not common_hosts(every, [host]):
                    path, message = ("spec", "hosts", index), f"none of its gateways serves {host}"
                    yield item.problem(Code.HOST_NOT_SERVED, path, message, one_of(host, every))

    def _overruled(
        self, item: CheckedObject, path: FieldPath, host: str, spec: VirtualService
    ) -> Iterator[Diagnostic]:
        """Sidecars use one for each host: the oldest that has a route for them."""
        export_to = spec.export_to or self._mesh.settings.config.default_virtual_service_export_to
        audience = {item.key.namespace if name == "." else name for name in export_to}
        identity = (host, ",".join(sorted(audience)))
        older = self._winners.get(identity, item.key)
        # A Sidecar may import one namespace's and not the other's.
        if older != item.key and older.namespace == item.key.namespace:
            message = f"sidecars route {host} by {older} alone"
            yield item.problem(Code.OVERRULED, path, message, "put all its routes into one")
        elif any(not route.match and not route.delegate for route in spec.http):
            self._winners.setdefault(identity, item.key)


def _port(
    item: CheckedObject,
    path: FieldPath,
    given: Destination,
    services: list[Service],
    arriving: set[int],
) -> Iterator[Diagnostic]:
    numbers = sorted({port.number for service in services for port in service.ports})
    host, listed = services[0].host, " or ".join(map(str, numbers))
    is_ambiguous = not given.port and all(len(service.ports) > 1 for service in services)
    if given.port and given.port.number not in numbers:
        message = f"{host} has no port {given.port.number}"
        suggestion = f"it has {listed}" if numbers else ""
        yield item.problem(Code.UNKNOWN_PORT, (*path, "port", "number"), message, suggestion)
    elif is_ambiguous and arriving and arriving.isdisjoint(numbers):
        message = f"{host} has several ports, and not the one that traffic arrives on"
        yield item.problem(Code.AMBIGUOUS_PORT, path, message, f"add port.number: {listed}")


def destinations_of(spec: VirtualService) -> Iterator[tuple[FieldPath, Destination]]:
    """Yields the destinations that get traffic."""
    for kind in ("http", "tls", "tcp"):
        for index, route in enumerate(getattr(spec, kind)):
            for place, target in enumerate(route.route):
                if target.weight or len(route.route) == 1:
                    yield ("spec", kind, index, "route", place, "destination"), target.destination
    for index, route in enumerate(spec.http):
        for place, mirror in enumerate(route.all_mirrors):
            steps = ("mirror",) if route.mirror else ("mirrors", place, "destination")
            if mirror.percentage.value:
                yield ("spec", "http", index, *steps), mirror.destination


def _gateways_in(spec: VirtualService) -> Iterator[tuple[FieldPath, str]]:
    yield from ((("spec", "gateways", index), name) for index, name in enumerate(spec.gateways))
    for kind in ("http", "tls", "tcp"):
        for index, route in enumerate(getattr(spec, kind)):
            for place, match in enumerate(route.match):
                for name in set(match.gateways).difference(spec.gateways):
                    yield ("spec", kind, index, "match", place, "gateways"), name
