"""The names that a proxy's agent answers DNS queries for. It forwards the rest."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_network

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.model.services import Service, end_of_aliases
from meshpass_istiod.translate.sidecar_scope import SidecarScope

_CACHED = 16_384  # a scope is rebuilt whenever a service changes, and the others have not


def name_table(scope: SidecarScope) -> Resource:
    entries = [
        _entries(service, target_of(service, scope.services))
        for _, service in sorted(scope.services.items())
        if service.host[0] != "*" or not _answers_for_others(scope, service)
    ]
    return Resource("names", b"".join(entries), type_urls.NAME_TABLE)


def target_of(service: Service, services: Mapping[str, Service]) -> Service:
    """A chain of aliases that loops or leaves the scope gives an alias."""
    return services.get(end_of_aliases(service.host, services.get), service)


def _answers_for_others(scope: SidecarScope, wildcard: Service) -> bool:
    """Whether it would answer for an owned name that is not in the table itself."""
    author, host = wildcard.namespace, wildcard.host
    if not wildcard.addresses and not wildcard.dialled_members:
        return False
    return scope.reach.covers_search_domains(author, host) or not all(
        (known := scope.services.get(item.host))
        and _entries(known, target_of(known, scope.services))
        for item in scope.reach.owned_under(author, host)
    )


@lru_cache(_CACHED)
def _entries(service: Service, target: Service) -> bytes:
    """A table with this service alone. Tables merge when they are joined."""
    table = NameTable()

    def add(prefix: str, address: str) -> None:
        if not (ip := _single_ip(address)):
            return
        entry = table.table[prefix + service.host]
        entry.registry = "Kubernetes" if service.short_name else "External"
        if service.short_name:
            entry.shortname, entry.namespace = prefix + service.short_name, service.namespace
        if ip not in entry.ips:
            entry.ips.append(ip)

    for address in target.addresses:
        add("", address)
    if target.resolution == "NONE" and not any(map(_single_ip, target.addresses)):
        for member in target.members:
            if member.is_healthy:
                add("", member.address)
                if member.hostname and target == service:
                    add(f"{member.hostname}.", member.address)
    return table.SerializeToString(deterministic=True)


def _single_ip(address: str) -> str | None:
    """A range or a DNS name is no answer."""
    try:
        network = ip_network(address)
    except ValueError:
        return None
    ip = network.network_address
    return str(ip) if network.num_addresses == 1 and not ip.is_unspecified else None
