"""The agent's own metrics, in Prometheus's text format."""

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from meshpass_agent import metrics


class _AgentMetrics(Collector):
    def collect(self) -> list[Metric]:
        return [_family(metric) for metric in metrics.ALL]


def _family(metric: metrics.Metric) -> Metric:
    name, kind = metric.name.removesuffix("_total"), metric.kind
    # The library would add _total to a counter's name, and Istio's dashboards know it without.
    family = Metric(
        name, metric.summary, "unknown" if (kind, name) == ("counter", metric.name) else kind
    )
    for labels, value in metric.samples().items():
        family.add_sample(metric.name, dict(labels), value)
    return family


def agent_metrics() -> bytes:
    registry = CollectorRegistry()
    registry.register(_AgentMetrics())
    return generate_latest(registry)
