"""Reduces a proxy's xDS to what its users can observe, in the same words for both control planes.

The result maps a place and a case, such as ("dial 10.96.0.1:80", "http"), to its facts.
"""

from collections import Counter
from itertools import product

from tests.golden.istio import policies, probes, telemetry
from tests.golden.istio.facts import UNSET, flat, kind_of, without

_NO_LIMIT = 2**32 - 1
_NOT_OF_REQUESTS = (
    *("name", "virtual_hosts", "ignore_port_in_host_matching"),
    "max_direct_response_body_size_bytes",
)
# What nearly every subject of a kind has. Only a departure from it is a fact.
_USUAL = {
    "connection": {
        "proxy_100_continue": True,
        "upgrade_configs.upgrade_type": "websocket",
        "stream_idle_timeout": "0s",
        "normalize_path": True,
        "path_with_escaped_slashes_action": "KEEP_UNCHANGED",
    },
    "cluster": {
        "connect_timeout": "10s",
        **dict.fromkeys(("max_connections", "max_pending_requests"), _NO_LIMIT),
        **dict.fromkeys(("max_requests", "max_retries"), _NO_LIMIT),
    },
    "retries": {
        "retry_policy.retry_on": (
            "connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes"
        ),
        "retry_policy.num_retries": 2,
        "retry_policy.retry_host_predicate": "PreviousHostsPredicate",
        "retry_policy.host_selection_retry_max_attempts": "5",
    },
}


def behaviour_of(sent, objects, address):
    hosts, found = probes.hosts_in(objects), {}
    places = [("dial", "OUTBOUND", *item) for item in probes.destinations_in(objects)]
    places += [("accept", "INBOUND", address, port) for port in probes.ports_in(objects)]
    for verb, direction, *target in places:
        if listener := probes.listener_for(sent["listeners"], direction, *target):
            place = "{} {}:{}".format(verb, *target)
            names = hosts if verb == "dial" else [probes.OTHER_HOST]
            found |= _connections(sent, listener, place, target, names)
    found |= _by_name(sent, objects)
    for name, cluster in sent["clusters"].items():
        is_unused = name.endswith("PassthroughCluster") and name not in str(found)
        has_no_name = "cluster_type" in cluster and "endpoints" not in cluster["load_assignment"]
        if not (name == "BlackHoleCluster" or is_unused or has_no_name):
            found["cluster", name] = cluster_facts(cluster, sent.get("endpoints", {}).get(name, {}))
    return found


def _by_name(sent, objects):
    """What the agent's DNS proxy answers, and where a connection to an allotted address goes."""
    found, table = {}, sent.get("names", {}).get("table", {})
    for name, entry in table.items():
        allotted = [item for item in entry["ips"] if probes.is_allotted(item)]
        addresses = sorted("allotted" if item in allotted else item for item in entry["ips"])
        found["resolve", name] = flat(entry | {"ips": addresses})
        for target in product(allotted, probes.ports_in(objects)):
            listener = probes.listener_for(sent["listeners"], "OUTBOUND", *target)
            place = f"dial {name}:{target[1]}{' over IPv6' * (':' in target[0])}"
            found |= _connections(sent, listener, place, target, [name])
    return found


def _connections(sent, listener, place, target, hosts):
    found = {}
    cases = [(x, x, probes.OTHER_HOST) for x in probes.CALLERS if "accept" in place or "-" not in x]
    cases += [(f"sni={host}", "tls", host) for host in hosts if host != probes.OTHER_HOST]
    inspectors = probes.inspectors_on(listener, target[1])
    for case, caller, server_name in cases:
        chain = probes.chain_for(listener, *target, caller, server_name)
        if caller == "silent" and inspectors:
            found[place, case] = {"waits": listener.get("listener_filters_timeout", "15s")}
            continue
        facts, table = _chain(sent, chain) if chain else ({"closed": True}, None)
        if "ProxyProtocol" in inspectors:
            facts["proxy_protocol"] = True
        # A listener's own log takes only the connections that no chain accepts.
        owner, verb = chain["filters"][-1]["typed_config"] if chain else listener, place.split()[0]
        logs, formats = telemetry.logs_of(owner, verb)
        if chain:
            facts |= telemetry.tracer_of(owner) | policies.enforced_by(chain, sent, verb)
        found |= formats | {(place, case): facts | logs}
        is_spoken = caller in ("http", "mesh-http") or (
            caller == "tls" and "tls.certificate" in facts
        )
        if table is not None and is_spoken:
            for host in hosts:
                via = "" if case == "http" else f" with {case}"
                routes = route_facts(table, host)
                if not _ignores_port(chain, table, host, target[1]):
                    routes["with_port"] = "another virtual host"
                found[f"{place}{via}", f"host={host}"] = routes | _unread_settings(chain, routes)
    return found


def _ignores_port(chain, table, host, port):
    return (
        table.get("ignore_port_in_host_matching")
        or chain["filters"][-1]["typed_config"].get("strip_any_host_port")
        or probes.virtual_host_for(table, f"{host}:{port}") == probes.virtual_host_for(table, host)
    )


def _unread_settings(chain, routes):
    """A route's fault or CORS policy does nothing unless the chain has the filter that reads it."""
    kinds = set(map(kind_of, chain["filters"][-1]["typed_config"]["http_filters"]))
    return {
        f"{name}_filter": "missing"
        for name, kind in (("fault", "HTTPFault"), ("cors", "Cors"))
        if kind not in kinds and any(f".{name}." in fact for fact in routes)
    }


def _chain(sent, chain):
    facts = tls_facts(chain.get("transport_socket"), "tls")
    if facts and "transport_socket_connect_timeout" in chain:
        facts["tls.handshake_timeout"] = chain["transport_socket_connect_timeout"]
    proxy = dict(chain["filters"][-1]["typed_config"])
    if "http_filters" not in proxy:
        facts |= flat(proxy, "tcp")
        return {"closed": True} if proxy.get("cluster") == "BlackHoleCluster" else facts, None
    if any("grpc_web" in x["name"] and "disabled" not in x for x in proxy.pop("http_filters")):
        facts["grpc_web"] = True
    table = proxy.pop("route_config", None)
    table = table or sent["routes"].get(proxy.pop("rds")["route_config_name"], {})
    if not proxy.get("http2_protocol_options"):
        proxy.pop("http2_protocol_options", None)
    return {"http": True} | facts | _unusual(flat(proxy), "connection"), table


def route_facts(table, host):
    virtual_host = probes.virtual_host_for(table, host)
    if not virtual_host.get("routes") and "require_tls" not in virtual_host:
        return {"routes": 0}
    facts = flat(without(virtual_host, "name", "domains", "routes"))
    facts |= flat(without(table, *_NOT_OF_REQUESTS))
    for number, route in enumerate(virtual_host.get("routes", ()), 1):
        found = flat(without(route, "name"))
        if found.get("retry_policy.host_selection_retry_max_attempts"):
            found = {"retries": True} | _unusual(found, "retries")
        facts |= {f"{number}.{name}": value for name, value in found.items()}
    return facts


def cluster_facts(cluster, assignment):
    parts = "transport_socket", "transport_socket_matches", "load_assignment"
    if by_dns := cluster.get("cluster_type", {}).get("typed_config"):  # the newer spelling
        kind = "LOGICAL_DNS" if by_dns.get("all_addresses_in_single_endpoint") else "STRICT_DNS"
        cluster = without(cluster | by_dns, "cluster_type", "all_addresses_in_single_endpoint")
        cluster["type"] = kind
    facts = _unusual(flat(without(cluster, *parts)), "cluster")
    balancing = cluster.get("common_lb_config", {})
    if not facts.get("outlier_detection.split_external_local_origin_errors"):
        facts.pop("outlier_detection.enforcing_local_origin_success_rate", None)
    groups = cluster.get("load_assignment", assignment).get("endpoints", ())
    # Envoy's default is 50%, and an empty message is 0%. It matters once a host can be unhealthy.
    facts.pop("healthy_panic_threshold", None)
    can_panic = "outlier_detection" in cluster or "UNHEALTHY" in str(groups)
    if can_panic and "healthy_panic_threshold" not in balancing:
        facts["healthy_panic_threshold.value"] = 50
    by_locality = "locality_weighted_lb_config" in balancing
    facts.pop("locality_weighted_lb_config", None)
    sockets, shares = {}, Counter()
    for group, endpoint, share in _shares(groups, by_locality):
        name = "{address}:{port_value}".format(**endpoint["endpoint"]["address"]["socket_address"])
        if _is_unhealthy(endpoint):
            facts[name] = "unhealthy"
            continue
        shares[name] += share
        facts[name] = f"{shares[name]:.0%} of priority {group.get('priority', 0)}"
        sockets[f"{name}.tls"] = _socket_for(cluster, endpoint, group)
    if "transport_socket_matches" not in cluster:
        sockets = {"tls": cluster.get("transport_socket")}
    for name, socket in sockets.items():
        facts |= tls_facts(socket, name)
    return facts


def _is_unhealthy(endpoint):
    return endpoint.get("health_status", "HEALTHY") != "HEALTHY"


def _shares(groups, by_locality):
    def weight(item):
        return 0 if _is_unhealthy(item) else item.get("load_balancing_weight", 1)

    weighted, totals = [], Counter()
    for group in groups:
        endpoints = group.get("lb_endpoints", ())
        for item in endpoints:
            part = weight(item)
            if by_locality and part:
                part *= group.get("load_balancing_weight", 0) / sum(map(weight, endpoints))
            weighted.append((group, item, part))
            totals[group.get("priority")] += part
    return [
        (group, item, part and part / totals[group.get("priority")])
        for group, item, part in weighted
    ]


def _socket_for(cluster, *owners):
    for owner in owners:
        marks = owner.get("metadata", {}).get("filter_metadata", {})
        marks = marks.get("envoy.transport_socket_match", {})
        for item in cluster.get("transport_socket_matches", ()):
            if item.get("match", {}).items() <= marks.items():
                return item["transport_socket"]
    return cluster.get("transport_socket")


def tls_facts(socket, prefix):
    settings = (socket or {}).get("typed_config", {})
    if settings.get("@type", "").endswith("ProxyProtocolUpstreamTransport"):
        version = settings.get("config", {}).get("version", "V1")
        return {"proxy_protocol": version} | tls_facts(settings["transport_socket"], prefix)
    facts = without(flat(settings, prefix), prefix)
    if settings.get("@type", "").endswith("DownstreamTlsContext"):
        # A server's highest version is 1.3 by default, but a client's is 1.2.
        facts = {k: v for k, v in facts.items() if "maximum" not in k or v != "TLSv1_3"}
    # A caller's ALPN only picks a filter chain. Istio sets it in a filter, so it is not seen here.
    if (alpn := f"{prefix}.alpn_protocols") in facts and "istio" in facts[alpn].split():
        facts[alpn] = "istio"
    return {
        name.removesuffix(".name"): value.replace("-roots:", ":") if "roots" in name else value
        for name, value in facts.items()
    }


def _unusual(facts, kind):
    usual = _USUAL[kind]
    return {k: v for k, v in (dict.fromkeys(usual, UNSET) | facts).items() if usual.get(k) != v}
