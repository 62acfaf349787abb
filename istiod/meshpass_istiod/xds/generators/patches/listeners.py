"""Patches a listener, its filter chains and their filters."""

from collections.abc import Iterable, Sequence
from typing import Any

from envoy.config.listener.v3.listener_components_pb2 import Filter, FilterChain, ListenerFilter
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (  # noqa: E501
    HttpConnectionManager,
    HttpFilter,
)
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy

from meshpass._internal.sidecar.ports import INBOUND_CAPTURE, OUTBOUND_CAPTURE
from meshpass._internal.xds.on_demand.names import FETCH_FILTER
from meshpass_istiod.config.envoy_filter.spec import (
    ADDITIONS,
    MERGES,
    TO_ROUTES,
    ApplyTo,
    anchor_of,
)
from meshpass_istiod.config.extensions import EVERY_PORT
from meshpass_istiod.ir.patches import Denial, Patch
from meshpass_istiod.xds.generators.listeners.on_demand import HOLDING_CHAIN
from meshpass_istiod.xds.generators.listeners.outbound import ROUTING_FILTERS
from meshpass_istiod.xds.generators.patches.denial import deny
from meshpass_istiod.xds.generators.patches.filter_lists import (
    EXCHANGE,
    HTTP,
    MANAGER,
    NETWORK,
    STATS,
    TCP_PROXY,
    FilterList,
    current_name,
)
from meshpass_istiod.xds.generators.patches.merging import merge, merge_with_sockets, value_of
from meshpass_istiod.xds.generators.patches.routes import patch_routes
from meshpass_istiod.xds.generators.patches.run import PatchRun
from meshpass_istiod.xds.generators.telemetry.traffic_records import skip_periodic_entries

_INBOUND, _OUTBOUND = _VIRTUAL = ("virtualInbound", "virtualOutbound")
_ALPN, _GRPC_STATS, _FAULT, _CORS = "istio.alpn", f"{HTTP}grpc_stats", f"{HTTP}fault", f"{HTTP}cors"
_HTTP_ORDER = (EXCHANGE, _GRPC_STATS, _ALPN, f"{HTTP}set_filter_state", _FAULT, _CORS, STATS)
_NETWORK_ORDER = (EXCHANGE, "istio_authn", f"{NETWORK}ext_authz", f"{NETWORK}rbac", STATS)
# An anchor on one of these chooses the chains that have it, so the others lack nothing.
_OF_SOME_CHAINS = (MANAGER, TCP_PROXY, *_NETWORK_ORDER)
_OF_SOME_LISTENERS = "envoy.filters.listener."


def patch_listener(listener: Any, run: PatchRun) -> bool:
    """Returns False if the listener is removed."""
    for patch in run.of("LISTENER"):
        if patch.operation not in ADDITIONS and _matches_listener(listener, patch):
            run.matched.add(patch)
            if patch.operation == "REMOVE":
                return False
            merge(listener, value_of(patch, listener), patch)
    lost = _patch_listener_filters(listener, run)
    # On demand, virtualOutbound chooses its chains by name, so none can be added or taken away.
    is_fixed = listener.HasField("filter_chain_matcher")
    removed = [x for x in _chains_of(listener) if not _patch_chain(listener, x, run, lost)]
    for chain in removed:
        if is_fixed:
            del chain.filters[:]
        elif chain in listener.filter_chains:
            listener.filter_chains.remove(chain)
        else:
            listener.ClearField("default_filter_chain")
    for patch in run.of("FILTER_CHAIN"):
        if patch.operation in ADDITIONS and not is_fixed and _matches_listener(listener, patch):
            run.matched.add(patch)
            listener.filter_chains.append(FilterChain.FromString(patch.value))
    return True


def deny_ports(listener: Any, denials: Iterable[Denial]) -> None:
    for ports, is_http_only in denials:
        for chain in _chains_of(listener):
            port = listener.address.socket_address.port_value
            if listener.name == _INBOUND:
                port = chain.filter_chain_match.destination_port.value
            if EVERY_PORT in ports or port in ports:
                deny(chain, is_http_only=is_http_only)
            elif not port:
                deny(chain, is_http_only=is_http_only, only_ports=ports)


def _chains_of(listener: Any) -> list[Any]:
    """A held connection meets its filters in the listener that it goes on to."""
    chains = (*listener.filter_chains, listener.default_filter_chain)
    return [chain for chain in chains if chain.filters and chain.name != HOLDING_CHAIN]


def _patch_listener_filters(listener: Any, run: PatchRun) -> list[Patch]:
    """Returns the patches whose anchor is missing."""
    if not (patches := [x for x in run.of("LISTENER_FILTER") if _matches_listener(listener, x)]):
        return []
    filters = FilterList(listener.listener_filters, ListenerFilter)
    missing = filters.apply(patches, run)
    _replace(listener.listener_filters, filters.filters)
    return [x for x in missing if x.listener.port_number or not _is_usual_anchor(x)]


def _patch_chain(listener: Any, chain: Any, run: PatchRun, lost: Sequence[Patch]) -> bool:
    """Returns False if the chain is removed."""
    name = _istios_name_for(listener, chain)

    def matching(target: ApplyTo) -> list[Patch]:
        found = (x for x in run.of(target) if _matches_listener(listener, x))
        return [x for x in found if _matches_chain(listener, chain, name, x)]

    for patch in matching("FILTER_CHAIN"):
        if patch.operation == "REMOVE":
            run.matched.add(patch)
            return False
        if patch.operation in MERGES:
            run.matched.add(patch)
            merge_with_sockets(chain, [chain.transport_socket], patch)
    missing = list(lost)
    if patches := matching("NETWORK_FILTER"):
        is_tcp = bool(chain.filters) and chain.filters[-1].name == TCP_PROXY
        absent = (EXCHANGE, "istio_authn", *[STATS] * is_tcp)
        filters = FilterList(chain.filters, Filter, _NETWORK_ORDER, {x: [] for x in absent})
        missing += (x for x in filters.apply(patches, run) if not _is_usual_anchor(x))
        _replace(chain.filters, filters.filters)
    for item in chain.filters:
        if item.typed_config.Is(HttpConnectionManager.DESCRIPTOR):
            missing += _patch_manager(item, matching("HTTP_FILTER"), run)
        elif patches and item.typed_config.Is(TcpProxy.DESCRIPTOR):
            _log_each_connection_once(item.typed_config, patches)
    if guards := [x for x in missing if x.is_guard and run.context != "SIDECAR_OUTBOUND"]:
        run.unanchored.update(guards)
        deny(chain, is_http_only=False)
    return True


def _patch_manager(item: Any, patches: Sequence[Patch], run: PatchRun) -> list[Patch]:
    """Returns the patches whose anchor is missing."""
    manager = HttpConnectionManager.FromString(item.typed_config.value)
    has_own_routes = run.context == "SIDECAR_INBOUND" and manager.HasField("route_config")
    has_own_routes = has_own_routes and any(map(run.of, TO_ROUTES))
    if not (patches or has_own_routes):
        return []
    if has_own_routes:
        patch_routes(manager.route_config, run)
    absent: dict[str, list[Any]] = {EXCHANGE: [], _GRPC_STATS: []}
    absent |= {} if run.context == "SIDECAR_INBOUND" else {_ALPN: []}
    routes = manager.route_config.SerializeToString()
    merged = {_anchor_of(x) for x in patches if x.operation in MERGES}
    for name in (_FAULT, _CORS):
        # An inbound chain has these two only if a patch or a patched route configures them.
        is_needed = name in merged or name.encode() in routes
        absent[name] = [HttpFilter(**x) for x in ROUTING_FILTERS if is_needed and x["name"] == name]
    filters = FilterList(manager.http_filters, HttpFilter, _HTTP_ORDER, absent | {STATS: []})
    names = ("", MANAGER, item.name)
    own = [x for x in patches if current_name(x.listener.filter_chain.filter.name) in names]
    missing = [x for x in patches if x not in own] + filters.apply(own, run)
    found = filters.filters
    if found and found[0].name == FETCH_FILTER and any(x.operation in ADDITIONS for x in own):
        found.insert(-1, found[0])  # a new filter may change the host to one that is not loaded
    _replace(manager.http_filters, found)
    item.typed_config.Pack(manager, deterministic=True)
    return missing


def _log_each_connection_once(config: Any, patches: Iterable[Patch]) -> None:
    """The metrics flush a TCP proxy's logs periodically, which a patch's log did not ask for."""
    proxy = TcpProxy.FromString(config.value)
    values = (Filter.FromString(patch.value).typed_config for patch in patches)
    given = (TcpProxy.FromString(x.value) for x in values if x.Is(TcpProxy.DESCRIPTOR))
    if not any(
        x.HasField("access_log_options") or x.HasField("access_log_flush_interval") for x in given
    ):
        skip_periodic_entries(proxy.access_log if proxy.HasField("access_log_options") else ())
        config.Pack(proxy, deterministic=True)


def _anchor_of(patch: Patch) -> str:
    return current_name(anchor_of(patch.target, patch.listener))


def _is_usual_anchor(patch: Patch) -> bool:
    anchor = _anchor_of(patch)
    return anchor in _OF_SOME_CHAINS or anchor.startswith(_OF_SOME_LISTENERS)


def _replace(field: Any, items: Sequence[Any]) -> None:
    del field[:]
    field.extend(items)


def _matches_listener(listener: Any, patch: Patch) -> bool:
    match = patch.listener
    # On demand, an address may get a copy of a wildcard listener, with its name in `stat_prefix`.
    if match.name and match.name not in (listener.name, listener.stat_prefix):
        return False
    if listener.name in _VIRTUAL and patch.target != "LISTENER":
        return True  # the port is then that of a filter chain
    return match.port_number in (0, listener.address.socket_address.port_value)


def _matches_chain(listener: Any, chain: Any, name: str, patch: Patch) -> bool:
    match, own = patch.listener.filter_chain, chain.filter_chain_match
    port = own.destination_port.value
    protocols = filter(None, match.application_protocols.split(","))
    return (
        (listener.name not in _VIRTUAL or patch.listener.port_number in (0, port))
        and match.destination_port in (0, port)
        and match.name in ("", name)
        and match.sni in ("", *own.server_names)
        and match.transport_protocol in ("", own.transport_protocol)
        and all(item in own.application_protocols for item in protocols)
    )


def _istios_name_for(listener: Any, chain: Any) -> str:
    port = chain.filter_chain_match.destination_port.value
    if listener.name == _OUTBOUND:
        is_loop = port == OUTBOUND_CAPTURE or chain.name == "loop"
        return f"{_OUTBOUND}-{'blackhole' if is_loop else 'catchall-tcp'}"
    if listener.name != _INBOUND:
        return str(chain.name or listener.name)
    if port == INBOUND_CAPTURE:
        return f"{_INBOUND}-blackhole"
    if port:
        return f"{listener.address.socket_address.address}_{port}"
    return f"{_INBOUND}-catchall-http" if chain.filters[-1].name == MANAGER else _INBOUND
