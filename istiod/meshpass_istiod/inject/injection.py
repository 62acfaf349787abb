"""Adds the sidecar to a pod."""

import json

from meshpass._internal.settings import boolean
from meshpass._internal.sidecar import paths
from meshpass._internal.sidecar.annotations import INJECTION_STATUS
from meshpass_istiod.config.common.workload_names import (
    CANONICAL_NAME,
    CANONICAL_REVISION,
    canonical_name,
    canonical_revision,
)
from meshpass_istiod.config.resources import REVISION
from meshpass_istiod.inject import values
from meshpass_istiod.inject.capture import capture_container
from meshpass_istiod.inject.containers import ANY_IMAGE, adjusted, variables_of
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.pod import PROXY, AdmittedPod, add_missing
from meshpass_istiod.inject.probes import rewrite_probes
from meshpass_istiod.inject.proxy import proxy_container
from meshpass_istiod.inject.scraping import merge_metrics
from meshpass_istiod.inject.templates import GATEWAY, PROXYLESS, SIDECAR
from meshpass_istiod.inject.volumes import DATA, Volume, sidecar_volumes
from meshpass_istiod.kube.api import Json

_LONGEST_LABEL = 63


def inject(plan: InjectionPlan) -> None:
    pod = plan.pod
    proxy = pod.container(PROXY)
    if not (proxy and INJECTION_STATUS in pod.annotations and proxy.get("image") != ANY_IMAGE):
        proxy = _add_sidecar(plan)
    elif (other := pod.annotations.get(REVISION, plan.site.revision)) != plan.site.revision:
        pod.warnings.append(f"the pod keeps the sidecar that the revision {other} gave it")
        return
    # Also for a pod that has its sidecar: another webhook may have added a container since.
    if plan.template == PROXYLESS:
        _share_bootstrap(pod, sidecar_volumes(plan))
    wanted = plan.options.rewrite_probes and plan.template == SIDECAR
    if (
        pod.annotation("sidecar.istio.io/rewriteAppHTTPProbers", boolean, wanted)
        and plan.status_port
    ):
        rewrite_probes(pod, proxy, plan.status_port)


def _add_sidecar(plan: InjectionPlan) -> Json:
    pod, volumes = plan.pod, sidecar_volumes(plan)
    proxy = adjusted(plan, proxy_container(plan, volumes), pod.take_container(PROXY))
    added = [proxy]
    if plan.captures:
        capture = capture_container(plan, proxy)
        added.insert(0, adjusted(plan, capture, pod.take_container(capture["name"])))
    _place(plan, added)
    asked: list[Json] = pod.annotation("sidecar.istio.io/userVolume", values.named_objects, [])
    add_missing(pod.spec, "volumes", asked)
    add_missing(pod.spec, "volumes", (volume.declaration() for volume in volumes))
    secrets = plan.options.image_pull_secrets
    add_missing(pod.spec, "imagePullSecrets", ({"name": name} for name in secrets))
    if plan.template == GATEWAY:
        lowest_port = {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}
        add_missing(pod.spec.setdefault("securityContext", {}), "sysctls", [lowest_port])
    if plan.status_port:
        merge_metrics(plan, proxy)
    _label(plan)
    _record(plan, added, [*(volume.name for volume in volumes), *(item["name"] for item in asked)])
    _warn(plan)
    return proxy


def _place(plan: InjectionPlan, added: list[Json]) -> None:
    pod = plan.pod
    if plan.is_native:
        pod.init_containers[:0] = added  # so the pod's own init containers are in the mesh
        return
    # Capture comes last, as no proxy runs yet to carry the other init containers' traffic. With a
    # CNI plugin they are captured anyway, and must not run in a pod that fails the check.
    *capture, proxy = added
    position = 0 if plan.options.cni else len(pod.init_containers)
    pod.init_containers[position:position] = capture
    pod.containers.insert(0 if plan.holds_application else len(pod.containers), proxy)


def _share_bootstrap(pod: AdmittedPod, volumes: list[Volume]) -> None:
    variables = {
        "GRPC_XDS_BOOTSTRAP": f"/{paths.GRPC_BOOTSTRAP}",
        "GRPC_XDS_EXPERIMENTAL_SECURITY_SUPPORT": "true",
    }
    shared = (paths.CONFIG_FOLDER, DATA)
    # Another injector's sidecar may lack these volumes.
    declared = {item["name"] for item in pod.spec.get("volumes", ())}
    mounts = [item.mount() | {"readOnly": True} for item in volumes if item.folder in shared]
    if not all(mount["name"] in declared for mount in mounts):
        return
    for container in pod.applications():
        add_missing(container, "env", variables_of(variables))
        add_missing(container, "volumeMounts", mounts, "mountPath")


def _label(plan: InjectionPlan) -> None:
    labels = plan.pod.labels
    if plan.template == SIDECAR:  # a proxyless program may not have been written for mutual TLS
        labels.setdefault("security.istio.io/tlsMode", "istio")
    workload = plan.pod.workload_name()[:_LONGEST_LABEL].rstrip("-.")
    labels.setdefault(CANONICAL_NAME, canonical_name(labels, workload))
    labels.setdefault(CANONICAL_REVISION, canonical_revision(labels))


def _record(plan: InjectionPlan, added: list[Json], volumes: list[str]) -> None:
    pod = plan.pod
    status = {
        "initContainers": [item["name"] for item in pod.init_containers if item in added],
        "containers": [item["name"] for item in pod.containers if item in added],
        "volumes": list(dict.fromkeys(volumes)),
        "imagePullSecrets": plan.options.image_pull_secrets,
        "revision": plan.site.revision,
    }
    pod.annotations |= {INJECTION_STATUS: json.dumps(status), REVISION: plan.site.revision}
    for first in pod.applications()[:1]:
        pod.annotations.setdefault("kubectl.kubernetes.io/default-container", first["name"])


def _warn(plan: InjectionPlan) -> None:
    pod = plan.pod
    if pod.runs_to_completion() and not plan.is_native and plan.template != GATEWAY:
        pod.warnings.append(
            "a classic sidecar keeps the pod from finishing, unless the application ends"
            f" with a POST to localhost:{plan.status_port}/quitquitquit"
        )
