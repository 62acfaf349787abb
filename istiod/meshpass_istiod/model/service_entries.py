"""Reads a ServiceEntry."""

from meshpass_istiod.config.common.protocols import Protocol, protocol_named
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.service_entry import ServiceEntry, ServiceEntryPlaceholder
from meshpass_istiod.model.definitions import Definition, ServiceTarget
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.model.services import Port, Service, pairs_of


def definition_of_entry(entry: ConfigResource[ServiceEntry]) -> Definition:
    spec = entry.spec
    targets = tuple(
        ServiceTarget(port.number, protocol, port.name, port.target_port or port.number)
        for port in spec.ports
        if (protocol := protocol_named(port.protocol)) is not Protocol.UDP
    )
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
            created=entry.created,
            is_partial=isinstance(spec, ServiceEntryPlaceholder) and spec.is_partial,
        )
        for host in dict.fromkeys(map(str.lower, spec.hosts))
    )
    listed = tuple(Instance.of_entry(ConfigResource(entry.key, item)) for item in spec.endpoints)
    selector = pairs_of(spec.workload_selector.labels) if spec.workload_selector else ()
    return Definition(entry.key, entry.created, services, targets, selector, listed)
