"""Works out which metrics a proxy keeps, and with which labels, from its Telemetries."""

from collections.abc import Sequence

from meshpass._internal.sidecar.traffic_records import HTTP, METRICS, TCP, Overrides
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.resources import ConfigResource
from meshpass_istiod.config.telemetry.metrics import MetricsOverride
from meshpass_istiod.config.telemetry.spec import Telemetry
from meshpass_istiod.ir.proxy_options import SideMetrics, TrafficMetrics
from meshpass_istiod.translate.node import ProxyNode

_OTHER_AGENT = Code.INEFFECTIVE.at(
    None,
    (),
    "a Telemetry's metrics have no effect here, as this proxy's agent does not count its traffic",
    "run it under the current meshpass-agent",
)
_UNCOUNTED_GATEWAY = Code.INEFFECTIVE.at(
    None,
    (),
    "this gateway has no request metrics, as its agent does not count its traffic, "
    "and Envoy's stats logger is not hardened against untrusted peers",
    "run it under the current meshpass-agent",
)


def metrics_of(
    node: ProxyNode, levels: Sequence[ConfigResource[Telemetry]], warnings: list[Diagnostic]
) -> TrafficMetrics | None:
    """`levels` has the widest first, and a later override wins. A gateway is only ever a client."""
    entries = (entry for level in levels for entry in level.spec.metrics)
    overrides = [item for entry in entries if entry.is_for_prometheus for item in entry.overrides]
    if not node.agent_counts_traffic:
        if node.counts_requests and (overrides or node.is_gateway):
            warnings.append(_UNCOUNTED_GATEWAY if node.is_gateway else _OTHER_AGENT)
        return None
    client, server = (
        SideMetrics(_applied(overrides, HTTP, side), _applied(overrides, TCP, side))
        for side in ("CLIENT", "SERVER")
    )
    return TrafficMetrics(client, server, node.capabilities.authorizes_handshakes)


def _applied(overrides: Sequence[MetricsOverride], protocol: str, side: str) -> Overrides:
    def applied_to(metric: str) -> frozenset[str] | None:
        is_off, dropped = False, frozenset[str]()
        for item in overrides:
            if item.match.selects(metric, side):
                is_off = is_off if item.disabled is None else item.disabled
                dropped |= item.dropped_labels
        return None if is_off else dropped

    return tuple(map(applied_to, METRICS[protocol]))
