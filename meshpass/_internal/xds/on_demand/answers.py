"""Makes the resources that answer a name, mostly out of those of the full configuration."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf.any_pb2 import Any as AnyMessage

from meshpass._internal.addresses import Address
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.resource import VERSION_SUFFIX, Resource, content_version
from meshpass._proto import discovery_pb2
from meshpass._proto.routing_pb2 import (
    Cluster,
    Listener,
    ProxyProtocolUpstreamTransport,
    RouteConfiguration,
    VirtualHost,
)

_CACHED = 8192  # proxies that call one service share its answer
_PRACTICALLY_NONE = {"seconds": 365 * 24 * 3600}
_UNLIMITED = {"value": 2**32 - 1}


def _packed(name: str, value: bytes = b"") -> AnyMessage:
    return AnyMessage(type_url=type_urls.ENVOY + name, value=value)


_NOT_FETCHING = {names.FETCH_FILTER: _packed("extensions.filters.http.on_demand.v3.PerRouteConfig")}
_RAW_BUFFER = _packed("extensions.transport_sockets.raw_buffer.v3.RawBuffer")
_READING_PROXY_PROTOCOL = {
    "name": "envoy.filters.listener.proxy_protocol",
    "typed_config": _packed("extensions.filters.listener.proxy_protocol.v3.ProxyProtocol"),
}
_WITH_PROXY_PROTOCOL = _packed(
    "extensions.transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport",
    ProxyProtocolUpstreamTransport(
        config={}, transport_socket={"name": "raw_buffer", "typed_config": _RAW_BUFFER}
    ).SerializeToString(),
)


@lru_cache(_CACHED)
def empty_routes(name: str, *, is_alternate: bool) -> Resource:
    """Builds the routes of a port, whose virtual hosts all come by VHDS.

    The two forms work alike. A change to the other makes Envoy replace its VHDS subscription.
    """
    timeout = _PRACTICALLY_NONE if is_alternate else {}
    from_ads: dict[str, Any] = {"ads": {}, "initial_fetch_timeout": timeout}
    routes = RouteConfiguration(
        name=name,
        vhds={"config_source": from_ads},
        ignore_port_in_host_matching=True,
        max_direct_response_body_size_bytes={"value": names.LARGEST_BODY},
    )
    found = Resource(name, routes, type_urls.ROUTES)
    found.version += VERSION_SUFFIX * is_alternate
    return found


def placeholder(routes: str, answered: frozenset[str], edition: int = 0) -> Resource:
    """Builds the virtual host that no request matches.

    Its arrival ends a listener's warming, and its aliases resume the requests that asked for them.
    """
    found = Resource(name := f"{routes}/{names.PLACEHOLDER}", _bare(name), type_urls.VIRTUAL_HOST)
    aliases = sorted(answered)
    found.version = content_version(f"{item}\n".encode() for item in (*aliases, edition))
    entry = discovery_pb2.Resource(
        name=name, aliases=aliases, version=found.version, resource=found.body
    )
    response = discovery_pb2.DeltaDiscoveryResponse(resources=[entry])
    vars(found)["delta_entry"] = response.SerializeToString()
    return found


@lru_cache(_CACHED)
def _bare(name: str) -> bytes:
    return bytes(VirtualHost(name=name, domains=[names.PLACEHOLDER]).SerializeToString())


@lru_cache(_CACHED)
def host_alone(full: Resource, routes: str, host: str, *, fetches: bool) -> Resource:
    """Returns the virtual host for that one domain, as a wildcard would hide unloaded hosts.

    Unless it `fetches`, a request for a missing cluster fails at once.
    """
    message = VirtualHost.FromString(full.body.value)
    message.name = names.loaded_host(routes, host)  # Envoy removes a virtual host by this name
    message.domains[:] = [host]
    if not fetches:
        message.MergeFrom(VirtualHost(typed_per_filter_config=_NOT_FETCHING))
    return Resource(message.name, message, type_urls.VIRTUAL_HOST)


@lru_cache(2**15)
def host_of_whole(full: Resource, routes: str) -> Resource:
    name = f"{routes}/{full.name}"
    renamed = full.body.value + VirtualHost(name=name).SerializeToString()
    return Resource(name, renamed, type_urls.VIRTUAL_HOST)


@lru_cache(_CACHED)
def routes_not_fetching(full: Resource) -> Resource:
    """Returns routes in which a request for a missing cluster fails at once."""
    addition = RouteConfiguration(typed_per_filter_config=_NOT_FETCHING).SerializeToString()
    return Resource(full.name, full.body.value + addition, type_urls.ROUTES)


@lru_cache(_CACHED)
def listener_at(wildcard: Resource, address: Address) -> Resource:
    """Returns a wildcard listener for one address, as it would hide the unloaded listeners."""
    message = Listener.FromString(wildcard.body.value)
    message.stat_prefix = message.stat_prefix or message.name
    message.name = names.listener_name(address)
    message.address.socket_address.address = address.host
    return Resource(message.name, message, type_urls.LISTENER)


@lru_cache(_CACHED)
def empty_cluster(name: str) -> Resource:
    """Builds a cluster with no endpoints, which ends Envoy's wait for that name."""
    return Resource(name, Cluster(name=name, alt_stat_name="meshpass|empty;"), type_urls.CLUSTER)


@lru_cache(16)
def closing_resume_listener(socket: str) -> Resource:
    return resume_listener(socket, [{"name": "holding"}])


def resume_listener(socket: str, otherwise: Iterable[Any]) -> Resource:
    """Hands each held connection to the listener for its destination, or else to these chains."""
    listener = Listener(
        name=names.RESUME_LISTENER,
        stat_prefix="meshpass_resume",
        address={"pipe": {"path": socket, "mode": 0o600}},
        enable_reuse_port={"value": False},
        use_original_dst={"value": True},
        listener_filters=[_READING_PROXY_PROTOCOL],
        filter_chains=otherwise,
    )
    return Resource(listener.name, listener, type_urls.LISTENER)


def resume_cluster(name: str, socket: str) -> Resource:
    """Builds the cluster that takes a held connection back to Envoy, with both its addresses."""
    endpoint = {"endpoint": {"address": {"pipe": {"path": socket}}}}
    limits = {"max_connections": _UNLIMITED, "max_pending_requests": _UNLIMITED}
    cluster = Cluster(
        name=name,
        alt_stat_name=names.RESUME_STATS,
        load_assignment={"cluster_name": name, "endpoints": [{"lb_endpoints": [endpoint]}]},
        circuit_breakers={"thresholds": [limits]},
        transport_socket={"name": "proxy_protocol", "typed_config": _WITH_PROXY_PROTOCOL},
    )
    return Resource(name, cluster, type_urls.CLUSTER)
