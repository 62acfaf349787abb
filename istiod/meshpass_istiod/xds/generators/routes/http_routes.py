"""A VirtualService's HTTP routes, in Envoy's terms. Nothing here depends on the kind of proxy."""

from collections.abc import Mapping

from envoy.config.route.v3.route_components_pb2 import FilterConfig

from meshpass_istiod.config.common.headers import Headers
from meshpass_istiod.config.virtual_service.actions import Rewrite
from meshpass_istiod.config.virtual_service.spec import Destination, HttpRoute
from meshpass_istiod.ir.routes import Backend, RouteRule, Routing
from meshpass_istiod.xds.generators.fragments import Fields, duration, packed
from meshpass_istiod.xds.generators.routes import policies
from meshpass_istiod.xds.generators.routes.matches import route_match

FAULT_FILTER = "envoy.filters.http.fault"
CORS_FILTER = "envoy.filters.http.cors"
GRPC_WEB_FILTER = "envoy.filters.http.grpc_web"
# As a route's `typed_per_filter_config`, it switches on a filter that the listener has disabled.
TRANSLATING_GRPC_WEB: Fields = {GRPC_WEB_FILTER: packed(FilterConfig(config={}))}


def envoy_routes(routing: Routing | Backend) -> list[Fields]:
    """Returns Envoy's routes. A lone `Backend` gives the default route of a plain service."""
    if isinstance(routing, Backend):
        action = {
            "cluster": routing.cluster,
            "timeout": {},
            "retry_policy": policies.retry_policy(routing.retries or policies.DEFAULT_RETRIES),
            "hash_policy": policies.hash_policies(routing.hashing),
        }
        route: Fields = {"name": "default", "match": {"prefix": "/"}, "route": action}
        if routing.translates_grpc_web:
            route["typed_per_filter_config"] = TRANSLATING_GRPC_WEB
        return [route]
    destinations = (item for rule in routing.rules for item in rule.destinations)
    backends = dict(zip(destinations, routing.backends, strict=True))
    return [_route(rule, backends, routing) for rule in routing.rules]


def _route(rule: RouteRule, backends: Mapping[Destination, Backend], routing: Routing) -> Fields:
    route, match, options = rule.route, rule.match, rule.options
    headers = [route.headers or Headers()]
    if len(route.route) == 1:
        headers.append(route.route[0].headers)
    filters = dict(TRANSLATING_GRPC_WEB) if routing.translates_grpc_web else {}
    if route.fault:
        filters[FAULT_FILTER] = packed(policies.fault_config(route.fault))
    if route.cors_policy:
        filters[CORS_FILTER] = packed(policies.cors_config(route.cors_policy))
    fields: Fields = {
        "name": f"{route.name}.{match.name}" if match.name else route.name,
        "match": route_match(match, by_segments=bool(options and options.matches_segments)),
        "stat_prefix": match.stat_prefix,
        "typed_per_filter_config": filters,
        **policies.header_changes(*headers),
    }
    if route.redirect:
        fields["redirect"] = policies.redirect_action(route.redirect, routing.port, routing.scheme)
        if options:
            fields["redirect"] |= _new_path(options.redirect_path)
            fields["redirect"] |= policies.stated_port(route.redirect, routing.port, routing.scheme)
    elif response := route.direct_response:
        body = {"inline_bytes": response.body.content} if response.body.content else None
        fields["direct_response"] = {"status": response.status, "body": body}
    else:
        fields["route"] = _forwarding(route, backends) | _rewrites(route.rewrite, headers)
        if options and not options.is_grpc:
            fields["route"]["cluster_not_found_response_code"] = "INTERNAL_SERVER_ERROR"
    return fields


def _forwarding(route: HttpRoute, backends: Mapping[Destination, Backend]) -> Fields:
    chosen = [backends[weighted.destination] for weighted in route.route]
    is_sticky = len(chosen) == 1 and bool(chosen[0].hashing)
    retries = route.retries or chosen[0].retries or policies.DEFAULT_RETRIES
    action: Fields = {
        "timeout": duration(route.timeout or "0s"),
        "retry_policy": policies.retry_policy(retries, is_sticky=is_sticky),
        "hash_policy": [item for each in chosen for item in policies.hash_policies(each.hashing)],
        "request_mirror_policies": [
            {
                "cluster": backends[mirror.destination].cluster,
                "runtime_fraction": {"default_value": policies.fraction(mirror.percentage.value)},
                "trace_sampled": {"value": False},
                "disable_shadow_host_suffix_append": True,
            }
            for mirror in route.mirrors
        ],
    }
    if len(chosen) == 1:
        return action | {"cluster": chosen[0].cluster}
    clusters = [
        {
            "name": backend.cluster,
            "weight": {"value": weighted.weight},
            "host_rewrite_literal": weighted.headers.request.authority or None,
            **policies.header_changes(weighted.headers),
        }
        for weighted, backend in zip(route.route, chosen, strict=True)
    ]
    return action | {"weighted_clusters": {"clusters": clusters}}


def _rewrites(rewrite: Rewrite | None, headers: list[Headers]) -> Fields:
    authorities = [rewrite and rewrite.authority, *(level.request.authority for level in headers)]
    return {"host_rewrite_literal": next(filter(None, authorities), None), **_new_path(rewrite)}


def _new_path(rewrite: Rewrite | None) -> Fields:
    if rewrite and (regex := rewrite.uri_regex_rewrite):
        return {"regex_rewrite": {"pattern": {"regex": regex.match}, "substitution": regex.rewrite}}
    return {"prefix_rewrite": rewrite.uri} if rewrite else {}
