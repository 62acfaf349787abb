"""Decides which names a proxy's agent answers DNS queries for. It forwards the rest."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_network

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.model.services import Service, end_of_aliases
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.name_table import name_table_resource, service_entries

_CACHED = 16_384  # a scope is rebuilt whenever a service changes, and the others have not


def name_table(scope: SidecarScope) -> Resource:
    entries = [
        _entries(service, target_of(service, scope.services))
        for _, service in sorted(scope.services.items())
        if service.host[0] != "*" or not _answers_for_others(scope, service)
    ]
    return name_table_resource(entries)


def target_of(service: Service, services: Mapping[str, Service]) -> Service:
    """Follows a service's aliases. If they loop or leave the scope, the result is an alias."""
    return services.get(end_of_aliases(service.host, services.get), service)


def _answers_for_others(scope: SidecarScope, wildcard: Service) -> bool:
    """Says whether the wildcard would answer for another namespace's name that the table lacks."""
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
    """Returns the service's part of the table, which is empty if it has no address to give."""
    answers = [("", ip) for ip in map(_single_ip, target.addresses) if ip]
    if target.resolution == "NONE" and not answers:
        for member in target.members:
            if member.is_healthy and (ip := _single_ip(member.address)):
                answers.append(("", ip))
                if member.hostname and target == service:
                    answers.append((f"{member.hostname}.", ip))
    return service_entries(service, answers)


def _single_ip(address: str) -> str | None:
    """Returns the IP address, or None for a subnet, a DNS name or the unspecified address."""
    try:
        network = ip_network(address)
    except ValueError:
        return None
    ip = network.network_address
    return str(ip) if network.num_addresses == 1 and not ip.is_unspecified else None
