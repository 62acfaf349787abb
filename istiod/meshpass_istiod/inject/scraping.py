"""Points Prometheus at the agent, which adds the application's metrics to the proxy's."""

import json
import re

from meshpass._internal.settings import boolean
from meshpass._internal.sidecar import ports, variables
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.pod import add_missing, literal
from meshpass_istiod.kube.api import Json

_MERGE = "prometheus.istio.io/merge-metrics"
# Prometheus reads any of these spellings alike.
_SCRAPE_ANNOTATION = re.compile(r"prometheus[\W_]io[\W_](scrape|port|path)")


def merge_metrics(plan: InjectionPlan, proxy: Json) -> None:
    annotations = plan.pod.annotations
    fields = {
        name: found[1] for name in annotations if (found := _SCRAPE_ANNOTATION.fullmatch(name))
    }
    target = {field: annotations[name] for name, field in fields.items()}
    is_wanted = plan.pod.annotation(_MERGE, boolean, plan.mesh.enable_prometheus_merge)
    is_refused = target.get("scrape", "").lower() == "false"
    if not is_wanted or is_refused or target.get("port") == str(plan.status_port):
        return
    port = target.get("port", "80")
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) <= 65535):
        plan.pod.warnings.append(
            f"the annotation prometheus.io/port is {port!r} and not one port's number,"
            " so the proxy's metrics are not merged in"
        )
        return
    if target:
        value = literal(json.dumps(target))
        add_missing(proxy, "env", [{"name": variables.SCRAPE_TARGETS, "value": value}])
    for name in fields:
        del annotations[name]
    annotations["prometheus.io/scrape"] = "true"
    annotations["prometheus.io/port"] = str(plan.status_port)
    annotations["prometheus.io/path"] = ports.METRICS_ROUTE
