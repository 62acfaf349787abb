"""Which hosts may matter to one port or one address. All namespaces share this index."""

from collections.abc import Sequence, Set
from functools import cached_property

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.ir.routes import as_domain
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.outbound.listen_addresses import canonical_ip


class PortHosts:
    """The hosts of one port's services, by the listener that they may be on."""

    __slots__ = ("addressed", "grpc_web", "headless", "http", "unaddressed")

    def __init__(self) -> None:
        self.http: list[str] = []
        self.addressed: list[str] = []  # with listeners of their own, which affect no other
        self.unaddressed: list[str] = []
        self.grpc_web: list[str] = []
        self.headless: list[int] = []  # ranks, as their members change


class ServiceIndex:
    """Indexes every service, whoever may see it. `services` is the directory's own list."""

    def __init__(self, services: Sequence[Service]) -> None:
        self._services = services
        self.ports: dict[int, PortHosts] = {}
        self.aliases: list[str] = []
        self.depending_on_node = [item.host for item in services if item.depends_on_node]
        self.by_domain: dict[str, list[str]] = {}  # of their addresses
        self._members: dict[int, dict[str, list[str]]] = {}  # by port, then by address
        for rank, service in enumerate(services):
            for text in service.addresses:
                self.by_domain.setdefault(as_domain(text), []).append(service.host)
            if service.alias_for:
                self.aliases.append(service.host)
            else:
                self._add_ports(rank, service)

    def hosts_at(self, address: str, port: int) -> list[str]:
        if (by_address := self._members.get(port)) is None:
            by_address = self._members[port] = {}
            for service in (self._services[rank] for rank in self.ports[port].headless):
                for item in service.members:
                    by_address.setdefault(canonical_ip(item.address), []).append(service.host)
        return self._by_address.get(address, []) + by_address.get(address, [])

    def forget_members(self, ports: Set[int]) -> None:
        for port in ports:
            self._members.pop(port, None)

    @cached_property
    def sharing_an_address(self) -> dict[int, set[str]]:
        """By port, the hosts that are not HTTP and whose address is another's too."""
        shared = {x for hosts in self._by_address.values() if len(hosts) > 1 for x in hosts}
        ports = self.ports.items() if shared else ()
        return {number: found for number, item in ports if (found := shared & {*item.addressed})}

    @cached_property
    def busiest_ports(self) -> list[int]:
        """The ports that have HTTP services, those with the most first."""
        with_http = (number for number, item in self.ports.items() if item.http)
        return sorted(with_http, key=lambda number: (-len(self.ports[number].http), number))

    @cached_property
    def by_export(self) -> dict[str, list[str]]:
        """The hosts that are exported to a namespace by its name."""
        found: dict[str, list[str]] = {}
        for service in self._services:
            for name in service.exported_to:
                found.setdefault(name, []).append(service.host)
        return found

    @cached_property
    def _by_address(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for service in self._services:
            for text in service.addresses:
                address = canonical_ip(text) if ":" in text else text
                found.setdefault(address, []).append(service.host)
        return found

    def _add_ports(self, rank: int, service: Service) -> None:
        for _, number, protocol in service.ports:
            if protocol is Protocol.UDP:
                continue
            hosts = self.ports.get(number) or self.ports.setdefault(number, PortHosts())
            if protocol.is_http:
                hosts.http.append(service.host)
                if protocol is Protocol.GRPC_WEB:
                    hosts.grpc_web.append(service.host)
            elif _has_own_listeners(service):
                hosts.addressed.append(service.host)
                if not service.addresses:
                    hosts.headless.append(rank)
            else:
                hosts.unaddressed.append(service.host)


def _has_own_listeners(service: Service) -> bool:
    if not service.addresses:
        return service.is_headless
    return not service.wants_address and not any("/" in text for text in service.addresses)
