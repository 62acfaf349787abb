"""Envoy's routes, cut down to what gRPC's own xDS client takes."""

from collections.abc import Mapping, Sequence

import re2

from meshpass_istiod.ir.clusters import BLACK_HOLE_CLUSTER
from meshpass_istiod.ir.routes import Backend, Routing
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.routes.http_routes import FAULT_FILTER, envoy_routes

# Most gRPCs show their routes no pseudo-header, so conditions on them are settled here.
_OF_EVERY_CALL = {":method": "POST", ":scheme": "http"}
_AUTHORITY = ":authority"
# A route with no cluster crashes grpc-js, so a call that must fail goes to one with no endpoints.
_REFUSAL: Fields = {"route": {"cluster": BLACK_HOLE_CLUSTER}}


def grpc_routes(routing: Routing | Backend) -> list[Fields]:
    routes = [_route(route) for route in envoy_routes(routing) if not _needs_a_claim(route)]
    return _given(_OF_EVERY_CALL, [part for route in routes for part in _by_plain_paths(route)])


def _by_plain_paths(route: Fields) -> list[Fields]:
    """gRPC has no match on whole segments, so it gets the path itself and what lies under it."""
    match = dict(route["match"])
    if not (path := match.pop("path_separated_prefix", None)):
        return [route]
    return [route | {"match": match | part} for part in ({"path": path}, {"prefix": f"{path}/"})]


def _needs_a_claim(route: Fields) -> bool:
    """A client has no verified claims. gRPC would skip the condition, and match every call."""
    return any(not item.get("invert") for item in route["match"].get("dynamic_metadata", ()))


def grpc_hosts(name: str, routing: Routing | Backend, dialled: Sequence[str]) -> list[Fields]:
    """Returns the virtual hosts. A channel picks one by its authority, usually a dialled name."""
    routes = grpc_routes(routing)
    asked = [x for route in routes for x in _headers_of(route) if x["name"] == _AUTHORITY]
    named = (item.get("string_match", {}).get("exact", "") for item in asked)
    # gRPC ignores a domain's case, and reads a star in it as a wildcard.
    known = [x for x in (*dialled, *named) if x and x == x.lower() and "*" not in x]
    hosts: dict[tuple[bool, ...], Fields] = {}
    for authority in dict.fromkeys(known if asked else ()):
        outcomes = tuple(_holds(item, authority) for item in asked)
        if outcomes not in hosts:
            settled = _given({_AUTHORITY: authority}, routes)
            hosts[outcomes] = {"name": authority, "domains": [], "routes": settled}
        hosts[outcomes]["domains"].append(authority)
    return [*hosts.values(), {"name": name, "domains": ["*"], "routes": routes}]


def _given(values: Mapping[str, str], routes: list[Fields]) -> list[Fields]:
    """Returns the routes that calls with these headers can match, less the conditions on them."""
    kept = []
    for route in routes:
        headers = _headers_of(route)
        if all(_holds(item, values[item["name"]]) for item in headers if item["name"] in values):
            rest = [item for item in headers if item["name"] not in values]
            kept.append(route | {"match": route["match"] | {"headers": rest}})
    return kept or [{"match": {"prefix": ""}} | _REFUSAL]


def _headers_of(route: Fields) -> list[Fields]:
    return list(route["match"].get("headers", ()))


def _holds(condition: Fields, value: str) -> bool:
    wanted = condition.get("string_match", {"prefix": ""})
    if "safe_regex" in wanted:
        matches = re2.fullmatch(wanted["safe_regex"]["regex"], value) is not None
    elif "prefix" in wanted:
        matches = value.startswith(wanted["prefix"])
    else:
        matches = value == wanted["exact"]
    return matches != bool(condition.get("invert_match"))


def _route(route: Fields) -> Fields:
    fields = _only(route, "name", "match")
    fields["typed_per_filter_config"] = _only(route.get("typed_per_filter_config"), FAULT_FILTER)
    if "route" not in route:
        return fields | _REFUSAL  # without the route, a later one would let the call through
    action = route["route"]
    kept = _only(action, "cluster")
    kept["max_stream_duration"] = {"max_stream_duration": action["timeout"]}
    kept["hash_policy"] = [policy for policy in action["hash_policy"] if "header" in policy]
    if retries := action["retry_policy"]:
        kept["retry_policy"] = _only(retries, "retry_on", "num_retries", "retry_back_off")
    if weighted := action.get("weighted_clusters"):
        clusters = [_only(cluster, "name", "weight") for cluster in weighted["clusters"]]
        kept["weighted_clusters"] = {"clusters": clusters}
    return fields | {"route": kept}


def _only(fields: Fields | None, *names: str) -> Fields:
    return {name: value for name, value in (fields or {}).items() if name in names}
