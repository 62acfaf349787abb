"""The two queries that `istioctl proxy-status` makes over ADS. Neither gives a secret."""

import json
from typing import Any

from envoy.admin.v3 import config_dump_shared_pb2 as dumps
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryResponse
from envoy.service.status.v3.csds_pb2 import ClientConfig

from meshpass import __version__
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request
from meshpass_istiod.admin.status.inspector import sync_of
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.connections.registry import (
    ConnectionRegistry,
)
from meshpass_istiod.xds.generators.fragments import packed
from meshpass_istiod.xds.server.publisher import Publisher
from meshpass_istiod.xds.server.push_stream import Stream

_SYNC, _DUMP = "istio.io/debug/syncz", "istio.io/debug/config_dump"
_STATES = {"synced": "SYNCED", "pending": "STALE", "rejected": "ERROR", "not sent": "NOT_SENT"}


class Istioctl:
    def __init__(
        self, pod_name: str, publisher: Publisher, connections: ConnectionRegistry[Stream]
    ) -> None:
        self._publisher, self._connections = publisher, connections
        self._identifier = json.dumps(
            {"Component": "istiod", "ID": pod_name, "Info": {"version": __version__}}
        )

    def respond(self, request: Request, caller: Caller) -> bytes:
        """A caller outside the root namespace sees only the proxies of its own."""
        assert self._publisher.snapshot
        own, root = caller.identity.namespace, self._publisher.snapshot.rules.mesh.root_namespace
        every = (
            connection.stream for connection in self._connections if connection.stream.is_proxy
        )
        streams = [item for item in every if own in (root, item.node.claims.identity.namespace)]
        found: list[Any] = []
        if request.type_url == _SYNC:
            found = [_client_config(stream) for stream in streams]
        elif request.type_url == _DUMP:
            named = (item for item in streams if str(item.node) in request.resource_names)
            found = next(filter(None, map(_config_dump, named)), [])
        response = DiscoveryResponse(
            type_url=request.type_url,
            version_info="1",
            nonce="1",
            resources=map(packed, found),
            control_plane={"identifier": self._identifier},
        )
        return bytes(response.SerializeToString())


def _client_config(stream: Stream) -> Any:
    node = stream.node
    config = ClientConfig(node={"id": str(node)})
    namespace = node.claims.identity.namespace
    config.node.metadata.update(
        {"NAMESPACE": namespace, "ISTIO_VERSION": node.version, "CLUSTER_ID": node.cluster}
    )
    syncs = {type_url: sync_of(item) for type_url, item in stream.subscriptions.items()}
    # istioctl does not know VHDS, so its state counts as that of the routes.
    if (hosts := syncs.pop(type_urls.VIRTUAL_HOST, None)) and hosts.state != "synced":
        syncs[type_urls.ROUTES] = hosts
    for type_url, sync in sorted(syncs.items()):
        entry = config.generic_xds_configs.add(type_url=type_url, config_status=_STATES[sync.state])
        if sent_at := stream.sent_at.get(type_url):
            entry.last_updated.FromSeconds(int(sent_at))
        if sync.state == "rejected":
            entry.error_state.details = sync.reason
    return config


def _held(stream: Stream, type_url: str) -> dict[str, Any]:
    """Returns the bodies of that type that the proxy should hold, by name."""
    asked = stream.subscriptions.get(type_url)
    return {
        name: item.body
        for table in (stream.tables(type_url) if asked else None) or ()
        for name, item in table.resources.items()
        if asked and (asked.wildcard or name in asked.names)
    }


def _routes(stream: Stream) -> list[Any]:
    """Envoy's own dump has the virtual hosts that it loaded on demand inside their routes."""
    held = _held(stream, type_urls.ROUTES)
    routes = {name: RouteConfiguration.FromString(body.value) for name, body in held.items()}
    for name, body in _held(stream, type_urls.VIRTUAL_HOST).items():
        if (owner := name.partition("/")[0]) in routes:
            routes[owner].virtual_hosts.add().ParseFromString(body.value)
    return list(map(packed, routes.values()))


def _config_dump(stream: Stream) -> list[Any]:
    if not stream.served:
        return []
    clusters = [{"cluster": body} for body in _held(stream, type_urls.CLUSTER).values()]
    routes = [{"route_config": body} for body in _routes(stream)]
    listeners = [
        {"name": Listener.FromString(body.value).name, "active_state": {"listener": body}}
        for body in _held(stream, type_urls.LISTENER).values()
    ]
    return [
        dumps.ClustersConfigDump(dynamic_active_clusters=clusters),
        dumps.ListenersConfigDump(dynamic_listeners=listeners),
        dumps.RoutesConfigDump(dynamic_route_configs=routes),
    ]
