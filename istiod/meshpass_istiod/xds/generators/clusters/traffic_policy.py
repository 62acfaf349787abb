"""A traffic policy's sections, as fields of Envoy's cluster."""

from meshpass._internal.durations import parse_duration
from meshpass_istiod.config.destination_rule.balancing import ConsistentHash, LoadBalancer, Warmup
from meshpass_istiod.config.destination_rule.connections import (
    ConnectionPool,
    OutlierDetection,
    RetryBudget,
    TcpKeepalive,
)
from meshpass_istiod.xds.generators.fragments import Fields, duration

_UNLIMITED = 2**32 - 1


def circuit_breakers(pool: ConnectionPool, budget: RetryBudget | None = None) -> Fields:
    limits = {
        "max_connections": pool.tcp.max_connections,
        "max_pending_requests": pool.http.http1_max_pending_requests,
        "max_requests": pool.http.http2_max_requests,
        "max_retries": pool.http.max_retries,
    }
    thresholds: Fields = {name: {"value": limit or _UNLIMITED} for name, limit in limits.items()}
    if budget:
        thresholds["retry_budget"] = {
            "budget_percent": {"value": budget.percent},
            "min_retry_concurrency": _if_set(budget.min_retry_concurrency),
        }
    return {"thresholds": [thresholds]}


def connection_options(mesh: TcpKeepalive | None, own: TcpKeepalive | None = None) -> Fields | None:
    if not (keepalive := own.laid_over(mesh) if own and mesh else own or mesh):
        return None

    def seconds(text: str | None) -> Fields | None:
        return _if_set(int(parse_duration(text or "0")))

    return {
        "tcp_keepalive": {
            "keepalive_probes": _if_set(keepalive.probes),
            "keepalive_time": seconds(keepalive.time),
            "keepalive_interval": seconds(keepalive.interval),
        }
    }


def http_lifetimes(pool: ConnectionPool) -> Fields:
    fields = {
        "idle_timeout": duration(pool.http.idle_timeout or pool.tcp.idle_timeout),
        "max_connection_duration": duration(pool.tcp.max_connection_duration),
        "max_requests_per_connection": _if_set(pool.http.max_requests_per_connection),
    }
    return {name: value for name, value in fields.items() if value is not None}


def http2_options(pool: ConnectionPool) -> Fields:
    return {"max_concurrent_streams": _if_set(pool.http.max_concurrent_streams)}


def load_balancing(balancer: LoadBalancer) -> Fields:
    if balancer.consistent_hash:
        return _hashing(balancer.consistent_hash)
    if balancer.simple == "RANDOM":
        return {"lb_policy": "RANDOM"}
    policy = "ROUND_ROBIN" if balancer.simple == "ROUND_ROBIN" else "LEAST_REQUEST"
    fields: Fields = {"lb_policy": policy}
    if slow_start := _slow_start(balancer.warmup, balancer.warmup_duration_secs):
        fields[f"{policy.lower()}_lb_config"] = {"slow_start_config": slow_start}
    return fields


def outlier_detection(outliers: OutlierDetection) -> Fields:
    fields: Fields = {
        "interval": duration(outliers.interval),
        "base_ejection_time": duration(outliers.base_ejection_time),
        "max_ejection_percent": _if_set(outliers.max_ejection_percent),
        "split_external_local_origin_errors": outliers.split_external_local_origin_errors,
        "enforcing_success_rate": {"value": 0},
        "enforcing_local_origin_success_rate": {"value": 0},
    }
    runs = {
        "consecutive_5xx": outliers.consecutive_5xx_errors,
        "consecutive_gateway_failure": outliers.consecutive_gateway_errors,
        "consecutive_local_origin_failure": outliers.consecutive_local_origin_failures or 5,
    }
    for name, length in runs.items():
        fields[name] = {"value": length}
        fields[f"enforcing_{name}"] = {"value": 100 if length else 0}
    return fields


def _hashing(hashing: ConsistentHash) -> Fields:
    if hashing.maglev:
        size = {"value": hashing.maglev.table_size}
        return {"lb_policy": "MAGLEV", "maglev_lb_config": {"table_size": size}}
    size = {"value": hashing.ring_size}
    return {"lb_policy": "RING_HASH", "ring_hash_lb_config": {"minimum_ring_size": size}}


def _slow_start(warmup: Warmup | None, window: str | None) -> Fields:
    if not warmup:
        return {"slow_start_window": duration(window)} if window else {}
    return {
        "slow_start_window": duration(warmup.duration),
        "aggression": {"default_value": warmup.aggression, "runtime_key": "warmup.aggression"},
        "min_weight_percent": {"value": warmup.minimum_percent},
    }


def _if_set(number: int) -> Fields | None:
    return {"value": number} if number else None
