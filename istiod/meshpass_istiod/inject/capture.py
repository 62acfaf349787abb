"""The init container that sends the pod's traffic through the proxy."""

from meshpass._internal.settings import Parser
from meshpass._internal.sidecar import ports
from meshpass._internal.sidecar.annotations import (
    EXCLUDED_INTERFACES,
    EXCLUDED_PORTS,
    TRAFFIC_PREFIX,
)
from meshpass_istiod.inject import values
from meshpass_istiod.inject.cni import prepare_for_plugin
from meshpass_istiod.inject.containers import (
    as_root,
    base_container,
    with_users_variables,
)
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.kube.api import Json

_REROUTED = "istio.io/reroute-virtual-interfaces"


def capture_container(plan: InjectionPlan, proxy: Json) -> Json:
    """Returns the init container. With Istio's CNI plugin, it only checks that capture works."""
    settings = _settings(plan)
    user, group = _owner(plan, proxy)
    _warn_of_bypass(plan, user, group)
    arguments = [
        "istio-iptables",
        "-p",
        str(ports.OUTBOUND_CAPTURE),
        "-z",
        str(ports.INBOUND_CAPTURE),
    ]
    arguments += ["-u", str(user), "-g", str(group)]
    for flag, _, value in settings:
        arguments += [flag, value]
    if plan.options.cni:
        prepare_for_plugin(plan, proxy, settings)
        checks = ["--run-validation", "--skip-rule-apply"]
        container = base_container(plan, "istio-validation", arguments + checks)
        container["securityContext"] |= {"runAsUser": user, "runAsGroup": group}
    else:
        container = base_container(plan, "istio-init", arguments)
        as_root(container, "NET_ADMIN", "NET_RAW")
        container["securityContext"]["runAsGroup"] = 0
    # Nothing else writes this pod's rules, and the usual lock is on the read-only root.
    return container | {"env": with_users_variables(plan, {"XTABLES_LOCKFILE": "/dev/null"}, {})}


def _settings(plan: InjectionPlan) -> list[tuple[str, str, str]]:
    """Returns each flag, its annotation and its value."""
    pod, options = plan.pod, plan.options
    own_ports = [str(port) for port in (ports.METRICS, ports.HEALTH, plan.status_port) if port]

    def with_own_ports(text: str) -> str:
        return ",".join(dict.fromkeys(own_ports + values.ports(text).split(","))).strip(",")

    virtual = pod.annotation(f"{TRAFFIC_PREFIX}kubevirtInterfaces", values.interfaces, "")
    table: list[tuple[str, str, Parser[str], str]] = [
        ("-m", "sidecar.istio.io/interceptionMode", str, plan.mode),
        (
            "-i",
            f"{TRAFFIC_PREFIX}includeOutboundIPRanges",
            values.all_or_ranges,
            options.include_ranges,
        ),
        ("-x", f"{TRAFFIC_PREFIX}excludeOutboundIPRanges", values.ranges, options.exclude_ranges),
        ("-b", f"{TRAFFIC_PREFIX}includeInboundPorts", values.all_or_ports, "*"),
        ("-d", EXCLUDED_PORTS, with_own_ports, options.exclude_inbound_ports),
        ("-q", f"{TRAFFIC_PREFIX}includeOutboundPorts", values.ports, ""),
        (
            "-o",
            f"{TRAFFIC_PREFIX}excludeOutboundPorts",
            values.ports,
            options.exclude_outbound_ports,
        ),
        ("-c", EXCLUDED_INTERFACES, values.interfaces, ""),
        ("-k", _REROUTED, values.interfaces, virtual),
    ]
    # Without its annotation, the plugin leaves outbound port 15020 uncaptured.
    even_if_empty = ("-i", "-b", "-o") if options.cni else ("-i", "-b")
    return [
        (flag, name, value)
        for flag, name, parse, default in table
        if (value := pod.annotation(name, parse, parse(default))) or flag in even_if_empty
    ]


def _owner(plan: InjectionPlan, proxy: Json) -> tuple[int, int]:
    """Returns the uncaptured user and group. Root would exempt the pod's every root process."""
    security = proxy["securityContext"]
    return security["runAsUser"] or plan.user, security["runAsGroup"] or plan.group


def _warn_of_bypass(plan: InjectionPlan, user: int, group: int) -> None:
    for container in plan.pod.applications():
        security = plan.pod.spec.get("securityContext", {}) | container.get("securityContext", {})
        if security.get("runAsUser") == user or security.get("runAsGroup") == group:
            plan.pod.warnings.append(
                f"the container {container['name']} has the proxy's user or group,"
                " so its outbound traffic is not captured"
            )
