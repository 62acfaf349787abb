"""Sidecar: which ports a proxy listens on, and which services it can reach."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import force_setattr

from meshpass._internal.addresses import Address
from meshpass_istiod.config.common.protocols import Protocol, protocol_named
from meshpass_istiod.config.conversion import mappings_in
from meshpass_istiod.config.fields import (
    Model,
    PortNumber,
    host_matches,
    is_host,
    is_ip,
    require,
    require_selector,
    without_final_dot,
)
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.config.service_entry import WorkloadSelector
from meshpass_istiod.config.suggestions import nearest

# The agent's sockets and their folders. Envoy would call them as the agent's user, and so hand its
# callers the key. They go by name, as the working directory and links such as /var/run are unknown.
_PROXYS_SOCKETS = frozenset({"workload-spiffe-uds", "credential-uds", ".envoy", "XDS"})


class SidecarPort(Model, frozen=True):
    number: PortNumber
    protocol: str = ""
    name: str = ""
    target_port: int = 0

    def __post_init__(self) -> None:
        protocol_named(self.protocol)


class _Listener(Model, frozen=True, kw_only=True):
    bind: str = ""
    capture_mode: Literal["DEFAULT", "IPTABLES", "NONE"] = "DEFAULT"

    def __post_init__(self) -> None:
        require(not self.bind or is_ip(self.bind), "bind", f"{self.bind!r} is not an IP address")
        if self.bind:  # two spellings of one address would be two listeners for it
            msgspec.structs.force_setattr(self, "bind", str(ip_address(self.bind)))

    def binds_its_port(self, proxy_is_captured: bool) -> bool:
        return self.capture_mode == "NONE" or not proxy_is_captured


class Ingress(_Listener, frozen=True):
    """One inbound port of a Sidecar, and where its traffic goes."""

    port: SidecarPort
    default_endpoint: str = ""
    tls: ServerTls | None = None
    connection_pool: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if tls := self.tls:
            is_tls = protocol_named(self.port.protocol) is Protocol.TLS
            require(is_tls, "tls", "this needs the port's protocol to be HTTPS or TLS")
            ends_tls = tls.mode in ("SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL")
            require(ends_tls, "tls", "expected the mode SIMPLE, MUTUAL or OPTIONAL_MUTUAL")
            has_secret = tls.credentials or tls.ca_cert_credential_name
            require(not has_secret, "tls", "a Sidecar cannot name a Secret; mount its files")
            require(not tls.https_redirect, "tls", "httpsRedirect is only for a Gateway")
        self.application()

    @property
    def application_protocol(self) -> Protocol:
        """What the application is sent, after the proxy has ended any TLS."""
        if self.tls:
            return Protocol.HTTP if self.port.protocol.upper() == "HTTPS" else Protocol.TCP
        return protocol_named(self.port.protocol)

    def application(self) -> Address | str | None:
        """Where the application listens: an address, whose host may be a wildcard, or a path.

        None means wherever the caller was going.
        """
        if not self.default_endpoint:
            return None
        if self.default_endpoint.startswith("unix:///"):
            path = self.default_endpoint.removeprefix("unix://")
            require(len(path.encode()) < 108, "defaultEndpoint", "the socket's path is too long")
            require(
                _PROXYS_SOCKETS.isdisjoint(path.split("/")),
                "defaultEndpoint",
                "this is one of the proxy's own sockets; name the application's",
            )
            return path
        try:
            host, port = Address.parse(self.default_endpoint)
        except ValueError:
            host, port = "", 0
        require(
            port and host in ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"),
            "defaultEndpoint",
            "expected 127.0.0.1:PORT, [::1]:PORT, 0.0.0.0:PORT, [::]:PORT or unix:///PATH",
        )
        return Address("127.0.0.1" if host == "localhost" else host or "0.0.0.0", port)


class Egress(_Listener, frozen=True):
    hosts: tuple[str, ...]
    port: SidecarPort | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.hosts, "hosts", "name at least one, as namespace/host")
        entries = []
        for entry in self.hosts:
            namespace, _, written = entry.partition("/")
            host = without_final_dot(written)
            require(namespace and is_host(host), "hosts", f"{entry!r} is not namespace/host")
            entries.append(f"{namespace}/{host}")
        force_setattr(self, "hosts", tuple(entries))

    def namespaces(self, own_namespace: str) -> set[str]:
        """Returns the namespaces that it may import from. `*` stands for all."""
        scopes = (entry.partition("/")[0] for entry in self.hosts)
        return {own_namespace if scope == "." else scope for scope in scopes}

    def imports(self, namespace: str, host: str, own_namespace: str) -> bool:
        scopes = ("*", namespace, ".") if namespace == own_namespace else ("*", namespace)
        return any(
            scope in scopes and host_matches(pattern.lower(), host)
            for scope, _, pattern in (entry.partition("/") for entry in self.hosts)
        )


class OutboundTrafficPolicy(Model, frozen=True):
    mode: Literal["ALLOW_ANY", "REGISTRY_ONLY"] = "ALLOW_ANY"


class SidecarTrafficPolicy(OutboundTrafficPolicy, frozen=True):
    # This is the enum's zero, which Go clients leave out when they write it.
    mode: Literal["ALLOW_ANY", "REGISTRY_ONLY"] = "REGISTRY_ONLY"
    egress_proxy: Any = None

    def __post_init__(self) -> None:
        require(self.egress_proxy is None, "egressProxy", "not supported")


class Sidecar(Model, frozen=True):
    workload_selector: WorkloadSelector = WorkloadSelector()
    ingress: tuple[Ingress, ...] = ()
    egress: tuple[Egress, ...] = ()
    inbound_connection_pool: Any = None
    outbound_traffic_policy: SidecarTrafficPolicy | None = None

    def __post_init__(self) -> None:
        require_selector(self.workload_selector.labels, "workloadSelector")
        for field, listeners in (("ingress", self.ingress), ("egress", self.egress)):
            numbers = [listener.port and listener.port.number for listener in listeners]
            require(len(set(numbers)) == len(numbers), field, "two listeners have the same port")


def _has_value(content: Any) -> bool:
    return any(map(_has_value, content.values())) if isinstance(content, dict) else bool(content)


class SidecarPlaceholder(Sidecar, frozen=True):
    """Stands in for an invalid Sidecar: whatever it selects can reach nothing."""

    egress: tuple[Egress, ...] = (Egress(hosts=("~/*",)),)
    outbound_traffic_policy: SidecarTrafficPolicy | None = SidecarTrafficPolicy()
    has_clear_selector: bool = False  # if not, it selects its whole namespace
    may_be_default: bool = True  # false if it has a selector, even one that cannot be read
    # An ingress may end TLS or lead to a proxy that checks callers, who must not go around it.
    denies_inbound: bool = False

    @classmethod
    def in_place_of(cls, spec: Any) -> Self:
        if not isinstance(spec, dict):
            return cls(denies_inbound=True)
        meant = {name: nearest(name, Sidecar.__struct_encode_fields__) for name in spec}
        has_ingress = any(
            "defaultEndpoint" in item or "tls" in item for item in mappings_in(spec)
        ) or any(field == "ingress" and spec[name] for name, field in meant.items())
        if "workloadSelector" in spec:
            with suppress(msgspec.ValidationError):
                given = msgspec.convert({"workloadSelector": spec["workloadSelector"]}, Sidecar)
                if given.workload_selector.labels:
                    return cls(
                        workload_selector=given.workload_selector,
                        has_clear_selector=True,
                        may_be_default=False,
                        denies_inbound=has_ingress,
                    )
        selectors = [
            spec[name]
            for name, field in meant.items()
            if field == "workloadSelector" or "selector" in name.lower()
        ]
        return cls(
            # Any field that is not clearly another may be its selector.
            has_clear_selector=not selectors and all(meant.values()),
            may_be_default=not any(map(_has_value, selectors)),
            denies_inbound=has_ingress,
        )
