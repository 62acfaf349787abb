"""Turns Envoy's nested fields into facts: dotted names with plain values.

A field is a fact unless it is dropped here, so a new one on either side shows as a difference.
"""

from base64 import b64decode

UNSET = "unset"
# Names, statistics and xDS plumbing. Logs and traces are reduced in telemetry.py.
_UNOBSERVED = frozenset(
    (
        *("@type", "stat_prefix", "alt_stat_name", "decorator", "metadata", "validate_clusters"),
        *("sds_config", "eds_cluster_config", "track_remaining", "cleanup_interval"),
        *("access_log", "tracing", "request_id_extension", "runtime_key"),
        # Istio sends gRPC these older spellings beside the current ones.
        "tls_certificate_certificate_provider_instance",
        "validation_context_certificate_provider_instance",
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
    "allow_credentials": False,
    "filter_enabled": {"default_value": {"numerator": 100}},
    "percentage": {},
    "path_redirect": "",
    "max_stream_duration": "0s",
    "max_early_data_bytes": 0,
    "status_on_error": {"code": "Forbidden"},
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


def without(mapping, *names):
    return {name: value for name, value in mapping.items() if name not in names}


def kind_of(extension):
    return extension.get("typed_config", {}).get("@type", "").rpartition(".")[2]


def flat(value, path=""):
    """Turns nested fields into dotted names with plain values."""
    if isinstance(value, list):
        return _flat_list(value, path)
    if not isinstance(value, dict):
        return {path: value}
    if value.keys() == {"name", "typed_config"}:  # an extension, whose name is free
        return flat(value["typed_config"], path) | {path: kind_of(value)}
    if "numerator" in value or "denominator" in value:
        share = value.get("numerator", 0) / _DENOMINATORS[value.get("denominator")]
        return {path: share} if share else {}
    if "inline_bytes" in value:
        return {f"{path}.inline_string": b64decode(value["inline_bytes"]).decode()}
    if "san_type" in value:
        return flat(value["matcher"], path)
    facts = {}
    for name, item in value.items():
        if name not in _UNOBSERVED and _ENVOY_DEFAULTS.get(name, UNSET) != item:
            inner = ".".join(filter(None, (path, _SHORT_NAMES.get(name, name))))
            facts |= {inner: True} if item == {} else flat(item, inner)
    return facts


def _flat_list(items, path):
    if not isinstance(items[0], dict):
        return {path: " ".join(map(str, items))}
    if len(items) == 1:
        return flat(items[0], path)
    if path.endswith(_IN_ANY_ORDER):
        items = sorted(items, key=str)
    return {k: v for n, x in enumerate(items, 1) for k, v in flat(x, f"{path}.{n}").items()}
