"""Which workloads are behind a service."""

from collections.abc import Iterable, Iterator

from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.model.definitions import Definition, ServiceMember
from meshpass_istiod.model.instances import ENTRY, POD, Instance, Instances
from meshpass_istiod.model.kube_services import Slice, SliceEndpoint
from meshpass_istiod.model.services import Service, Workload


def members_of(
    service: Service, definition: Definition, slices: Iterable[Slice], instances: Instances
) -> Iterator[ServiceMember]:
    by_dns = service.resolution.startswith("DNS")
    listed = definition.listed
    if by_dns and not (listed or definition.selector):
        name = f"{service.host}." if service.is_absolute else service.host
        listed = (Instance(Workload(service.namespace, ()), (name,)),)
    for instance in listed:
        yield _member(instance, definition, is_listed=True)
    for key in instances.selected_by(service.namespace, definition.selector):
        instance = instances.by_key[key]
        # A Service's pods come from its slices.
        is_wanted = key.kind == ENTRY or not definition.is_kubernetes
        if is_wanted and instance.addresses and (by_dns or is_ip(instance.addresses[0])):
            member = _member(instance, definition, is_listed=False)
            if key.kind == POD and service.resolution == "NONE":
                endpoints = [item._replace(is_pods_address=True) for item in member.endpoints]
                member = member._replace(endpoints=endpoints)
            yield member
    if not service.alias_for:
        yield from _members_in_slices(service, definition, slices, instances)


def _member(instance: Instance, definition: Definition, *, is_listed: bool) -> ServiceMember:
    endpoints = [
        instance.endpoint(target.service_port, instance.addresses[0], port)
        for target in definition.targets
        if instance.is_ready and (port := target.port_on(instance.workload))
    ]
    return ServiceMember(instance, endpoints, is_listed)


def _members_in_slices(
    service: Service, definition: Definition, slices: Iterable[Slice], instances: Instances
) -> Iterator[ServiceMember]:
    entries = [
        (entry, item.ports)
        for item in slices
        for entry in item.endpoints
        if definition.publishes_unready or not entry.is_terminating
    ]
    preferred = {entry.pod for entry, _ in entries if _is_preferred(entry, definition)} - {None}
    for entry, ports in entries:
        if service.addresses and entry.pod in preferred and not _is_preferred(entry, definition):
            continue  # a pod with two addresses is still one endpoint
        # Until its pod is known, so is not whether it takes mutual TLS.
        if instance := _instance_behind(entry, service.namespace, instances):
            is_own = instance.is_pod_of(service.namespace) and entry.address in instance.addresses
            endpoints = [
                instance.endpoint(port.number, entry.address, ports[port.name])._replace(
                    is_healthy=entry.is_ready or definition.publishes_unready,
                    hostname="" if service.addresses else entry.hostname,
                    is_pods_address=is_own and not service.addresses,
                    node=instance.node or entry.node,
                )
                for port in service.ports
                if port.name in ports
            ]
            yield ServiceMember(instance, endpoints, not (entry.pod and definition.selector))


def _is_preferred(entry: SliceEndpoint, definition: Definition) -> bool:
    return (":" in entry.address) == definition.prefers_ipv6


def _instance_behind(entry: SliceEndpoint, namespace: str, instances: Instances) -> Instance | None:
    if entry.pod:
        pod = instances.by_key.get(entry.pod)
        return pod if pod and entry.pod_uid in ("", pod.uid) else None
    pods = [key for key in instances.at(entry.address) if key[:2] == (POD, namespace)]
    return instances.by_key[min(pods)] if pods else Instance(Workload(namespace, ()), ())
