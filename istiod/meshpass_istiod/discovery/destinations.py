"""Every port of every service, with the endpoints behind it."""

from collections.abc import Iterable
from typing import NamedTuple

from meshpass_istiod.config.fields import is_ip
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.services import Resolution, ServiceEntry, ServicePort
from meshpass_istiod.discovery.security import Mtls, Security
from meshpass_istiod.discovery.workloads import Workload, Workloads, inline_workloads

_TLS_MODE_LABEL = "security.istio.io/tlsMode"


class Endpoint(NamedTuple):
    locality: str
    address: str
    port: int
    weight: int
    mtls: bool


class Target(NamedTuple):
    """What a route or a listener needs to know of a destination."""

    host: str
    port: int
    addresses: tuple[str, ...]

    @property
    def cluster(self) -> str:
        return f"outbound|{self.port}||{self.host}"


class Destination(NamedTuple):
    target: Target
    namespace: str
    exported_to: tuple[str, ...]
    protocol: Protocol
    resolution: Resolution
    in_mesh: bool
    identities: tuple[str, ...]  # whom a client accepts at the other end
    endpoints: tuple[Endpoint, ...]

    def is_visible_from(self, namespace: str) -> bool:
        names = {"*", namespace, "."} if namespace == self.namespace else {"*", namespace}
        return not self.exported_to or not names.isdisjoint(self.exported_to)


def find_destinations(
    config: Config, workloads: Workloads, security: Security, trust_domain: str
) -> list[Destination]:
    found: dict[tuple[str, str], Destination] = {}
    for service in config.all(ServiceEntry):
        for destination in _destinations_of(service, workloads, security, trust_domain):
            key = (destination.namespace, destination.target.cluster)
            found[key] = _merge(found[key], destination) if key in found else destination
    return list(found.values())


def _destinations_of(
    service: ConfigResource[ServiceEntry],
    workloads: Workloads,
    security: Security,
    trust_domain: str,
) -> Iterable[Destination]:
    spec, namespace = service.spec, service.key.namespace
    members = inline_workloads(namespace, spec)
    if spec.workload_selector:
        members = workloads.selected(namespace, spec.workload_selector.labels)
    if spec.resolution == "STATIC":
        members = [member for member in members if is_ip(member.entry.address)]
    accounts = filter(None, (member.entry.service_account for member in members))
    identities = {f"spiffe://{trust_domain}/ns/{namespace}/sa/{account}" for account in accounts}
    resolves_own_name = spec.resolution.startswith("DNS") and not (
        members or spec.workload_selector
    )
    for host in map(str.lower, spec.hosts):
        for port in spec.ports:
            if (protocol := protocol_named(port.protocol)) is Protocol.UDP:
                continue
            endpoints = [_endpoint(member, port, security) for member in members]
            if resolves_own_name:
                endpoints = [Endpoint("", host, port.target_port or port.number, 1, mtls=False)]
            yield Destination(
                Target(host, port.number, spec.addresses),
                namespace,
                spec.export_to,
                protocol,
                spec.resolution,
                in_mesh=spec.location == "MESH_INTERNAL",
                identities=tuple(sorted(identities | set(spec.subject_alt_names))),
                endpoints=_distinct(endpoints),
            )


def _endpoint(workload: Workload, port: ServicePort, security: Security) -> Endpoint:
    entry = workload.entry
    number = entry.ports.get(port.name) or port.target_port or port.number
    tls_mode = workload.labels.get(_TLS_MODE_LABEL, "istio" if entry.service_account else "")
    accepts_mtls = security.mtls(workload.namespace, workload.labels, number) is not Mtls.DISABLE
    return Endpoint(
        entry.locality,
        entry.address,
        number,
        entry.weight or 1,
        tls_mode == "istio" and accepts_mtls,
    )


def _merge(older: Destination, newer: Destination) -> Destination:
    """Entries of one namespace for one host pool their endpoints."""
    if older.resolution != newer.resolution:
        return older
    return older._replace(
        identities=tuple(sorted({*older.identities, *newer.identities})),
        endpoints=_distinct([*older.endpoints, *newer.endpoints]),
    )


def _distinct(endpoints: Iterable[Endpoint]) -> tuple[Endpoint, ...]:
    return tuple(sorted({(item.address, item.port): item for item in endpoints}.values()))
