"""Reads a ServiceEntry."""

import math

from meshpass_istiod.config import claims
from meshpass_istiod.config.common.protocols import Protocol, protocol_named
from meshpass_istiod.config.fields import is_ip, without_final_dot
from meshpass_istiod.config.resources import (
    NO_CLAIMS,
    TRAFFIC_DISTRIBUTION,
    ClaimTimes,
    ConfigResource,
)
from meshpass_istiod.config.service_entry import ServiceEntry, ServiceEntryPlaceholder
from meshpass_istiod.model.allocated_addresses import usable_status_addresses
from meshpass_istiod.model.definitions import Definition, ServiceTarget
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.services import Port, Service, pairs_of, preference_in

_ALLOCATES = "networking.istio.io/enable-autoallocate-ip"  # a label


def definition_of_entry(entry: ConfigResource[ServiceEntry]) -> Definition:
    spec = entry.spec
    targets = tuple(
        ServiceTarget(port.number, protocol, port.name, port.target_port or port.number)
        for port in spec.ports
        if (protocol := protocol_named(port.protocol)) is not Protocol.UDP
    )
    is_opted_out = entry.labels.get(_ALLOCATES, "").lower() == "false"
    # With NONE the proxy dials the caller's address, and with no port nothing listens at ours.
    wants_addresses = bool(targets) and spec.resolution != "NONE" and not is_opted_out
    in_status: dict[str, list[str]] = {}
    for host, address in entry.status_addresses:
        in_status.setdefault(without_final_dot(host).lower(), []).append(address)
    target_ports = tuple(
        (item.service_port, item.number)
        for item in targets
        if spec.resolution == "NONE" and item.number != item.service_port
    )
    claimed = _times_of_parts(entry) if entry.claimed else NO_CLAIMS
    written = dict.fromkeys(map(str.lower, spec.hosts))
    services = tuple(
        Service(
            entry.key.namespace,
            host,
            tuple(Port(item.name, item.service_port, item.protocol) for item in targets),
            spec.addresses,
            spec.resolution,
            spec.location == "MESH_INTERNAL",
            spec.export_to,
            spec.subject_alt_names,
            entry_name=entry.key.name,
            created=entry.since(claims.entry_host(spec, host)),
            claimed=claimed,
            prefers=preference_in(entry.annotations.get(TRAFFIC_DISTRIBUTION, "")),
            is_absolute=f"{host}." in written,
            wants_address=wants_addresses and host[0] != "*" and not is_ip(host),
            status_addresses=usable_status_addresses(in_status.get(host, ())),
            target_ports=target_ports,
            is_partial=isinstance(spec, ServiceEntryPlaceholder) and spec.is_partial,
        )
        for host in dict.fromkeys(map(without_final_dot, written))
    )
    if isinstance(spec, ServiceEntryPlaceholder):
        services += _covering_the_rest(spec, services)
    listed = tuple(Instance.of_entry(ConfigResource(entry.key, item)) for item in spec.endpoints)
    selector = pairs_of(spec.workload_selector.labels) if spec.workload_selector else ()
    return Definition(entry.key, entry.created, services, targets, selector, listed)


def _times_of_parts(entry: ConfigResource[ServiceEntry]) -> ClaimTimes:
    spec = entry.spec
    in_status = usable_status_addresses(address for _, address in entry.status_addresses)
    names = {text: claims.entry_address(spec, text) for text in (*spec.addresses, *in_status)}
    names |= {str(x.number): claims.entry_port(spec, x.number, x.protocol) for x in spec.ports}
    return ClaimTimes((part, entry.since(name)) for part, name in names.items())


def _covering_the_rest(
    spec: ServiceEntryPlaceholder, kept: tuple[Service, ...]
) -> tuple[Service, ...]:
    """Closes what a placeholder has no room for. These own nothing, and yield to other entries."""
    hosts = {item.host for item in kept}
    return tuple(
        kept[0]._replace(
            host=host,
            addresses=spec.wider_addresses,
            in_mesh=False,
            created=math.inf,
            claimed=NO_CLAIMS,
            wants_address=False,
            status_addresses=(),
        )
        for host in spec.wider_hosts
        if host not in hosts
    )
