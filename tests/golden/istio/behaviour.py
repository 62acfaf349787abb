"""Reduces a proxy's xDS to what its users can observe, in the same words for both control planes.

The result maps a place and a case, such as ("dial 10.96.0.1:80", "http"), to its facts. A field is
a fact unless it is dropped here, so a new one on either side shows as a difference.
"""

from base64 import b64decode
from collections import Counter

from tests.golden.istio import probes

UNSET = "unset"
# Names, statistics and xDS plumbing. Logs, traces and access policies have tests of their own.
_UNOBSERVED = frozenset(
    (
        *("@type", "stat_prefix", "alt_stat_name", "decorator", "metadata", "validate_clusters"),
        *("sds_config", "eds_cluster_config", "track_remaining", "cleanup_interval"),
        *("access_log", "tracing", "request_id_extension", "runtime_key"),
    )
)
# A fact with Envoy's default value is as good as none.
_ENVOY_DEFAULTS = {
    "use_remote_address": False,
    "http_protocol_options": {},
    "require_client_certificate": False,
    "tls_params": {},
    "tls_minimum_protocol_version": "TLSv1_2",
    "default_validation_context": {},
    "common_lb_config": {},
    "common_http_protocol_options": {},
    "case_sensitive": True,
    "append_action": "APPEND_IF_EXISTS_OR_ADD",
    "enforcing_consecutive_5xx": 100,
    "consecutive_5xx": 5,
    "consecutive_local_origin_failure": 5,
    "enforcing_consecutive_local_origin_failure": 100,
    "consecutive_gateway_failure": 0,
    "enforcing_consecutive_gateway_failure": 0,
    "interval": "10s",
    "base_ejection_time": "30s",
    "healthy_panic_threshold": {},  # the default 50% cannot be reached with no outliers
    "allow_credentials": False,
    "filter_enabled": {"default_value": {"numerator": 100}},
    "percentage": {},
    "path_redirect": "",
    "max_stream_duration": "0s",
    "max_early_data_bytes": 0,
}
_SHORT_NAMES = {
    "typed_config": "",
    "common_tls_context": "",
    "combined_validation_context": "",
    "default_validation_context": "",
    "validation_context": "",
    "tls_params": "",
    "typed_extension_protocol_options": "",
    "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": "",
    "common_http_protocol_options": "http",
    "common_lb_config": "",
    "circuit_breakers": "",
    "thresholds": "",
    "route": "",
    "runtime_fraction": "",
    "typed_per_filter_config": "",
    "envoy.filters.http.cors": "cors",
    "envoy.filters.http.fault": "fault",
    "tls_certificate_sds_secret_configs": "certificate",
    "validation_context_sds_secret_config": "roots",
    "match_subject_alt_names": "peer",
    "match_typed_subject_alt_names": "peer",
}
_DENOMINATORS = {None: 100, "TEN_THOUSAND": 10**4, "MILLION": 10**6}
_IN_ANY_ORDER = ("match.headers", "match.query_parameters", "value_matchers")
_NO_LIMIT = 2**32 - 1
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
    for name, cluster in sent["clusters"].items():
        is_unused = name.endswith("PassthroughCluster") and name not in str(found)
        has_no_name = "cluster_type" in cluster and "endpoints" not in cluster["load_assignment"]
        if not (name == "BlackHoleCluster" or is_unused or has_no_name):
            found["cluster", name] = _cluster(cluster, sent.get("endpoints", {}).get(name, {}))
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
        found[place, case] = facts | (
            {"proxy_protocol": True} if "ProxyProtocol" in inspectors else {}
        )
        is_spoken = caller in ("http", "mesh-http") or (
            caller == "tls" and "tls.certificate" in facts
        )
        if table is not None and is_spoken:
            for host in hosts:
                via = "" if case == "http" else f" with {case}"
                found[f"{place}{via}", f"host={host}"] = _routes(table, host)
    return found


def _chain(sent, chain):
    facts = _tls(chain.get("transport_socket"), "tls")
    if facts and "transport_socket_connect_timeout" in chain:
        facts["tls.handshake_timeout"] = chain["transport_socket_connect_timeout"]
    proxy = dict(chain["filters"][-1]["typed_config"])
    if "http_filters" not in proxy:
        facts |= _flat(proxy, "tcp")
        return {"closed": True} if proxy.get("cluster") == "BlackHoleCluster" else facts, None
    if any("grpc_web" in x["name"] and "disabled" not in x for x in proxy.pop("http_filters")):
        facts["grpc_web"] = True
    table = proxy.pop("route_config", None)
    table = table or sent["routes"].get(proxy.pop("rds")["route_config_name"], {})
    if not proxy.get("http2_protocol_options"):
        proxy.pop("http2_protocol_options", None)
    return {"http": True} | facts | _unusual(_flat(proxy), "connection"), table


def _routes(table, host):
    virtual_host = probes.virtual_host_for(table, host)
    if not virtual_host.get("routes") and "require_tls" not in virtual_host:
        return {"routes": 0}
    facts = _flat(_without(virtual_host, "name", "domains", "routes"))
    for number, route in enumerate(virtual_host.get("routes", ()), 1):
        found = _flat(_without(route, "name"))
        if found.get("retry_policy.host_selection_retry_max_attempts"):
            found = {"retries": True} | _unusual(found, "retries")
        facts |= {f"{number}.{name}": value for name, value in found.items()}
    return facts


def _cluster(cluster, assignment):
    parts = "transport_socket", "transport_socket_matches", "load_assignment"
    if by_dns := cluster.get("cluster_type", {}).get("typed_config"):  # the newer spelling
        kind = "LOGICAL_DNS" if by_dns.get("all_addresses_in_single_endpoint") else "STRICT_DNS"
        cluster = _without(cluster | by_dns, "cluster_type", "all_addresses_in_single_endpoint")
        cluster["type"] = kind
    facts = _unusual(_flat(_without(cluster, *parts)), "cluster")
    if not facts.get("outlier_detection.split_external_local_origin_errors"):
        facts.pop("outlier_detection.enforcing_local_origin_success_rate", None)
    groups = cluster.get("load_assignment", assignment).get("endpoints", ())
    by_locality = "locality_weighted_lb_config" in cluster.get("common_lb_config", {})
    facts.pop("locality_weighted_lb_config", None)
    sockets, shares = {}, Counter()
    for group, endpoint, share in _shares(groups, by_locality):
        name = "{address}:{port_value}".format(**endpoint["endpoint"]["address"]["socket_address"])
        shares[name] += share
        facts[name] = f"{shares[name]:.0%} of priority {group.get('priority', 0)}"
        sockets[f"{name}.tls"] = _socket_for(cluster, endpoint, group)
    if "transport_socket_matches" not in cluster:
        sockets = {"tls": cluster.get("transport_socket")}
    for name, socket in sockets.items():
        facts |= _tls(socket, name)
    return facts


def _shares(groups, by_locality):
    def weight(item):
        return item.get("load_balancing_weight", 1)

    weighted, totals = [], Counter()
    for group in groups:
        endpoints = group.get("lb_endpoints", ())
        for item in endpoints:
            part = weight(item)
            if by_locality:
                part *= group.get("load_balancing_weight", 0) / sum(map(weight, endpoints))
            weighted.append((group, item, part))
            totals[group.get("priority")] += part
    return [(group, item, part / totals[group.get("priority")]) for group, item, part in weighted]


def _socket_for(cluster, *owners):
    for owner in owners:
        marks = owner.get("metadata", {}).get("filter_metadata", {})
        marks = marks.get("envoy.transport_socket_match", {})
        for item in cluster.get("transport_socket_matches", ()):
            if item.get("match", {}).items() <= marks.items():
                return item["transport_socket"]
    return cluster.get("transport_socket")


def _tls(socket, prefix):
    settings = (socket or {}).get("typed_config", {})
    if settings.get("@type", "").endswith("ProxyProtocolUpstreamTransport"):
        version = settings.get("config", {}).get("version", "V1")
        return {"proxy_protocol": version} | _tls(settings["transport_socket"], prefix)
    facts = _without(_flat(settings, prefix), prefix)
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


def _without(mapping, *names):
    return {name: value for name, value in mapping.items() if name not in names}


def _unusual(facts, kind):
    usual = _USUAL[kind]
    return {k: v for k, v in (dict.fromkeys(usual, UNSET) | facts).items() if usual.get(k) != v}


def _flat(value, path=""):
    """Turns nested fields into dotted names with plain values."""
    if isinstance(value, list):
        return _flat_list(value, path)
    if not isinstance(value, dict):
        return {path: value}
    if value.keys() == {"name", "typed_config"}:  # an extension, whose name is free
        kind = value["typed_config"].get("@type", "").rpartition(".")[2]
        return _flat(value["typed_config"], path) | {path: kind}
    if "numerator" in value or "denominator" in value:
        share = value.get("numerator", 0) / _DENOMINATORS[value.get("denominator")]
        return {path: share} if share else {}
    if "inline_bytes" in value:
        return {f"{path}.inline_string": b64decode(value["inline_bytes"]).decode()}
    if "san_type" in value:
        return _flat(value["matcher"], path)
    facts = {}
    for name, item in value.items():
        if name not in _UNOBSERVED and _ENVOY_DEFAULTS.get(name, UNSET) != item:
            inner = ".".join(filter(None, (path, _SHORT_NAMES.get(name, name))))
            facts |= {inner: True} if item == {} else _flat(item, inner)
    return facts


def _flat_list(items, path):
    if not isinstance(items[0], dict):
        return {path: " ".join(map(str, items))}
    if len(items) == 1:
        return _flat(items[0], path)
    if path.endswith(_IN_ANY_ORDER):
        items = sorted(items, key=str)
    return {k: v for n, x in enumerate(items, 1) for k, v in _flat(x, f"{path}.{n}").items()}
