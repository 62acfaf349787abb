"""Finds the VMs and pods whose inbound traffic capture takes, refuses or misses unexpectedly."""

from collections.abc import Callable, Collection, Iterable, Iterator

from meshpass._internal.sidecar.annotations import EXCLUDED_PORTS
from meshpass_istiod.check.inputs.pod_templates import PodTemplate
from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.objects import list_at, value_at
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.workload_group import WorkloadGroup

_TUNNEL_PORT = 15008
_DUAL_STACK = ("DUAL_STACK", "ISTIO_DUAL_STACK")
_ALLOWANCE = "MESHPASS_ALLOW_UNCAPTURED_IPV6"
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")


def capture_problems(templates: Iterable[PodTemplate]) -> Iterator[Diagnostic]:
    return of_pods(_ipv6_problems, templates)


def capture_upgrade_problems(
    mesh: CheckedMesh, templates: Collection[PodTemplate]
) -> Iterator[Diagnostic]:
    """Returns the ports that Meshpass 0.1.0 leaves outside mesh policy."""
    yield from of_pods(_tunnel_port_problems, templates)
    yield from of_pods(_open_ipv6_problems, templates)
    fix = (
        f"name the ports to leave out in the annotation {EXCLUDED_PORTS} of spec.metadata;"
        " then install a new bundle, and enable meshpass-firewall"
    )
    for group in mesh.config.all(WorkloadGroup):
        item, change = mesh.items[group.key], "once upgraded, its VMs capture every port but 22"
        if group.spec.template.ports:
            path = ("spec", "template", "ports")
            yield item.problem(Code.UPGRADE_CHANGE, path, f"{change}, and not only these", fix)
        else:
            message = f"{change}, the sidecar's own included, and stay closed if the agent stops"
            yield item.problem(Code.UPGRADE_NOTE, ("spec",), message, fix)


def of_pods(
    find: Callable[[PodTemplate], Iterator[Diagnostic]], templates: Iterable[PodTemplate]
) -> Iterator[Diagnostic]:
    """One pod stands for all the replicas of its controller."""
    found: dict[object, Diagnostic] = {}
    for pod in (template for template in templates if template.item.key.kind == "Pod"):
        maker = str(value_at(pod.pod, "metadata", "generateName") or pod.item.key.name)
        for problem in find(pod):
            found.setdefault(
                (pod.item.key.namespace, maker, problem._replace(resource=None, origin=None)),
                problem,
            )
    yield from found.values()


def _init_container(pod: PodTemplate, name: str) -> object:
    containers = list_at(pod.pod, "spec", "initContainers")
    return next((item for item in containers if value_at(item, "name") == name), None)


def _addresses(pod: PodTemplate) -> list[str]:
    return [str(value_at(entry, "ip")) for entry in list_at(pod.pod, "status", "podIPs")]


def _open_ipv6_problems(pod: PodTemplate) -> Iterator[Diagnostic]:
    """A cluster does not show a pod's link-local address, but nearly every pod has one."""
    validation, addresses = _init_container(pod, "istio-validation"), _addresses(pod)
    is_captured = any(":" in x for x in addresses) and not _is_dual_stack_off(validation)
    is_allowed = _has_variable(validation, [_ALLOWANCE], _TRUE)
    if validation and addresses and not is_captured and not is_allowed:
        yield pod.item.problem(
            Code.UPGRADE_CHANGE,
            ("spec", "initContainers"),
            "Istio's CNI plugin captures no IPv6 address of this pod, not even a link-local one,"
            " and once upgraded, a pod that has one does not start",
            f"turn IPv6 off in pods, inject without cni, or set {_ALLOWANCE}",
        )


def _ipv6_problems(pod: PodTemplate) -> Iterator[Diagnostic]:
    addresses = _addresses(pod)
    ipv6 = [address for address in addresses if ":" in address]
    validation = _init_container(pod, "istio-validation")
    if addresses and not ipv6 and _has_variable(validation, [_ALLOWANCE], _TRUE):
        yield pod.item.problem(
            Code.CAPTURE_GAP,
            ("spec", "initContainers"),
            f"with {_ALLOWANCE}, this pod's IPv6 link-local address is outside mesh policy",
            "unless the network blocks IPv6 between pods, turn it off in them",
        )
    if 0 < len(ipv6) < len(addresses) and _is_dual_stack_off(_init_container(pod, "istio-init")):
        yield pod.item.problem(
            Code.CAPTURE_GAP,
            ("status", "podIPs"),
            "dual stack is off, so inbound TCP to this pod's IPv6 address is refused",
            "set ISTIO_DUAL_STACK to true",
        )


def _tunnel_port_problems(pod: PodTemplate) -> Iterator[Diagnostic]:
    excluded = pod.annotations.get(EXCLUDED_PORTS, "").replace(" ", "").split(",")
    is_used = _TUNNEL_PORT in _declared_ports(pod) and str(_TUNNEL_PORT) not in excluded
    has_plugin = _init_container(pod, "istio-validation")
    if is_used and (has_plugin or _init_container(pod, "istio-init")):
        change = "is closed to the application" if has_plugin else "is captured like any other"
        yield pod.item.problem(
            Code.UPGRADE_CHANGE,
            ("spec", "containers"),
            f"once this pod is upgraded, port {_TUNNEL_PORT} {change}",
            f"to leave it outside mesh policy, name it in the annotation {EXCLUDED_PORTS}",
        )


def _is_dual_stack_off(container: object) -> bool:
    return _has_variable(container, _DUAL_STACK, _FALSE)


def _has_variable(container: object, names: Collection[str], values: Collection[str]) -> bool:
    return any(
        value_at(entry, "name") in names and str(value_at(entry, "value")).lower() in values
        for entry in list_at(container, "env")
    )


def _declared_ports(pod: PodTemplate) -> list[object]:
    return [
        value_at(port, "containerPort")
        for container in list_at(pod.pod, "spec", "containers")
        for port in list_at(container, "ports")
    ]
