"""RDS: which cluster an HTTP request goes to."""

from functools import lru_cache

from envoy.config.route.v3 import route_components_pb2
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.common.protocols import Protocol
from meshpass_istiod.config.virtual_service.actions import LARGEST_BODY
from meshpass_istiod.ir.routes import Backend, Routing
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.routes.http_routes import envoy_routes
from meshpass_istiod.xds.generators.sharing import shared

_INBOUND_RETRIES: Fields = {"retry_on": "reset-before-request", "num_retries": {"value": 2}}
_UNKNOWN_HOST: Fields = {
    "status": 502,
    "body": {"inline_string": "The Host header names no service on this port.\n"},
}


class VirtualHost:
    """A serialised virtual host.

    It is encoded as a RouteConfiguration of its own. Serialised messages merge when joined, so a
    route configuration is assembled without encoding its hosts again.
    """

    __slots__ = ("__weakref__", "_resource", "domains", "encoded")

    def __init__(self, host: Fields | route_components_pb2.VirtualHost) -> None:
        message = RouteConfiguration(virtual_hosts=[host])
        self.domains: tuple[str, ...] = tuple(message.virtual_hosts[0].domains)
        self.encoded: bytes = message.SerializeToString(deterministic=True)
        self._resource: Resource | None = None

    @property
    def resource(self) -> Resource:
        """It as a resource of VHDS, named by its first domain."""
        if self._resource is None:
            (message,) = RouteConfiguration.FromString(self.encoded).virtual_hosts
            self._resource = Resource(self.domains[0], message)
        return self._resource


@shared
def route_configuration(name: str, hosts: tuple[VirtualHost, ...]) -> Resource:
    """Joins virtual hosts. The cache's key keeps them alive for the next version to reuse."""
    # Under RDS Envoy does not ask that clusters exist: a route to a missing one gives 503.
    head = RouteConfiguration(
        name=name,
        ignore_port_in_host_matching=True,
        max_direct_response_body_size_bytes={"value": LARGEST_BODY},
    )
    parts = [head.SerializeToString(), *(host.encoded for host in hosts)]
    return Resource(name, b"".join(parts), type_urls.ROUTES)


@shared
def virtual_host(name: str, domains: tuple[str, ...], routing: Routing | Backend) -> VirtualHost:
    if isinstance(routing, Backend):
        return _alone(name, domains, envoy_routes(routing))
    message = route_components_pb2.VirtualHost(name=name, domains=domains)
    message.MergeFromString(_nameless(routing))
    return VirtualHost(message)


@lru_cache(maxsize=4)  # the hosts of one VirtualService have the same routes
def _nameless(routing: Routing) -> bytes:
    host = _alone("", (), envoy_routes(routing))
    (message,) = RouteConfiguration.FromString(host.encoded).virtual_hosts
    return bytes(message.SerializeToString())


@shared
def narrowed(host: VirtualHost, domains: tuple[str, ...]) -> VirtualHost:
    """Returns a copy of the virtual host with these domains."""
    (message,) = RouteConfiguration.FromString(host.encoded).virtual_hosts
    message.domains[:] = domains
    return VirtualHost(message)


@shared
def catch_all(passthrough_cluster: str | None) -> VirtualHost:
    """Builds the virtual host for unknown hosts.

    With no cluster to pass them on to, requests for unknown hosts are refused.
    """
    name, action = "block_all", {"direct_response": _UNKNOWN_HOST}
    if passthrough_cluster:
        name, action = "allow_any", {"route": {"cluster": passthrough_cluster, "timeout": {}}}
    return _alone(name, ("*",), [{"name": name, "match": {"prefix": "/"}, **action}])


def inbound_routes(cluster: str, protocol: Protocol) -> Fields:
    # For a retry Envoy would keep a copy of what each gRPC stream has sent.
    retries = None if protocol.is_http2 else _INBOUND_RETRIES
    action = {"cluster": cluster, "timeout": {}, "retry_policy": retries}
    route = {"name": "default", "match": {"prefix": "/"}, "route": action}
    host = {"name": cluster, "domains": ["*"], "routes": [route]}
    return {"name": cluster, "virtual_hosts": [host], "validate_clusters": {"value": False}}


def _alone(name: str, domains: tuple[str, ...], routes: list[Fields]) -> VirtualHost:
    host = {
        "name": name,
        "domains": domains,
        "routes": routes,
        "include_request_attempt_count": True,
    }
    return VirtualHost(host)
