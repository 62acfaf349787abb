"""What Envoy gets in place of a resource that it rejects, so that no restriction is lost with it.

Clusters, assignments and routes need none, as no policy is in them. A gRPC server's routes do.
"""

from typing import Any

from envoy.config.core.v3.base_pb2 import TrafficDirection
from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz.slots import SLOTS, FilterSlot, rbac_filter
from meshpass_istiod.xds.generators.draining.chains import MARKERS
from meshpass_istiod.xds.generators.fragments import extension
from meshpass_istiod.xds.generators.proxyless.grpc_listeners import (
    SERVER_ROUTES,
    all_or_nothing_routes,
)

_HTTP_SLOTS = {slot.name_for(Traffic.HTTP) for slot in SLOTS[Traffic.HTTP]}
_AUDITS = {FilterSlot.AUDIT.name_for(traffic) for traffic in SLOTS}
_OF_THE_SOCKET = ("name", "address", "additional_addresses", "bind_to_port", "enable_reuse_port")
INBOUND_LISTENER = "virtualInbound"
_PLACES = {
    FilterSlot.RESERVED_HEADERS.name_for(Traffic.HTTP): -1,
    INBOUND_LISTENER: -1,
    "virtualOutbound": 1,
}


def safe_order(name: str) -> tuple[int, str]:
    """Sorts resources that are sent apart.

    The filter that removes forged headers comes first, as requests can pass without it. So does
    the inbound listener, as any listener that Envoy takes makes its pod ready. The listener that
    passes unknown traffic on comes last, as it takes a missing listener's traffic.
    """
    return _PLACES.get(name, 0), name


def for_filter(name: str) -> list[Resource]:
    """Refuses everything, unless the rejected filter only audits."""
    if name in _AUDITS:
        return []
    traffic = Traffic.HTTP if name in _HTTP_SLOTS else Traffic.TCP
    admits_nobody = rbac_filter(traffic, rules={"action": "ALLOW"})
    return [Resource(name, TypedExtensionConfig(**extension(name, admits_nobody)))]


def for_routes(name: str) -> list[Resource]:
    """Refuses every call to a gRPC server, whose last routes have its last policies."""
    return [all_or_nothing_routes(False)] if name == SERVER_ROUTES else []


def is_closed(listener: Resource) -> bool:
    found = Listener.FromString(listener.body.value)
    return not any(chain.filters for chain in (*found.filter_chains, found.default_filter_chain))


def for_unknown_listener(rejected: Resource) -> list[Resource]:
    """Refuses everything, as the version that Envoy has from an earlier stream may admit anyone."""
    return [Resource(rejected.name, _closed(Listener.FromString(rejected.body.value)))]


def for_listener(rejected: Resource, held: Resource | None) -> list[Resource]:
    """The listeners to try in turn. `held` is the version that Envoy still has."""
    wanted = Listener.FromString(rejected.body.value)
    closed = _closed(wanted)
    if held is None:
        # With no listener, a bound port refuses. Any other's traffic would pass on in plain text.
        is_bound = wanted.bind_to_port.value or not wanted.HasField("bind_to_port")
        return [] if is_bound else [Resource(rejected.name, closed)]
    old = Listener.FromString(held.body.value)
    narrowed = _narrowed(old, wanted)
    if narrowed == old:
        return []
    is_inbound = wanted.traffic_direction == TrafficDirection.INBOUND
    return [Resource(rejected.name, item) for item in (narrowed, *[closed] * is_inbound)]


def _closed(wanted: Any) -> Any:
    closed = Listener(filter_chains=[FilterChain()])  # a chain with no filters ends a connection
    for field, value in wanted.ListFields():
        if field.name in _OF_THE_SOCKET:
            closed.MergeFrom(Listener(**{field.name: value}))
    return closed


def _narrowed(old: Any, wanted: Any) -> Any:
    """Keeps the old chains that admit callers as the wanted ones do, and closes the others.

    They get the wanted markers, so a new policy or a revocation still ends open connections.
    """
    kept = {_admission(chain): chain for chain in old.filter_chains}
    narrowed = Listener()
    narrowed.CopyFrom(old)
    del narrowed.filter_chains[:]
    for chain in wanted.filter_chains:
        closed = FilterChain(filter_chain_match=chain.filter_chain_match)
        narrowed.filter_chains.append(kept.get(_admission(chain), closed))
        if markers := chain.metadata.filter_metadata.get(MARKERS):
            narrowed.filter_chains[-1].metadata.filter_metadata[MARKERS].CopyFrom(markers)
    return narrowed


def _admission(chain: Any) -> tuple[object, ...]:
    """Policies judge TCP and HTTP differently, and istiod drains a chain by its wanted protocol."""
    parts = chain.filter_chain_match, chain.transport_socket
    is_tcp = any(item.name == FilterSlot.DENY.name_for(Traffic.TCP) for item in chain.filters)
    return is_tcp, *(part.SerializeToString(deterministic=True) for part in parts)
