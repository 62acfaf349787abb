"""The container that runs the agent."""

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import boolean, integer
from meshpass._internal.sidecar import ports
from meshpass_istiod.inject import values
from meshpass_istiod.inject.containers import as_root, base_container
from meshpass_istiod.inject.environment import agent_variables
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.pod import PROXY
from meshpass_istiod.inject.templates import GATEWAY, PROXYLESS
from meshpass_istiod.inject.volumes import Volume
from meshpass_istiod.kube.api import Json

_READINESS = {"initialDelaySeconds": 0, "periodSeconds": 15, "failureThreshold": 4}
_LONGEST_START_SECONDS = 600
_count = integer(0, 2**31 - 1)


def proxy_container(plan: InjectionPlan, volumes: list[Volume]) -> Json:
    container = base_container(plan, PROXY, _arguments(plan))
    container |= {
        "env": agent_variables(plan),
        "volumeMounts": _mounts(plan, volumes),
        **_ports(plan),
        **({"restartPolicy": "Always"} if plan.is_native else {}),
        # All of these ask the status port.
        **(_probes(plan) | _lifecycle(plan) if plan.status_port else {}),
    }
    if plan.pod.annotation("sidecar.istio.io/capNetBindService", boolean, False):
        as_root(container, "NET_BIND_SERVICE")
    return container


def _arguments(plan: InjectionPlan) -> list[str]:
    annotations = plan.pod.annotations
    level = annotations.get("sidecar.istio.io/logLevel") or plan.options.log_level
    components = annotations.get("sidecar.istio.io/componentLogLevel") or "misc:error"
    return [
        *("proxy", "router" if plan.template == GATEWAY else "sidecar"),
        *("--domain", f"$(POD_NAMESPACE).svc.{plan.site.domain}"),
        *(f"--proxyLogLevel={level}", f"--proxyComponentLogLevel={components}"),
        *([] if plan.concurrency is None else [f"--concurrency={plan.concurrency}"]),
    ]


def _mounts(plan: InjectionPlan, volumes: list[Volume]) -> list[Json]:
    name = "sidecar.istio.io/userVolumeMount"
    asked: list[Json] = plan.pod.annotation(name, values.named_objects, [])
    if not all(isinstance(mount.get("mountPath"), str) for mount in asked):
        raise MeshpassError(f"the annotation {name} needs a mountPath for each volume")
    mounts = (*(volume.mount() for volume in volumes), *asked)
    return list({mount["mountPath"]: mount for mount in mounts}.values())


def _ports(plan: InjectionPlan) -> Json:
    """Declares the metrics port, under the name by which Prometheus's usual jobs find it."""
    is_proxyless = plan.template == PROXYLESS
    name, port = (
        ("mesh-metrics", plan.status_port) if is_proxyless else ("http-envoy-prom", ports.METRICS)
    )
    return {"ports": [{"name": name, "containerPort": port, "protocol": "TCP"}]} if port else {}


def _health_port(plan: InjectionPlan) -> int:
    return plan.status_port if plan.template == PROXYLESS else ports.HEALTH


def _probes(plan: InjectionPlan) -> Json:
    probe = {
        "httpGet": {"path": ports.READY_ROUTE, "port": _health_port(plan)},
        "timeoutSeconds": 3,
    }
    pace = {
        name: plan.pod.annotation(f"readiness.status.sidecar.istio.io/{name}", _count, default)
        for name, default in _READINESS.items()
    }
    return {
        # The kubelet starts nothing after a native sidecar until this passes.
        "startupProbe": probe | {"periodSeconds": 1, "failureThreshold": _LONGEST_START_SECONDS},
        "readinessProbe": probe | pace,
    }


def _lifecycle(plan: InjectionPlan) -> Json:
    def hook(name: str, *arguments: str) -> Json:
        return {"lifecycle": {name: {"exec": {"command": ["pilot-agent", *arguments]}}}}

    if plan.is_native and plan.template != PROXYLESS:
        # Its SIGTERM comes only after the application has gone, too late to warn callers off.
        return hook("preStop", "request", f"--debug-port={plan.status_port}", "POST", "drain")
    if not plan.is_native and plan.holds_application and plan.template != GATEWAY:
        # The kubelet starts the next container only when this hook has ended.
        url = f"--url=http://localhost:{_health_port(plan)}{ports.READY_ROUTE}"
        return hook("postStart", "wait", url, f"--timeoutSeconds={_LONGEST_START_SECONDS}")
    return {}
