"""Which statistics Envoy keeps. Each costs memory for every cluster, so most are left out."""

from collections.abc import Mapping
from typing import Any

_PREFIXES = ("cluster_manager", "listener_manager", "server", "cluster.xds-grpc", "wasm")
_ISTIO_PREFIXES = ("reporter=", "component", "istio")  # from the filters of Istio's own build
_SUFFIXES = (
    *("rbac.allowed", "rbac.denied", "shadow_allowed", "shadow_denied"),
    *("downstream_cx_active", "downstream_rq_active"),  # a drain ends when these reach zero
)
_ROUTES = r"vhost\..*\.route\..*"

# The first group is cut from the name, and the second is the label's value.
_TAGS = {
    "cluster_name": r"^cluster(\.(.+);)",
    "listener_address": r"^listener\.(([0-9.]+_[0-9]+|\[[0-9a-f_]+\]_[0-9]+)\.)",
    "http_conn_manager_prefix": r"^http\.((.+?_[0-9]+|[a-z_-]+);?\.)",
    "worker_id": r"(\.worker_([0-9]+))\.",
    "response_code": r"_rq(_([0-9]{3}))$",
    "response_code_class": r"_rq(_([0-9]xx))$",
}


def stats_config(more: Mapping[str, list[str]]) -> dict[str, Any]:
    prefixes = [*_PREFIXES, *_ISTIO_PREFIXES, *more.get("inclusionPrefixes", [])]
    suffixes = [*_SUFFIXES, *more.get("inclusionSuffixes", [])]
    regexes = [_ROUTES, *more.get("inclusionRegexps", [])]
    patterns = [
        *({"prefix": prefix} for prefix in prefixes),
        *({"suffix": suffix} for suffix in suffixes),
        *({"safe_regex": {"regex": regex}} for regex in regexes),
    ]
    return {
        "use_all_default_tags": False,
        "stats_tags": [{"tag_name": name, "regex": regex} for name, regex in _TAGS.items()],
        "stats_matcher": {"inclusion_list": {"patterns": patterns}},
    }
