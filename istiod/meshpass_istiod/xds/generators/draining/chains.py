"""The filter chains of a finished listener that enforce policies, and whom each one admits."""

from enum import Enum
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import DownstreamTlsContext

from meshpass._internal.xds import secret_names
from meshpass._internal.xds.resource import Resource, content_version
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.ir.connection_conditions import (
    Condition,
    ConditionSubject,
    Test,
    all_of,
    given,
)
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters
from meshpass_istiod.xds.generators.authz.slots import FilterSlot
from meshpass_istiod.xds.generators.sharing import shared

HttpManager = http_connection_manager_pb2.HttpConnectionManager

MARKERS = "meshpass"  # in a chain's metadata, where any change makes Envoy drain it
_ORIGINAL_DST, _PROXY_PROTOCOL = ".OriginalDst", ".ProxyProtocol"  # a patch may give any name


class Peers(Enum):
    """Whose certificates a chain asks for."""

    NONE = "none"
    MESH = "mesh"  # each has exactly one SPIFFE id
    FOREIGN = "foreign"


class PolicyChain(NamedTuple):
    """A filter chain that enforces authorization, and what is known of its connections."""

    key: str  # the same for as long as the chain takes the same connections
    position: int
    traffic: Traffic
    peers: Peers
    port: str | None  # None if it takes several
    # A plain-text connection stays here when its port gets chains of its own, and STRICT.
    strict_ports: frozenset[str] = frozenset()
    has_usual_proxy: bool = True  # an EnvoyFilter may have replaced its last filter
    caller_names_port: bool = False  # by the PROXY protocol

    def is_reported_by(self, proxy: ProxyCapabilities) -> bool:
        """A report names ports and the mesh's identities, so on other chains it would not help.

        It comes from Envoy's stats logger, which must get no text that a stranger chooses.
        """
        if self.caller_names_port:
            return False
        can_report = proxy.reports_connections and self.has_usual_proxy
        return can_report and (self.peers is Peers.MESH or self.port is None)

    def admitted_by(self, filters: AuthorizationFilters) -> Condition:
        if self not in (known := _ADMITTED.setdefault(filters, {})):
            peer, closed = "" if self.peers is Peers.NONE else None, self.strict_ports
            admitted = given(filters.admitted[self.traffic], port=self.port, peer=peer)
            known[self] = all_of(
                [admitted, not closed or Test(ConditionSubject.PORT, closed, True)]
            )
        return known[self]


_ADMITTED: WeakKeyDictionary[AuthorizationFilters, dict[PolicyChain, Condition]] = (
    WeakKeyDictionary()
)


class PolicyListener:
    """A finished listener, with those of its filter chains that enforce authorization."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        listener = Listener.FromString(resource.body.value)
        strict_ports = _strict_ports(listener)
        self.chains: list[PolicyChain] = []
        for index, chain in enumerate(listener.filter_chains):
            if traffic := _authorized_traffic(chain):
                parts = (
                    listener.name,
                    traffic.value,
                    chain.filter_chain_match.SerializeToString().hex(),
                )
                key = content_version(part.encode() for part in parts)[:10]
                peers, port = peers_of(chain), _port_of(listener, chain)
                closed = strict_ports if (peers, port) == (Peers.NONE, None) else frozenset()
                proxy = HttpManager if traffic is Traffic.HTTP else TcpProxy
                is_usual = chain.filters[-1].typed_config.Is(proxy.DESCRIPTOR)
                is_named = port is None and _has_filter(listener, _PROXY_PROTOCOL)
                self.chains.append(
                    PolicyChain(key, index, traffic, peers, port, closed, is_usual, is_named)
                )


policy_listener = shared(PolicyListener)


def _authorized_traffic(chain: Any) -> Traffic | None:
    names = {item.name for item in chain.filters}
    for item in chain.filters:
        if item.typed_config.Is(HttpManager.DESCRIPTOR):
            names.update(
                x.name for x in HttpManager.FromString(item.typed_config.value).http_filters
            )
    return next(
        (traffic for traffic in Traffic if FilterSlot.DENY.name_for(traffic) in names), None
    )


def peers_of(chain: Any) -> Peers:
    chain.transport_socket.typed_config.Unpack(common := DownstreamTlsContext())
    checks = common.common_tls_context.combined_validation_context
    if not (roots := checks.validation_context_sds_secret_config.name):
        return Peers.NONE
    is_mesh = roots == secret_names.ROOTS and common.require_client_certificate.value
    return Peers.MESH if is_mesh else Peers.FOREIGN


def _port_of(listener: Any, chain: Any) -> str | None:
    if chain.filter_chain_match.HasField("destination_port"):
        return str(chain.filter_chain_match.destination_port.value)
    if _has_filter(listener, _ORIGINAL_DST, _PROXY_PROTOCOL):
        return None
    return str(listener.address.socket_address.port_value)


def _has_filter(listener: Any, *types: str) -> bool:
    return any(item.typed_config.type_url.endswith(types) for item in listener.listener_filters)


def _strict_ports(listener: Any) -> frozenset[str]:
    matches = [chain.filter_chain_match for chain in listener.filter_chains]
    with_tls, in_plain_text = (
        {
            str(match.destination_port.value)
            for match in matches
            if match.HasField("destination_port") and match.transport_protocol == transport
        }
        for transport in ("tls", "raw_buffer")
    )
    return frozenset(with_tls - in_plain_text)
