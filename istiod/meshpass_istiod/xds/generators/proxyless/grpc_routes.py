"""Envoy's routes, cut down to what gRPC's own xDS client takes."""

from meshpass_istiod.ir.routes import Backend, Routing
from meshpass_istiod.xds.generators.fragments import Fields
from meshpass_istiod.xds.generators.routes.http_routes import FAULT_FILTER, envoy_routes


def grpc_routes(routing: Routing | Backend) -> list[Fields]:
    return [_route(route) for route in envoy_routes(routing) if not _needs_a_claim(route)]


def _needs_a_claim(route: Fields) -> bool:
    """A client has no verified claims. gRPC would skip the condition, and match every call."""
    return any(not item.get("invert") for item in route["match"].get("dynamic_metadata", ()))


def _route(route: Fields) -> Fields:
    fields = _only(route, "name", "match")
    fields["typed_per_filter_config"] = _only(route.get("typed_per_filter_config"), FAULT_FILTER)
    if "route" not in route:
        # gRPC fails a call that meets this. Without the route, a later one would let it through.
        return fields | {"non_forwarding_action": {}}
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
