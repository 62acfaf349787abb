"""Gateway: the ports and hosts that a proxy at the mesh's edge serves."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any, Self

import msgspec

from meshpass_istiod.config.common.protocols import Protocol, protocol_named
from meshpass_istiod.config.conversion import as_list, mappings_in
from meshpass_istiod.config.fields import (
    Labels,
    Model,
    PortNumber,
    is_host_as_written,
    is_ip,
    require,
    require_selector,
)
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.config.mesh.proxy_headers import ClientCertForwarding
from meshpass_istiod.config.suggestions import nearest, respelled

_NAMESPACE = re.compile(r"[*.~]|[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_MUTUAL_MODES = ("MUTUAL", "ISTIO_MUTUAL")


class GatewayPort(Model, frozen=True):
    number: PortNumber
    protocol: str
    name: str = ""
    target_port: int = 0

    def __post_init__(self) -> None:
        is_served = protocol_named(self.protocol) not in (Protocol.UDP, Protocol.SNIFFED)
        require(is_served, "protocol", "expected HTTP, HTTP2, GRPC, GRPC-WEB, HTTPS, TLS or TCP")


class Server(Model, frozen=True):
    """One port of a Gateway, with the hosts that it serves and its TLS."""

    port: GatewayPort
    hosts: tuple[str, ...]  # each may start with the namespace of its VirtualServices
    tls: ServerTls | None = None
    bind: str = ""
    name: str = ""
    default_endpoint: str = ""

    def __post_init__(self) -> None:
        require(self.hosts, "hosts", "name at least one, or '*'")
        for entry in self.hosts:
            namespace, slash, host = entry.rpartition("/")
            is_valid = (is_host_as_written(host) or is_ip(host)) and (
                not slash or _NAMESPACE.fullmatch(namespace)
            )
            require(is_valid, "hosts", f"{entry!r} is not host or namespace/host")
        require(not self.bind or is_ip(self.bind), "bind", "expected an IP address")
        if self.bind:  # two spellings of one address would be two listeners for it
            msgspec.structs.force_setattr(self, "bind", str(ip_address(self.bind)))
        protocol = protocol_named(self.port.protocol)
        if protocol is Protocol.TLS:
            require(self.tls, "tls", f"{self.port.protocol} needs this")
        elif self.tls:
            # Served in plain text, it would not be what its author believes.
            is_redirect = protocol.is_http and self.tls == ServerTls(
                https_redirect=self.tls.https_redirect
            )
            problem = f"{self.port.protocol} is plain text; for TLS the protocol is HTTPS or TLS"
            require(is_redirect, "tls", problem)

    @property
    def is_tls(self) -> bool:
        return protocol_named(self.port.protocol) is Protocol.TLS

    @property
    def is_grpc_web(self) -> bool:
        return protocol_named(self.port.protocol) is Protocol.GRPC_WEB

    @property
    def termination(self) -> ServerTls | None:
        return self.tls if self.tls and self.tls.mode != "PASSTHROUGH" else None

    @property
    def reads_http(self) -> bool:
        is_https = self.port.protocol.upper() == "HTTPS" and bool(self.termination)
        return is_https or protocol_named(self.port.protocol).is_http


class Gateway(Model, frozen=True):
    servers: Annotated[tuple[Server, ...], msgspec.Meta(min_length=1)]
    selector: Labels = {}

    def __post_init__(self) -> None:
        require_selector(self.selector, "selector")


class GatewayPlaceholder(Gateway, frozen=True):
    """Stands in for an invalid Gateway, and closes its hosts that need a client certificate.

    A wildcard server on the same port would otherwise serve them to any client.
    """

    @classmethod
    def in_place_of(cls, spec: Any) -> Self | None:
        if not (servers := tuple(filter(None, map(_closed_server, mappings_in(spec))))):
            return None
        # The labels may be a level too deep, as under a policy's `matchLabels`.
        for labels in mappings_in(respelled(spec, ["selector"]).get("selector")):
            with suppress(ValueError, msgspec.ValidationError):
                return cls(servers=servers, selector=msgspec.convert(labels, Labels))
        return cls(servers=servers)

    @staticmethod
    def read_oversized(spec: dict[str, Any]) -> dict[str, Any]:
        """Picks the hosts that need a client certificate, in one quick pass with no guessing."""
        hosts: dict[tuple[int, str], list[str]] = {}  # by port and bind
        for server in as_list(spec.get("servers")):
            match server:
                case {"tls": {"mode": str(mode)}, "port": {"number": int(number)}} if (
                    mode.upper() in _MUTUAL_MODES
                ):
                    bind = given if isinstance(given := server.get("bind"), str) else ""
                    names = (x for x in as_list(server.get("hosts")) if isinstance(x, str))
                    hosts.setdefault((number, bind), []).extend(names)
        servers = [
            {"port": {"number": number}, "bind": bind, "hosts": names, "tls": {"mode": "MUTUAL"}}
            for (number, bind), names in hosts.items()
        ]
        return {"servers": servers}


def _closed_server(content: dict[str, Any]) -> Server | None:
    if "port" not in (given := respelled(content, Server.__struct_encode_fields__)):
        return None
    modes = (respelled(item, ["mode"]).get("mode") for item in mappings_in(content))
    if not any(mode and nearest(str(mode), _MUTUAL_MODES) for mode in modes):
        return None
    with suppress(KeyError, msgspec.ValidationError):
        hosts = msgspec.convert(as_list(given["hosts"]), list[str])
        names = (host.rpartition("/")[2] for host in hosts)
        number = respelled(given["port"], ["number"]).get("number", given["port"])
        closed = {
            "port": {"number": number, "protocol": "TLS"},
            # No route can bind to these, so each connection is closed.
            "hosts": [
                f"~/{name}"
                for name in names
                if name != "*" and (is_host_as_written(name) or is_ip(name))
            ],
            "bind": given.get("bind", ""),
            "tls": {"mode": "ISTIO_MUTUAL"},
        }
        return msgspec.convert(closed, Server)
    return None


class DownstreamProxyProtocol(Model, frozen=True):
    pass


class Topology(Model, frozen=True):
    """ProxyConfig's `gatewayTopology`: what stands between a gateway and its clients."""

    num_trusted_proxies: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    forward_client_cert_details: ClientCertForwarding = "UNDEFINED"
    proxy_protocol: DownstreamProxyProtocol | None = None
