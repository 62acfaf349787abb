"""Tells which proxies on demand a change of services concerns, without building their views."""

from collections.abc import Iterable, Iterator, Set
from ipaddress import ip_address, ip_network

from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.fields import host_matches, is_ip
from meshpass_istiod.model.services import Service
from meshpass_istiod.translate.routes.domains import domains_of
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory

_MOST_SERVICES = 32  # for more, telling whom they concern would cost more than it saves


class ServiceChange:
    """The services that came, went or changed between two snapshots with the same rules."""

    def __init__(self, old: ServiceDirectory, new: ServiceDirectory, rules: Rules) -> None:
        before, after = (item.in_namespaces({"*"}) for item in (old, new))
        kept = set(map(id, before)).intersection(map(id, after))
        self._services = [item for item in (*before, *after) if id(item) not in kept]
        self._directory, self._rules = new, rules
        self.hosts = {item.host for item in self._services}
        self.ports = {port.number for item in self._services for port in item.ports}
        self.opaque_ports = {
            x.number for item in self._services for x in item.ports if not x.protocol.is_http
        }
        # Each name that may lead to one of them has one of these as a label, or is one.
        self.terms = {
            term
            for item in self._services
            for term in (item.host.partition(".")[0], *item.addresses)
        }

    def is_contained(self) -> bool:
        """Says whether only the proxies that have asked for these names and ports can tell.

        That holds for ordinary Kubernetes Services that no entry, alias or route has to do with.
        """
        services, ports = self._services, self._directory.index.ports
        if not (0 < len(services) <= _MOST_SERVICES and all(map(_is_ordinary, services))):
            return False
        if any(number not in ports or ports[number].unaddressed for number in self.ports):
            return False
        domains = [x for item in services for x in domains_of(item, "", self._rules.domain)]
        addresses = {text for item in services for text in item.addresses}
        return not any(
            not self.terms.isdisjoint(name.split("."))
            or (name[0] == "*" and any(host_matches(name, domain) for domain in domains))
            or _covers(name, addresses)
            for name in set(self._names_in_rules())
        )

    def _names_in_rules(self) -> Iterator[str]:
        routes = self._rules.virtual_services
        yield from routes.hosts
        yield from routes.destination_hosts
        for item in self._directory.in_namespaces({"*"}):
            if item.alias_for:
                yield item.alias_for
            elif not item.short_name:
                yield from (item.host, *item.addresses)


def _is_ordinary(service: Service) -> bool:
    has_grpc_web = any(port.protocol is Protocol.GRPC_WEB for port in service.ports)
    is_special = service.alias_for or service.depends_on_node or has_grpc_web
    return bool(service.short_name and service.addresses) and not is_special


def _covers(name: str, addresses: Set[str]) -> bool:
    if not ((name[0].isdigit() or ":" in name) and is_ip(name.partition("/")[0])):
        return False
    network = ip_network(name, strict=False)
    found: Iterable[str] = filter(is_ip, addresses)
    return any(ip_address(text) in network for text in found)
