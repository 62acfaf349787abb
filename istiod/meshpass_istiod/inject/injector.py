"""The mutating webhook."""

import re
from collections.abc import Callable, Iterable, Iterator

from meshpass._internal.watched import Watched
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.names import metadata_warnings
from meshpass_istiod.config.proxy_config import ProxyConfigResource
from meshpass_istiod.inject.admission import AdmissionRequest, Admitted
from meshpass_istiod.inject.injection import inject
from meshpass_istiod.inject.metrics import SKIPPED
from meshpass_istiod.inject.options import FollowedOptions
from meshpass_istiod.inject.plan import InjectionPlan, Site
from meshpass_istiod.inject.pod import AdmittedPod
from meshpass_istiod.inject.selection import is_exempt, is_selected
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster


class Injector:
    def __init__(
        self,
        cluster: Cluster,
        site: Site,
        mesh: Watched[MeshConfig],
        options: FollowedOptions,
        proxy_configs: Callable[[], Iterable[ProxyConfigResource]],
        variables_map: str,
    ) -> None:
        self._site = site
        self._mesh = mesh
        self._options = options
        self._proxy_configs = proxy_configs
        self._variables_map = variables_map
        self._namespaces = cluster.namespaces
        self._kubelets = cluster.watch(kinds.NODES, _kubelet_version)

    def admit(self, request: AdmissionRequest) -> Admitted:
        pod = AdmittedPod(request.object, request.namespace)
        if not is_exempt(pod) and is_selected(pod, options := self._options.current()):
            oldest = min(self._kubelets.items.values(), default=None)
            namespace = self._namespaces.items.get(("", pod.namespace))
            ranges = namespace.id_ranges if namespace else None
            mesh, resources = self._mesh.value, self._proxy_configs()
            plan = InjectionPlan(
                pod, self._site, mesh, options, oldest, ranges, resources, self._variables_map
            )
            inject(plan)
            pod.warnings += _names_with_no_effect(pod)
        else:
            SKIPPED.inc()
        return Admitted(pod.warnings, pod.patch())


def _names_with_no_effect(pod: AdmittedPod) -> Iterator[str]:
    for found in metadata_warnings("Pod", {"annotations": pod.annotations, "labels": pod.labels}):
        _, group, name = found.path
        yield f"the {str(group).removesuffix('s')} {name} is {found._replace(path=()).detail}"


def _kubelet_version(node: Json) -> int | None:
    """Returns the kubelet's minor version."""
    version = node.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "")
    return int(found[1]) if (found := re.match(r"v1\.([0-9]{1,4})", version)) else None
