"""Where a VirtualService's traffic comes from: its gateways, and its hosts."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh import CheckedMesh
from meshpass_istiod.check.problems import CheckedObject, Problem, Severity
from meshpass_istiod.check.services import Spellings
from meshpass_istiod.config.conversion import FieldPath
from meshpass_istiod.config.gateway import Gateway
from meshpass_istiod.config.resources import ConfigResource, Key
from meshpass_istiod.config.route_matches import MESH
from meshpass_istiod.config.routing import VirtualService
from meshpass_istiod.config.suggestions import one_of
from meshpass_istiod.translate.gateways.servers import GatewayServer, common_hosts


class Bindings:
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
        self._takers: dict[tuple[str, str], Key] = {}  # by host and audience

    def problems(self, item: CheckedObject, spec: VirtualService) -> Iterator[Problem]:
        """Ask for the oldest first."""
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
        """Empty if they are not all known."""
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
    ) -> Iterator[Problem]:
        namespace, _, own = name.partition("/")
        is_reported = Key("Gateway", namespace, own) in self._mesh.faulty_keys
        if not (name == MESH or name in self._servers or is_reported):
            elsewhere = self._namesakes.get(own)
            hint = f"did you mean {elsewhere}?" if elsewhere else self._spellings.did_you_mean(name)
            yield self._mesh.missing(item, path, f"Gateway {name}", hint, kinds=("Gateway",))

    def _unserved(
        self, item: CheckedObject, hosts: list[str], gateways: list[str]
    ) -> Iterator[Problem]:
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
            yield item.problem(severity, ("spec", "hosts"), message, hint)
        if not idle and allowed.keys() == set(gateways):
            every = dict.fromkeys(host for found in allowed.values() for host in found)
            for index, host in enumerate(hosts):
                if not common_hosts(every, [host]):
                    path, message = ("spec", "hosts", index), f"none of its gateways serves {host}"
                    yield item.problem(Severity.WARNING, path, message, one_of(host, every))

    def _overruled(
        self, item: CheckedObject, path: FieldPath, host: str, spec: VirtualService
    ) -> Iterator[Problem]:
        """Sidecars use one for each host: the oldest that has a route for them."""
        export_to = spec.export_to or self._mesh.settings.config.default_virtual_service_export_to
        audience = {item.key.namespace if name == "." else name for name in export_to}
        identity = (host, ",".join(sorted(audience)))
        older = self._takers.get(identity, item.key)
        # A Sidecar may import one namespace's and not the other's.
        if older != item.key and older.namespace == item.key.namespace:
            message = f"sidecars route {host} by {older} alone"
            yield item.problem(Severity.WARNING, path, message, "put all its routes into one")
        elif any(not route.match and not route.delegate for route in spec.http):
            self._takers.setdefault(identity, item.key)


def _gateways_in(spec: VirtualService) -> Iterator[tuple[FieldPath, str]]:
    yield from ((("spec", "gateways", index), name) for index, name in enumerate(spec.gateways))
    for kind in ("http", "tls", "tcp"):
        for index, route in enumerate(getattr(spec, kind)):
            for place, match in enumerate(route.match):
                for name in set(match.gateways).difference(spec.gateways):
                    yield ("spec", kind, index, "match", place, "gateways"), name
