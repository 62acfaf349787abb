"""Finds the service clusters and the routes that a resource refers to."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.on_demand.names import SERVICE_CLUSTER
from meshpass._internal.xds.resource import Resource
from meshpass._proto.routing_pb2 import (
    HttpConnectionManager,
    Listener,
    RouteConfiguration,
    TcpProxy,
    VirtualHost,
)


class References(NamedTuple):
    """What one listener, route configuration or virtual host needs."""

    clusters: frozenset[str]  # that it routes to
    mirrors: frozenset[str] = frozenset()  # which Envoy never asks for
    routes: frozenset[str] = frozenset()


_known: WeakKeyDictionary[Resource, References] = WeakKeyDictionary()


def references_of(resource: Resource) -> References:
    if (found := _known.get(resource)) is None:
        body = resource.body
        if body.type_url == type_urls.LISTENER:
            found = _of_listener(Listener.FromString(body.value))
        elif body.type_url == type_urls.ROUTES:
            found = _of_hosts(RouteConfiguration.FromString(body.value).virtual_hosts)
        else:
            found = _of_hosts([VirtualHost.FromString(body.value)])
        _known[resource] = found
    return found


def clusters_in(resource: Resource) -> frozenset[str]:
    found = references_of(resource)
    return found.clusters | found.mirrors


def _of_listener(listener: Any) -> References:
    proxies, routes = [], set()
    for chain in (*listener.filter_chains, listener.default_filter_chain):
        for config in (item.typed_config for item in chain.filters):
            if config.type_url.endswith(".TcpProxy"):
                proxies.append(TcpProxy.FromString(config.value))
            elif config.type_url.endswith(".HttpConnectionManager"):
                routes.add(HttpConnectionManager.FromString(config.value).rds.route_config_name)
    return References(_destinations(proxies), routes=frozenset(routes - {""}))


def _of_hosts(hosts: Iterable[Any]) -> References:
    actions = [route.route for host in hosts for route in host.routes]
    mirrors = (item.cluster for action in actions for item in action.request_mirror_policies)
    return References(_destinations(actions), frozenset(mirrors))


def _destinations(actions: Iterable[Any]) -> frozenset[str]:
    """A route's action and a TCP proxy have the same two fields."""
    found = set()
    for action in actions:
        if cluster := action.cluster:
            found.add(cluster)
        else:
            found.update(item.name for item in action.weighted_clusters.clusters)
    return frozenset(name for name in found if name.startswith(SERVICE_CLUSTER))
