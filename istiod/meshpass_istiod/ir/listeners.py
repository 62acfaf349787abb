"""Plans for the listeners of sidecars and gateways."""

from enum import Enum
from typing import NamedTuple

from meshpass._internal.addresses import Address
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.common.tls_parameters import TlsParameters
from meshpass_istiod.config.gateway.server_tls import ServerTls
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.config.mesh.proxy_headers import ClientCertHeader
from meshpass_istiod.config.mesh.settings import Normalization

WILDCARDS = {4: "0.0.0.0", 6: "::"}
OTHER_PORTS = 0


class Mtls(Enum):
    """The mutual TLS mode of an inbound port, as PeerAuthentications decide it."""

    DISABLE = "DISABLE"
    PERMISSIVE = "PERMISSIVE"
    STRICT = "STRICT"


class TcpUpstream(NamedTuple):
    """The clusters that a TCP proxy filter forwards to, and its limits."""

    clusters: tuple[tuple[str, int], ...]  # with their weights
    idle_timeout: str | None = None
    max_duration: str | None = None
    hashes_source: bool = False


class ServedPort(NamedTuple):
    """One port on which a sidecar accepts connections for its application."""

    number: int  # or OTHER_PORTS
    protocol: Protocol
    cluster: str
    mtls: Mtls
    tls: ServerTls | None = None  # from a Sidecar's ingress; it takes the place of plain text
    tls_defaults: TlsParameters = TlsParameters()
    guards_identities: bool = False  # against the CA that `tls` trusts


class InboundOptions(NamedTuple):
    """The settings that apply to all of a sidecar's inbound ports."""

    trust_domains: tuple[str, ...]
    paths: Normalization
    counts_requests: bool = False
    mesh_mtls: TlsParameters = TlsParameters()
    client_cert_header: ClientCertHeader = ClientCertHeader()
    trusted_proxies: int = 0
    federated_domains: tuple[str, ...] = ()


class ChainMatch(NamedTuple):
    """The match of an outbound filter chain. An empty field matches everything.

    Envoy rejects a listener that has two chains with the same match.
    """

    subnet: str = ""  # in its canonical form
    server_name: str = ""


class OutboundPort(NamedTuple):
    """The plan for one outbound listener of a sidecar."""

    bind: Address
    is_bound: bool
    routes: str  # the name of the routes for HTTP; empty if nothing is read as HTTP
    chains: tuple[tuple[ChainMatch, TcpUpstream], ...]
    otherwise: TcpUpstream | None  # None closes the connection
    paths: Normalization
    counts_requests: bool = False
    is_on_demand: bool = False  # Envoy asks for the hosts and clusters that it lacks


class ConnectionManagerOptions(NamedTuple):
    """The settings that apply to all of a gateway's ports."""

    topology: Topology
    paths: Normalization
    trust_domains: tuple[str, ...]
    mesh_mtls: TlsParameters = TlsParameters()
    tls_defaults: TlsParameters = TlsParameters()
    federated_domains: tuple[str, ...] = ()


class GatewayChain(NamedTuple):
    """One filter chain of a gateway's listener.

    With no routes and no upstream it closes connections, so no wildcard chain gets its names.
    """

    server_names: tuple[str, ...]
    tls: ServerTls | None = None
    routes: str = ""
    upstream: TcpUpstream | None = None


class ProxyCapabilities(NamedTuple):
    """The ways in which a proxy can end refused connections, besides draining a filter chain."""

    reports_connections: bool = False
    authorizes_handshakes: bool = False
