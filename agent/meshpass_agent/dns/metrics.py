"""The DNS proxy's metrics, under Istio's names."""

from meshpass_agent.runtime.metrics import Metric


def _counter(name: str, summary: str) -> Metric:
    metric = Metric(f"dns_{name}", "counter", summary)
    metric.add(0)
    return metric


QUERIES = _counter("requests_total", "DNS messages received.")
FORWARDED = _counter("upstream_requests_total", "Queries that the name table did not answer.")
FORWARD_FAILURES = _counter("upstream_failures_total", "Forwarded queries that got no reply.")
FORWARD_SECONDS = _counter("upstream_request_duration_seconds_sum", "Seconds spent forwarding.")
FORWARDS_TIMED = _counter("upstream_request_duration_seconds_count", "Forwarded queries ended.")
