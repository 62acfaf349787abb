"""Finds each rule and entry that is exported further than ownership lets it reach."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from meshpass._internal.addresses import Address
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.virtual_service.matches import MESH
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.outbound.listen_addresses import places_of
from meshpass_istiod.translate.ownership.addresses import ANY_PORT
from meshpass_istiod.translate.ownership.control_ports import USUAL_CONTROL_PORTS, may_lead_to
from meshpass_istiod.translate.ownership.reach import Reach
from meshpass_istiod.translate.ownership.shared_ports import PortUser, SharedPort, users_by_port
from meshpass_istiod.translate.routes.resolved_virtual_service import ResolvedVirtualService
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory

_HOSTS, _ADDRESSES, _PORTS = (("spec", field) for field in ("hosts", "addresses", "ports"))


def remedy_for(author: str, fix: str) -> str:
    return f"{fix}, or list {author} in the mesh setting meshWideNamespaces"


def losses_in(rules: Rules, directory: ServiceDirectory) -> list[Diagnostic]:
    """Reports where a resource does not apply because another namespace owns what it names.

    This covers sidecars and proxyless clients. `GatewayHostOwnership` reports on gateways.
    """
    finder = _Finder(rules, directory)
    return list(dict.fromkeys([*finder.of_routes(), *finder.of_services(), *finder.of_ports()]))


class _Finder:
    def __init__(self, rules: Rules, directory: ServiceDirectory) -> None:
        self._rules, self._owners = rules, directory.owners(rules.domain)
        self._reach = Reach(self._owners, rules.mesh, rules.domain, namespace="")
        self._services = directory.in_namespaces({"*"})
        self._ports: dict[int, SharedPort] = {}
        # Only an entry's opaque port has filter chains at a shared listener.
        numbers = {
            port.number
            for item in self._services
            if not item.short_name and (len(item.addresses) != 1 or "/" in item.addresses[0])
            for port in item.ports
            if not port.protocol.is_http
        }
        exported = (
            part
            for item in (self._services if numbers else ())
            if any(port.number in numbers for port in item.ports)
            and not item.alias_for
            and self._is_exported(item)
            and (part := self._reach.visible_part(item))
        )
        self._users = users_by_port(exported, numbers)

    def of_routes(self) -> Iterator[Diagnostic]:
        for virtual_service, exports in self._rules.virtual_services.bound_to(MESH):
            if virtual_service.namespace not in self._reach.unrestricted and leaves(
                virtual_service.namespace, exports
            ):
                for host in virtual_service.hosts:
                    yield from self._of_host(virtual_service.key, host)
                yield from self._of_route_subnets(virtual_service)

    def of_services(self) -> Iterator[Diagnostic]:
        for service in self._services:
            if service.short_name and not service.members:
                continue
            if service.namespace in self._reach.unrestricted or not self._is_exported(service):
                continue
            overlaps = [] if service.short_name else self._owners.overlaps_of(service)
            key = service.source
            for name, owner in overlaps:
                yield _loss(key, _HOSTS if name == service.host else _ADDRESSES, name, owner)
            if service.host[0] == "*" and not overlaps:
                yield from self._of_wildcard_entry(service)
            elif "." not in service.host and not overlaps:
                yield from self._of_bare_name(service)
            if service.resolution.startswith("DNS"):
                yield from _control_port_losses(service)
            for member in service.dialled_members:
                other = self._owners.addresses.owner_of(member.address, member.service_port)
                if other and other.namespace != service.namespace:
                    yield _loss(key, ("spec",), member.address, other)

    def of_ports(self) -> Iterator[Diagnostic]:
        for number, users in self._users.items():
            for user in users:
                if user.service.namespace not in self._reach.unrestricted:
                    yield from self._of_port(user, self._port(number))

    def _of_host(self, key: Key, host: str) -> Iterator[Diagnostic]:
        if (owner := self._owners.of_host(host)) and owner.namespace != key.namespace:
            yield _loss(key, _HOSTS, host, owner)
        elif host[0] == "*":
            for owner in islice(self._reach.owned_under(key.namespace, host), 1):
                yield _loss(key, _HOSTS, owner.host, owner, within=host)

    def _of_wildcard_entry(self, entry: Service) -> Iterator[Diagnostic]:
        """Reports a wildcard that would take an owned name, in DNS or on a port that both have."""
        numbers = {port.number for port in entry.ports}
        for owner in self._reach.owned_under(entry.namespace, entry.host):
            if entry.addresses or any(port.number in numbers for port in owner.ports):
                yield _loss(entry.source, _HOSTS, owner.host, owner, within=entry.host)
                break

    def _of_bare_name(self, entry: Service) -> Iterator[Diagnostic]:
        for owner in self._owners.names.with_first_label(entry.host):
            if owner.namespace != entry.namespace:
                text = f"for callers in {owner.namespace}, {entry.host} means {owner.source}"
                remedy = remedy_for(entry.namespace, "give it a host with a dot")
                yield Code.HOST_NOT_OWNED.at(entry.source, _HOSTS, text, remedy)
                break

    def _of_route_subnets(self, virtual_service: ResolvedVirtualService) -> Iterator[Diagnostic]:
        for subnet, port in virtual_service.subnets:
            yield from self._of_subnet(virtual_service.key, ("spec",), subnet, port)
        for host in virtual_service.hosts if virtual_service.subnets else ():
            for number in self._ports_of.get(host, ()):
                if holder := self._port(number).holder_against_subnets(
                    virtual_service.namespace, None
                ):
                    yield _port_loss(
                        virtual_service.key, ("spec",), "its destinationSubnets", number, holder
                    )

    def _of_port(self, user: PortUser, shared: SharedPort) -> Iterator[Diagnostic]:
        service, (_, number, protocol) = user
        key, places = service.source, places_of(service, number, (4, 6))
        shared_places = [item for item in places if item.is_shared]
        if holder := shared.holder_against_reading(user):
            what = service.host if shared_places else f"{service.host} but at its own addresses"
            yield _port_loss(key, _PORTS, what, number, holder)
        elif not protocol.is_http:
            for place in shared_places:
                yield from self._of_place(user, place.subnet, shared)

    def _of_place(self, user: PortUser, subnet: str, shared: SharedPort) -> Iterator[Diagnostic]:
        service, (_, number, protocol) = user
        key = service.source
        if not subnet:
            if protocol is not Protocol.TLS and (holder := shared.holder_of_the_rest(service)):
                yield _port_loss(key, _PORTS, service.host, number, holder)
        elif holder := shared.holder_against_subnets(service.namespace, service):
            yield _port_loss(key, _ADDRESSES, subnet, number, holder)
        else:
            yield from self._of_subnet(key, _ADDRESSES, subnet, number)

    def _of_subnet(self, key: Key, path: FieldPath, subnet: str, port: int) -> Iterator[Diagnostic]:
        addresses = self._owners.addresses
        if (owner := addresses.owner_of(subnet)) and owner.namespace != key.namespace:
            yield _loss(key, path, subnet, owner)
        else:
            for claim in addresses.within(subnet, port or ANY_PORT):
                if claim.service.namespace != key.namespace:
                    yield _loss(key, path, claim.address, claim.service, within=subnet)
                    break

    def _port(self, number: int) -> SharedPort:
        if number not in self._ports:
            self._ports[number] = SharedPort(self._users[number], self._reach, by_address=True)
        return self._ports[number]

    @cached_property
    def _ports_of(self) -> dict[str, list[int]]:
        """Maps each host to the ports on which it takes connections at a shared listener."""
        found: dict[str, list[int]] = {}
        for number, users in self._users.items():
            for service, port in users:
                places = [] if port.protocol.is_http else places_of(service, number, (4, 6))
                if any(item.is_shared for item in places):
                    found.setdefault(service.host, []).append(number)
        return found

    def _is_exported(self, service: Service) -> bool:
        exports = service.exported_to or self._rules.mesh.default_service_export_to
        return leaves(service.namespace, exports)


def leaves(namespace: str, exports: tuple[str, ...]) -> bool:
    """Says whether a resource of that namespace is exported to another."""
    return not {".", "~", namespace}.issuperset(exports)


def _loss(key: Key, path: FieldPath, name: str, owner: Service, within: str = "") -> Diagnostic:
    """`within` is the wildcard or the subnet that covers the name."""
    fix = f"narrow {within}" if within else f"move it to {owner.namespace}"
    text = f"{name} belongs to {owner.source}, so for it this applies in {key.namespace} alone"
    return Code.HOST_NOT_OWNED.at(
        key, path, text, remedy_for(key.namespace, f"{fix}, set exportTo: [.]")
    )


def _control_port_losses(entry: Service) -> Iterator[Diagnostic]:
    for member in entry.members:
        if may_lead_to(member, USUAL_CONTROL_PORTS):
            text = (
                f"{Address(member.address, member.port)} may be a proxy's own admin or status port,"
                f" so callers outside {entry.namespace} do not get that endpoint"
            )
            remedy = remedy_for(entry.namespace, "give its IP address, set exportTo: [.]")
            yield Code.HOST_NOT_OWNED.at(entry.source, ("spec",), text, remedy)


def _port_loss(key: Key, path: FieldPath, what: str, port: int, holder: Service) -> Diagnostic:
    text = (
        f"{holder.source} has port {port} with no address of its own, so on that port "
        f"callers outside {key.namespace} do not get {what}"
    )
    return Code.HOST_NOT_OWNED.at(
        key, path, text, remedy_for(key.namespace, f"give {holder.source} an address")
    )
