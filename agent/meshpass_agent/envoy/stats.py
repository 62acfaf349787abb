"""Which statistics Envoy keeps. Each costs memory for every cluster, so most are left out."""

from typing import Any

from meshpass._internal.sidecar.variables import WORKLOAD_VARIABLES
from meshpass._internal.xds import open_connections
from meshpass_agent.plan.start_plan import StartPlan

_PREFIXES = ("cluster_manager", "listener_manager", "server", "cluster.xds-grpc", "wasm")
_ISTIO_PREFIXES = ("reporter=", "component", "istio")  # request metrics, ours and Istio's
_SUFFIXES = (
    *("rbac.allowed", "rbac.denied", "shadow_allowed", "shadow_denied"),
    *("downstream_cx_active", "downstream_rq_active"),  # a drain ends when these reach zero
    ".upstream_rq_active",  # a service is never dropped under a request or a TCP connection
    *(".upstream_cx_total", ".upstream_cx_rx_bytes_total", ".upstream_cx_tx_bytes_total"),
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


def stats_config(plan: StartPlan) -> dict[str, Any]:
    prefixes = [*_PREFIXES, *_ISTIO_PREFIXES, open_connections.SCOPE, *_asked_for(plan, "Prefixes")]
    suffixes = [*_SUFFIXES, *_asked_for(plan, "Suffixes")]
    regexes = [_ROUTES, *_asked_for(plan, "Regexps")]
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


def workload_variables(plan: StartPlan) -> dict[str, str]:
    """Returns the variables from which Envoy takes labels, if an older istiod has it count."""
    values = plan.node.workload_labels._asdict()
    # Envoy escapes a label for Prometheus, but no environment can hold a NUL.
    return {name: values[label].replace("\0", "") for label, name in WORKLOAD_VARIABLES.items()}


def _asked_for(plan: StartPlan, kind: str) -> list[str]:
    annotation = plan.config.annotations.get(f"sidecar.istio.io/statsInclusion{kind}", "")
    listed = [
        *plan.config.proxy_config.stats_matcher.get(f"inclusion{kind}", []),
        *annotation.split(","),
    ]
    filled = (item.replace("{pod_ip}", ip) for item in listed if item for ip in plan.node.addresses)
    return list(dict.fromkeys(filled))
