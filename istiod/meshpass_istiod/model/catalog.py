"""Every service and workload, kept current as its sources change."""

from collections.abc import Iterator
from typing import NamedTuple

from meshpass_istiod.config.fields import is_ip, selects
from meshpass_istiod.config.protocols import Protocol, protocol_named
from meshpass_istiod.config.resources import Config, ConfigResource
from meshpass_istiod.config.services import ServiceEntry, WorkloadEntry
from meshpass_istiod.model.claims import Claims
from meshpass_istiod.model.services import (
    Endpoint,
    InboundPort,
    Port,
    Service,
    ServiceKey,
    Workload,
    pairs_of,
)


class Changes(NamedTuple):
    services: bool = False  # `Catalog.services`, or anything else that `inbound_ports` reads
    endpoints: frozenset[ServiceKey] = frozenset()
    records: bool = False  # `record_of` may answer otherwise for a proxy


class Catalog:
    def __init__(self, trust_domain: str) -> None:
        self.services: dict[ServiceKey, Service] = {}  # where two compete, the first wins
        self._trust_domain = trust_domain
        self._endpoints: dict[ServiceKey, tuple[Endpoint, ...]] = {}
        self._config = Config([])

    def endpoints_of(self, key: ServiceKey) -> tuple[Endpoint, ...]:
        """Sorted."""
        return self._endpoints.get(key, ())

    def record_of(self, claims: Claims) -> Workload | None:
        _, namespace, account = claims.identity
        own = [
            item
            for item in self._config.all(WorkloadEntry)
            if (item.key.namespace, item.spec.service_account or "default") == (namespace, account)
        ]
        named = [item for item in own if item.key.name == claims.name]
        found = named or [item for item in own if item.spec.address in claims.addresses]
        records = [
            Workload(
                namespace,
                pairs_of(item.spec.labels | item.labels),
                item.spec.locality,
                tuple(sorted(item.spec.ports.items())),
            )
            for item in found
        ]
        # Workloads of one account can share a host.
        return max(records, key=lambda item: len({*item.labels} & {*claims.labels}), default=None)

    def inbound_ports(
        self, workload: Workload, addresses: tuple[str, ...]
    ) -> tuple[InboundPort, ...]:
        """Sorted, and each number once."""
        found = {
            endpoint.port: port.protocol
            for key, service in self.services.items()
            for endpoint in self.endpoints_of(key) or service.members
            if key[0] == workload.namespace and endpoint.address in addresses
            for port in service.ports
            if port.number == endpoint.service_port
        }
        return tuple(InboundPort(*item) for item in sorted(found.items()))

    def update(self, config: Config) -> Changes:
        services: dict[ServiceKey, Service] = {}
        endpoints: dict[ServiceKey, tuple[Endpoint, ...]] = {}
        self._config = config
        for item in config.all(ServiceEntry):
            for service, members in self._services_of(item):
                if older := services.get(service.key):
                    ports = {port.number: port for port in (*service.ports, *older.ports)}
                    identities = tuple(sorted({*older.identities, *service.identities}))
                    service = older._replace(ports=tuple(ports.values()), identities=identities)
                members = tuple(sorted({*endpoints.get(service.key, ()), *members}))
                endpoints[service.key] = members
                is_static = service.resolution == "STATIC"
                services[service.key] = service if is_static else service._replace(members=members)
        moved = frozenset(key for key in endpoints if endpoints[key] != self.endpoints_of(key))
        self.services, self._endpoints = services, endpoints
        return Changes(True, moved, True)

    def _services_of(
        self, item: ConfigResource[ServiceEntry]
    ) -> Iterator[tuple[Service, tuple[Endpoint, ...]]]:
        spec, namespace = item.spec, item.key.namespace
        members = [(entry, entry.labels) for entry in spec.endpoints]
        if spec.workload_selector:
            members = [
                (other.spec, labels)
                for other in self._config.all(WorkloadEntry)
                if other.key.namespace == namespace
                and selects(
                    spec.workload_selector.labels, labels := other.spec.labels | other.labels
                )
            ]
        members = [
            pair for pair in members if spec.resolution != "STATIC" or is_ip(pair[0].address)
        ]
        accounts = {entry.service_account for entry, _ in members} - {""}
        identities = {
            f"spiffe://{self._trust_domain}/ns/{namespace}/sa/{name}" for name in accounts
        }
        ports = [port for port in spec.ports if protocol_named(port.protocol) is not Protocol.UDP]
        for host in map(str.lower, spec.hosts):
            if spec.resolution.startswith("DNS") and not (spec.endpoints or spec.workload_selector):
                members = [(WorkloadEntry(address=host), {})]
            endpoints = tuple(
                Endpoint(
                    port.number,
                    entry.address,
                    entry.ports.get(port.name) or port.target_port or port.number,
                    pairs_of(labels),
                    entry.locality,
                    entry.weight or 1,
                    labels.get("security.istio.io/tlsMode", entry.service_account and "istio")
                    == "istio",
                )
                for entry, labels in members
                for port in ports
            )
            service = Service(
                namespace,
                host,
                tuple(
                    Port(port.name, port.number, protocol_named(port.protocol)) for port in ports
                ),
                spec.addresses,
                spec.resolution,
                spec.location == "MESH_INTERNAL",
                spec.export_to,
                tuple(sorted(identities | set(spec.subject_alt_names))),
            )
            yield service, endpoints
