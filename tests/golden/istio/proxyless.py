"""Reduces a proxyless gRPC program's xDS to facts, as behaviour.py does for an Envoy's."""

from tests.golden.istio import policies, probes
from tests.golden.istio.behaviour import cluster_facts, tls_facts
from tests.golden.istio.facts import UNSET, flat, kind_of
from tests.golden.render import mappings_in

# gRPC reads no other field of a route's action.
_READ = ("cluster", "weighted_clusters", "hash_policy", "max_stream_duration", "retry_policy")
_RETRIED = ("cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable")


def calls_of(sent, names):
    found = {}
    for name in names:
        if not (listener := sent["listeners"].get(name)):
            found["listener", name] = {"exists": False}
        elif "api_listener" in listener:
            found |= _client(sent, name, listener["api_listener"]["api_listener"])
        else:
            found["serve", name.rpartition("/")[2]] = _server(sent, listener["filter_chains"])
    return found


def _table(sent, manager):
    return manager.get("route_config") or sent["routes"][manager["rds"]["route_config_name"]]


def _client(sent, name, manager):
    routes = probes.virtual_host_for(_table(sent, manager), name).get("routes", ())
    facts = {"filters": " ".join(map(kind_of, manager["http_filters"]))}
    for number, route in enumerate(routes, 1):
        facts |= flat(_as_read(route), str(number))
    found = {("call", name): facts}
    parts = mappings_in(list(routes))
    for cluster in {x.get("cluster") or x.get("name") for x in parts} & sent["clusters"].keys():
        settings = sent["clusters"][cluster]
        assigned = settings.get("eds_cluster_config", {}).get("service_name", cluster)
        # Unlike Envoy, gRPC always shares calls by the localities' weights.
        settings = settings | {"common_lb_config": {"locality_weighted_lb_config": {}}}
        facts = cluster_facts(settings, sent.get("endpoints", {}).get(assigned, {}))
        found["cluster", cluster] = {k: v for k, v in facts.items() if v != UNSET}
    return found


def _as_read(route):
    action = {name: value for name, value in route.get("route", {}).items() if name in _READ}
    if action.get("cluster", "BlackHoleCluster") == "BlackHoleCluster" and (
        "weighted_clusters" not in action
    ):
        return {"match": route["match"], "fails": True}
    retries = action.pop("retry_policy", {})
    if codes := [item for item in retries.get("retry_on", "").split(",") if item in _RETRIED]:
        kept = {
            name: retries[name] for name in ("num_retries", "retry_back_off") if name in retries
        }
        action["retry_policy"] = kept | {"retry_on": codes}
    limits = action.pop("max_stream_duration", {})
    limit = limits.get("grpc_timeout_header_max", limits.get("max_stream_duration", "0s"))
    action["hash_policy"] = [x for x in action.get("hash_policy", ()) if "header" in x] or None
    action["deadline"] = None if limit == "0s" else limit
    fault = route.get("typed_per_filter_config", {}).get("envoy.filters.http.fault")
    fields = action | {"match": route["match"], "fault": fault}
    return {name: value for name, value in fields.items() if value}


def _server(sent, chains):
    (chain,) = chains
    manager = chain["filters"][-1]["typed_config"]
    routes = probes.virtual_host_for(_table(sent, manager), probes.OTHER_HOST).get("routes", ())
    facts = {"serves": bool(routes)} | tls_facts(chain.get("transport_socket"), "tls")
    overrides = routes[0].get("typed_per_filter_config", {}) if routes else {}
    for item in manager["http_filters"]:
        override = overrides.get(item["name"])
        facts |= policies.rules_in(override.get("rbac", {}) if override else item["typed_config"])
    return facts
