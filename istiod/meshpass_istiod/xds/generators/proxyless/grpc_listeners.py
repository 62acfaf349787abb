"""LDS and RDS for gRPC: a listener for each name that is dialled or address that is bound."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC, RBACPerRoute
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2

from meshpass._internal.addresses import Address
from meshpass._internal.pacing import Steps
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.ir.authz import EffectivePolicy
from meshpass_istiod.ir.routes import Backend, Routing
from meshpass_istiod.xds.generators.fragments import Fields, extension, packed, socket_address
from meshpass_istiod.xds.generators.proxyless import grpc_tls
from meshpass_istiod.xds.generators.proxyless.grpc_rbac import proxyless_rules
from meshpass_istiod.xds.generators.proxyless.grpc_routes import grpc_hosts
from meshpass_istiod.xds.generators.routes.http_routes import FAULT_FILTER
from meshpass_istiod.xds.generators.sharing import shared, shared_in_steps
from meshpass_istiod.xds.generators.tls.server_identities import mesh_matchers

_SERVER_PREFIX = "xds.istio.io/grpc/lds/inbound/"  # as the bootstrap's template has it
SERVER_ROUTES = "inbound"
_RBAC_FILTER_NAMES = {"DENY": "deny", "ALLOW": "allow"}
_FAULT = extension(FAULT_FILTER, HTTPFault())
_ROUTER = extension("envoy.filters.http.router", Router())
_TO_THE_APPLICATION: Fields = {"match": {"prefix": ""}, "non_forwarding_action": {}}


@shared
def client_listener(name: str, routes: str) -> Resource:
    return Resource(name, Listener(name=name, api_listener={"api_listener": _routed_by(routes)}))


@shared
def client_routes(name: str, routing: Routing | Backend, dialled: tuple[str, ...] = ()) -> Resource:
    hosts = grpc_hosts(name, routing, dialled)
    return Resource(name, RouteConfiguration(name=name, virtual_hosts=hosts))


@shared_in_steps
def server_routes(effective_policy: EffectivePolicy) -> Steps[Resource]:
    """Builds a server's routes. They carry its policies, as a new listener drains connections."""
    by_action = yield from proxyless_rules(effective_policy)
    rules = {
        _RBAC_FILTER_NAMES[action]: packed(RBACPerRoute(rbac={"rules": found}))
        for action, found in by_action.items()
    }
    routes = [_TO_THE_APPLICATION | {"typed_per_filter_config": rules}]
    return Resource(SERVER_ROUTES, _for_any_authority(SERVER_ROUTES, routes))


@shared
def all_or_nothing_routes(serves: bool) -> Resource:
    """Builds the routes of a server with no RBAC filter. It fails a call that has no route."""
    routes = [_TO_THE_APPLICATION] if serves else []
    return Resource(SERVER_ROUTES, _for_any_authority(SERVER_ROUTES, routes))


@shared
def server_listener(
    bind: Address, trust_domains: tuple[str, ...], *, mtls: bool, has_rbac: bool
) -> Resource:
    # Should the route's rules ever be missing, these refuse all.
    slots = _RBAC_FILTER_NAMES.values() if has_rbac else ()
    rbac_filters = [_rbac(name, "DENY", [{"any": True}]) for name in slots]
    if mtls:
        names = mesh_matchers(trust_domains)
        peers = [{"authenticated": {"principal_name": name}} for name in names]
        # A server that rejected this listener would keep its last, which may take plain text.
        optional = {"is_optional": not has_rbac}
        rbac_filters.append(_rbac("envoy.filters.http.rbac", "ALLOW", peers) | optional)
    manager = http_connection_manager_pb2.HttpConnectionManager(
        rds={"route_config_name": SERVER_ROUTES, "config_source": {"ads": {}}},
        http_filters=[*rbac_filters, _ROUTER],
    )
    chain = {
        "name": "inbound",
        "filters": [extension("envoy.filters.network.http_connection_manager", manager)],
        "transport_socket": grpc_tls.server_tls() if mtls else None,
    }
    name = f"{_SERVER_PREFIX}{bind}"
    return Resource(name, Listener(name=name, address=socket_address(bind), filter_chains=[chain]))


@lru_cache(1)  # a port's names are built one after another
def _routed_by(routes: str) -> Any:
    manager = http_connection_manager_pb2.HttpConnectionManager(
        rds={"route_config_name": routes, "config_source": {"ads": {}}},
        http_filters=[_FAULT, _ROUTER],
    )
    return packed(manager)


def _for_any_authority(name: str, routes: Sequence[Fields]) -> Any:
    host = {"name": name, "domains": ["*"], "routes": routes}
    return RouteConfiguration(name=name, virtual_hosts=[host])


def _rbac(name: str, action: str, principals: Sequence[Fields]) -> Fields:
    policy = {"permissions": [{"any": True}], "principals": principals}
    rules = {"action": action, "policies": {"callers": policy}}
    return extension(name, RBAC(rules=rules))
