"""What proxyless gRPC programs are told. They ask for everything by name."""

from meshpass._internal.xds.resource import Resource
from meshpass_istiod.discovery.inbound import Host
from meshpass_istiod.discovery.rules import Rules
from meshpass_istiod.discovery.scope import Scope
from meshpass_istiod.model.services import Endpoint, Service


def client_resources(scope: Scope) -> dict[str, list[Resource]]:
    """By type URL: listeners, routes and clusters."""
    return {}


def client_assignments(
    scope: Scope, service: Service, endpoints: tuple[Endpoint, ...], locality: str
) -> list[Resource]:
    return []


def server_listeners(host: Host, rules: Rules) -> list[Resource]:
    return []
