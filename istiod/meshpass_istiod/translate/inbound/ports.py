"""Decides which ports a proxy serves for its application, and to whom."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from meshpass._internal.addresses import Address, is_loopback
from meshpass._internal.sidecar import ports as proxy_ports
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table, table_of
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.destination_rule.spec import TrafficPolicy
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader
from meshpass_istiod.config.sidecar import Ingress, Sidecar
from meshpass_istiod.ir.clusters import PASSTHROUGH_POOL, LocalSettings
from meshpass_istiod.ir.listeners import OTHER_PORTS, WILDCARDS, InboundOptions, Mtls, ServedPort
from meshpass_istiod.model.services import InboundPort, Workload
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.xds.generators.clusters.local import (
    application_cluster,
    original_destination_cluster,
)
from meshpass_istiod.xds.generators.listeners.inbound import inbound_listener, virtual_inbound

_PASSTHROUGH_CLUSTER = "InboundPassthroughCluster"


class InboundWorkload(NamedTuple):
    """All that a sidecar's inbound configuration needs to know about its workload."""

    workload: Workload
    addresses: tuple[str, ...]
    captured: bool
    ports: tuple[InboundPort, ...]  # that services lead to
    counts_requests: bool = False
    client_cert_header: ClientCertHeader = ClientCertHeader()
    trusted_proxies: int = 0
    favours_identities: bool = False  # in its authorization policies


@dataclass(eq=False)
class Inbound:
    """The inbound resources of one sidecar, and the warnings from building them."""

    inputs: object = None  # all that they are built from
    clusters: list[Resource] = field(default_factory=list)
    listeners: list[Resource] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    # These are of the ports that a service or a Sidecar names.
    protocols: set[Protocol] = field(default_factory=set)

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {
            type_urls.CLUSTER: table_of(self.clusters),
            type_urls.LISTENER: table_of(self.listeners),
        }


def inbound_resources(
    host: InboundWorkload, sidecar: Sidecar, scope: SidecarScope, last: Inbound | None = None
) -> Inbound:
    """Returns `last` if nothing that it was built from has changed, as after most pushes."""
    # A rule that selects workloads is for their own calls alone.
    rules, anyone = scope.rules.destination_rules, scope.scope_key._replace(labels=())
    policies = {
        port.number: rules.policy_for(anyone, service, port.service_port)
        for port in host.ports
        if (service := scope.services.get(port.service))
    }
    inputs = (scope.rules, host, sidecar, policies)
    if last and last.inputs == inputs:
        return last
    builder = _InboundBuilder(host, scope.rules, policies)
    for ingress in sidecar.ingress:
        builder.add_ingress(ingress)
    if host.captured:
        for port in () if sidecar.ingress else host.ports:
            builder.add_service_port(port.number, port.protocol)
        builder.add_capture_listener()
    builder.inbound.inputs = inputs
    return builder.inbound


class _InboundBuilder:
    """Collects a sidecar's inbound listeners and clusters, one port at a time."""

    def __init__(
        self, host: InboundWorkload, rules: Rules, policies: Mapping[int, TrafficPolicy]
    ) -> None:
        self.inbound = Inbound()
        self._host = host
        self._security = rules.security
        self._defaults = LocalSettings(rules.mesh.connect_timeout, rules.mesh.tcp_keepalive)
        self._policies = policies
        self._tls_defaults = rules.mesh.tls_defaults
        self._ip_versions = tuple(sorted(set(map(_ip_version, host.addresses))))
        self._options = InboundOptions(
            rules.trust_domains,
            rules.paths,
            host.counts_requests,
            rules.mesh.mesh_mtls,
            host.client_cert_header,
            host.trusted_proxies,
            rules.mesh.federated_domains,
        )
        self._services = {port.number: port.service for port in host.ports}
        self._captured: dict[int, ServedPort] = {}

    def add_service_port(self, number: int, protocol: Protocol) -> None:
        if protocol is not Protocol.UDP and number != proxy_ports.INBOUND_CAPTURE:
            port = self._captured[number] = self._port(number, protocol, f"inbound|{number}||")
            self._pass_on(port)

    def add_ingress(self, ingress: Ingress) -> None:
        number, protocol = ingress.port.number, ingress.application_protocol
        is_bound, application = ingress.binds_its_port(self._host.captured), self._target(ingress)
        bind = Address(ingress.bind or self._host.addresses[0], number)
        if protocol is Protocol.UDP:
            self._skip(number, "is UDP, which is never proxied")
        elif number in (proxy_ports.BOUND if is_bound else [proxy_ports.INBOUND_CAPTURE]):
            self._skip(number, "is one of the proxy's own")
        elif application is None and is_bound:
            self._skip(number, "needs a defaultEndpoint, as it is not captured")
        elif application is None:
            port = self._captured[number] = self._ingress_port(ingress)
            self._pass_on(port)
        elif is_bound and _leads_back(application, bind):
            self._skip(number, "is its own defaultEndpoint")
        else:
            port = self._ingress_port(ingress)
            self._forward(port, application)
            if is_bound:
                self.inbound.listeners.append(inbound_listener(bind.host, port, self._options))
            else:
                self._captured[number] = port

    def add_capture_listener(self) -> None:
        others = self._port(OTHER_PORTS, Protocol.SNIFFED, _PASSTHROUGH_CLUSTER)
        self._pass_on(others)
        for number in self._security.ports_named_in(self._host.workload.namespace):
            if number not in self._captured and number != proxy_ports.INBOUND_CAPTURE:
                port = self._port(number, Protocol.SNIFFED, _PASSTHROUGH_CLUSTER)
                if port.mtls is not others.mtls:
                    self._captured[number] = port
        ports = tuple(port for _, port in sorted(self._captured.items()))
        self.inbound.listeners.append(
            virtual_inbound(self._ip_versions, ports, others, self._options)
        )

    def _port(self, number: int, protocol: Protocol, cluster: str) -> ServedPort:
        mtls = self._security.mtls_of(self._host.workload, number)
        if cluster != _PASSTHROUGH_CLUSTER:
            self.inbound.protocols.add(protocol)
        return ServedPort(number, protocol, cluster, mtls)

    def _ingress_port(self, ingress: Ingress) -> ServedPort:
        number = ingress.port.number
        port = self._port(number, ingress.application_protocol, f"inbound|{number}||")
        if not ingress.tls:
            return port
        if port.mtls is not Mtls.DISABLE:
            text = f"ingress port {number} has tls, but its PeerAuthentication is not DISABLE"
            effect = "callers with a sidecar use the mesh's mTLS in its place"
            if port.mtls is Mtls.STRICT:
                effect = "under STRICT the port takes only the mesh's mTLS"
            self.inbound.warnings.append(Code.OVERRULED.at(None, (), text, effect=effect))
        if port.mtls is Mtls.STRICT:
            return port
        return port._replace(
            tls=ingress.tls,
            tls_defaults=self._tls_defaults,
            guards_identities=ingress.tls.verifies_clients and self._host.favours_identities,
        )

    def _target(self, ingress: Ingress) -> Address | str | None:
        application = ingress.application()
        if not isinstance(application, Address) or application.host not in WILDCARDS.values():
            return application
        version, own = _ip_version(application.host), self._host.addresses
        alike = (address for address in own if _ip_version(address) == version)
        return Address(next(alike, own[0]), application.port)

    def _settings(self, port: ServedPort) -> LocalSettings:
        """A DestinationRule's connection pool also binds the server's proxy."""
        if port.cluster == _PASSTHROUGH_CLUSTER:
            return self._defaults._replace(pool=PASSTHROUGH_POOL)
        if (policy := self._policies.get(port.number)) is None:
            return self._defaults
        pool = policy.connection_pool or self._defaults.pool
        return self._defaults._replace(pool=pool, retry_budget=policy.retry_budget)

    def _pass_on(self, port: ServedPort) -> None:
        service = self._services.get(port.number, "")
        self.inbound.clusters.append(
            original_destination_cluster(
                port.cluster, port.protocol, self._ip_versions, service, self._settings(port)
            )
        )

    def _forward(self, port: ServedPort, application: Address | str) -> None:
        evades_capture: tuple[int, ...] = ()
        if self._host.captured and isinstance(application, Address):
            evades_capture = (
                () if is_loopback(application.host) else (_ip_version(application.host),)
            )
        service = self._services.get(port.number, "")
        self.inbound.clusters.append(
            application_cluster(
                port.cluster,
                application,
                port.protocol,
                evades_capture,
                service,
                self._settings(port),
            )
        )

    def _skip(self, number: int, reason: str) -> None:
        self.inbound.warnings.append(
            Code.PORT_UNUSABLE.at(None, (), f"ingress port {number} {reason}")
        )


def _ip_version(address: str) -> int:
    return 6 if ":" in address else 4


def _leads_back(application: Address | str, bind: Address) -> bool:
    if isinstance(application, str) or application.port != bind.port:
        return False
    return bind.host in (application.host, WILDCARDS[_ip_version(application.host)])
