"""Decides where a request or a connection goes, once a listener has it."""

from collections.abc import Sequence
from typing import NamedTuple

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.generators.routes import Target, outbound_routes
from meshpass_istiod.discovery.scope import Imports, Scope
from meshpass_istiod.model.services import Service, cluster_name

PASSTHROUGH_CLUSTER = "PassthroughCluster"
BLACK_HOLE_CLUSTER = "BlackHoleCluster"


class OpaqueRoute(NamedTuple):
    """For a connection that is not read as HTTP."""

    clusters: tuple[tuple[str, int], ...]  # with their weights
    server_names: tuple[str, ...] = ()
    subnets: tuple[str, ...] = ()  # of the original destination


def http_routes(
    scope: Scope, imports: Imports, name: str, port: int, services: Sequence[Service]
) -> Resource:
    """The RouteConfiguration for the requests that reach `port`, which `services` have."""
    return outbound_routes(
        name, port, tuple(Target(item.host, port, item.addresses) for item in services)
    )


def opaque_routes(scope: Scope, imports: Imports, service: Service, port: int) -> list[OpaqueRoute]:
    """In order, with no two for one match. The last may match whatever is left."""
    return [OpaqueRoute(((cluster_name(service.host, port), 1),))]
