"""Gives the authorization slots to the filter chains that patches have left without them.

A patch can replace a connection manager, a list of filters, a chain or a whole listener. It cannot
name a slot, so a list that has the DENY slot still has the ones that istiod put there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from envoy.config.listener.v3.listener_components_pb2 import Filter
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (  # noqa: E501
    HttpConnectionManager,
    HttpFilter,
)

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.authz import Traffic
from meshpass_istiod.xds.generators.authz.slots import DOMAIN_SLOTS, FilterSlot, slot_filters
from meshpass_istiod.xds.generators.sharing import shared

_CALLER_CHECKS = ("refuse-", *DOMAIN_SLOTS.values())


def restore_slots(listener: Any, plain: Resource) -> None:
    """`plain` is the listener before any patch, or the one that it replaces."""
    original = _chains_of(Listener.FromString(plain.body.value))
    if not any(_has_slots(*found) for chain in original for found in _lists_in(chain)):
        return
    # A gateway may have thousands of chains, so no chain is compared with each of them.
    unchanged, by_tls = set(map(_encoded, original)), defaultdict(list)
    for chain in original:
        by_tls[_encoded(chain.transport_socket)].append(chain)
    for chain in _chains_of(listener):
        if _has_slots(chain.filters, Traffic.TCP) or _encoded(chain) in unchanged:
            continue
        # The chains with these TLS settings say which checks of a caller's certificate it needs.
        alike = by_tls[_encoded(chain.transport_socket)]
        config = chain.filters[-1].typed_config
        if not config.Is(HttpConnectionManager.DESCRIPTOR):
            _insert(chain.filters, Traffic.TCP, alike, with_slots=True)
            continue
        manager = HttpConnectionManager.FromString(config.value)
        if not _has_slots(manager.http_filters, Traffic.HTTP):
            _insert(chain.filters, Traffic.TCP, alike, with_slots=False)
        for filters in (
            manager.http_filters,
            *filter(None, (x.filters for x in manager.upgrade_configs)),
        ):
            if not _has_slots(filters, Traffic.HTTP):
                _insert(filters, Traffic.HTTP, alike, with_slots=True)
                config.Pack(manager, deterministic=True)


@shared
def in_place_of(added: Resource, replaced: tuple[Resource, ...]) -> Resource:
    """Returns a patch's listener with the slots of the listeners whose traffic it may take."""
    listener = Listener.FromString(added.body.value)
    before, port = listener.SerializeToString(), _port_of(listener)
    for plain in replaced:
        if plain.name == added.name or (
            port and port == _port_of(Listener.FromString(plain.body.value))
        ):
            restore_slots(listener, plain)
    return added if listener.SerializeToString() == before else Resource(added.name, listener)


def _encoded(message: Any) -> bytes:
    return bytes(message.SerializeToString(deterministic=True))


def _port_of(listener: Any) -> int:
    return int(listener.address.socket_address.port_value)


def _chains_of(listener: Any) -> list[Any]:
    return [x for x in (*listener.filter_chains, listener.default_filter_chain) if x.filters]


def _lists_in(chain: Any) -> Iterator[tuple[Any, Traffic]]:
    yield chain.filters, Traffic.TCP
    if (config := chain.filters[-1].typed_config).Is(HttpConnectionManager.DESCRIPTOR):
        yield HttpConnectionManager.FromString(config.value).http_filters, Traffic.HTTP


def _has_slots(filters: Any, traffic: Traffic) -> bool:
    return FilterSlot.DENY.name_for(traffic) in (item.name for item in filters)


def _insert(filters: Any, traffic: Traffic, alike: Sequence[Any], *, with_slots: bool) -> None:
    """The checks of the caller go first, and the policies before the filter that forwards."""
    kind = HttpFilter if traffic is Traffic.HTTP else Filter
    lists = (found for chain in alike for found, its in _lists_in(chain) if its is traffic)
    wanted = _CALLER_CHECKS if with_slots else _CALLER_CHECKS[:1]
    first = {x.name: x for found in lists for x in found if x.name.startswith(wanted)}
    for slot in (kind(**fields) for fields in (slot_filters(traffic) if with_slots else ())):
        if slot.name == FilterSlot.RESERVED_HEADERS.name_for(traffic):
            first[slot.name] = slot
        else:
            filters.insert(max(len(filters) - 1, 0), slot)
    for name in reversed([x for x in first if x not in {item.name for item in filters}]):
        filters.insert(0, first[name])
