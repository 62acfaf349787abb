"""What the sidecar's container and the init container have in common."""

from typing import Any

from meshpass_istiod.inject import values
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.kube.api import Json

ANY_IMAGE = "auto"  # in a container that a pod declares only to adjust it

_RESOURCES = {
    "proxyCPU": ("requests", "cpu"),
    "proxyMemory": ("requests", "memory"),
    "proxyCPULimit": ("limits", "cpu"),
    "proxyMemoryLimit": ("limits", "memory"),
}
_MERGE_KEYS = {"env": "name", "volumeMounts": "mountPath", "ports": "containerPort"}
# A probe or a hook has one action, so the user's takes the place of ours.
_REPLACED = ("startupProbe", "readinessProbe", "postStart", "preStop", "seccompProfile")
_ACTIONS = {"exec", "httpGet", "tcpSocket", "grpc", "sleep", "type"}


def base_container(plan: InjectionPlan, name: str, arguments: list[str]) -> Json:
    options, annotations = plan.options, plan.pod.annotations
    levels = annotations.get("sidecar.istio.io/agentLogLevel")
    return {
        "name": name,
        "image": annotations.get("sidecar.istio.io/proxyImage", "").strip() or options.image,
        **({"imagePullPolicy": options.image_pull_policy} if options.image_pull_policy else {}),
        "args": [*arguments, *([f"--log_output_level={levels}"] if levels else [])],
        "resources": _resources(plan),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "privileged": False,
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
            "runAsUser": plan.user,
            "runAsGroup": plan.group,
            # The pod's own profile, if it has one, applies to this container too.
            **(
                {}
                if "seccompProfile" in plan.pod.spec.get("securityContext", {})
                else {"seccompProfile": {"type": "RuntimeDefault"}}
            ),
        },
    }


def as_root(container: Json, *capabilities: str) -> None:
    """An added capability takes effect only for root."""
    security = container["securityContext"]
    security |= {"runAsNonRoot": False, "runAsUser": 0}
    security["capabilities"]["add"] = list(capabilities)


def adjusted(plan: InjectionPlan, ours: Json, theirs: Json) -> Json:
    """Returns our container with the fields that the pod gave to one of the same name."""
    given = {name: value for name, value in theirs.items() if (name, value) != ("image", ANY_IMAGE)}
    security = given.get("securityContext", {})
    if plan.id_ranges and security.get("runAsUser") == plan.id_ranges.users[0]:
        # OpenShift gave this user to the application too, which would then escape capture.
        given["securityContext"] = {x: value for x, value in security.items() if x != "runAsUser"}
    merged: Json = _merged("", ours, given)
    return merged


def variables_of(fields: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in fields.items()]


def with_users_variables(
    plan: InjectionPlan, defaults: dict[str, str], forced: dict[str, str]
) -> list[Json]:
    """The references come first, so that a later value can have `$(NAME)` of one in it."""
    references = {name: item for name, item in plan.references.items() if name not in forced}
    texts = defaults | plan.variables | forced
    return [
        *(x for item in references.values() for x in item.entries(plan.variables_map or "")),
        *variables_of({name: text for name, text in texts.items() if name not in references}),
    ]


def _merged(field: str, ours: Any, theirs: Any) -> Any:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        if field in _REPLACED and _ACTIONS & theirs.keys():
            return theirs
        return ours | {name: _merged(name, ours.get(name), item) for name, item in theirs.items()}
    if ours and (key := _MERGE_KEYS.get(field)):
        return list({item[key]: item for item in (*ours, *theirs)}.values())
    return theirs


def _resources(plan: InjectionPlan) -> Json:
    """Returns the proxy's requests and limits.

    As in Istio, one annotation drops all the defaults: a default limit may be under it.
    """
    asked: Json = {}
    for name, (bound, resource) in _RESOURCES.items():
        if amount := plan.pod.annotation(f"sidecar.istio.io/{name}", values.quantity, ""):
            asked.setdefault(bound, {})[resource] = amount
    return asked or {str(bound): amounts for bound, amounts in plan.options.resources.items()}
