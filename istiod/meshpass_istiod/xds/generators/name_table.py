"""NDS: the table of names that a proxy's agent answers DNS queries from."""

from collections.abc import Iterable

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.model.services import Service


def name_table_resource(parts: Iterable[bytes]) -> Resource:
    """Joins the results of `service_entries`. Serialised tables merge when they are joined."""
    return Resource("names", b"".join(parts), type_urls.NAME_TABLE)


def service_entries(service: Service, answers: Iterable[tuple[str, str]]) -> bytes:
    """Serialises one service's names. Each answer is a prefix to its host, and an IP address."""
    table = NameTable()
    for prefix, ip in answers:
        entry = table.table[prefix + service.host]
        entry.registry = "Kubernetes" if service.short_name else "External"
        if service.short_name:
            entry.shortname, entry.namespace = prefix + service.short_name, service.namespace
        if ip not in entry.ips:
            entry.ips.append(ip)
    return table.SerializeToString(deterministic=True)
