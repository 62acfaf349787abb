"""The cluster's sidecar injectors, Istio's and ours, and the labels that none of them serves."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.diagnostics import CLUSTER, Code, Diagnostic
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.mesh.label_selectors import LabelSelector
from meshpass_istiod.config.resources import REVISION, Key
from meshpass_istiod.inject.registration import MUTATING
from meshpass_istiod.inject.selection import INJECT, SYSTEM_NAMESPACES
from meshpass_istiod.inject.shapes import WebhookConfigurationShape
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.settings.environment import DEFAULT_REVISION

_INJECTION = "istio-injection"
_NAME = "kubernetes.io/metadata.name"
_OWN_REVISION = "meshpass.io/revision"
_WEBHOOK_NAMES = ("injection.meshpass.io", "sidecar-injector.istio.io")


class InstalledInjector(NamedTuple):
    """One MutatingWebhookConfiguration. The API server calls them in the order of their names."""

    name: str
    revision: str
    selectors: tuple[tuple[LabelSelector, LabelSelector], ...]  # of namespaces, and of pods

    @classmethod
    def of(cls, item: Json) -> Self | None:
        """Returns None for a configuration that injects no sidecar of a mesh."""
        try:
            shape = convert(item, WebhookConfigurationShape)
        except InvalidError:
            return None  # it is from a file, and the API server would refuse it
        selectors = tuple(
            (hook.namespace_selector, hook.object_selector)
            for hook in shape.webhooks
            if hook.name.endswith(_WEBHOOK_NAMES)
        )
        labels = shape.metadata.labels
        revision = labels.get(_OWN_REVISION) or labels.get(REVISION, DEFAULT_REVISION)
        return cls(shape.metadata.name, revision, selectors) if selectors else None


class Injectors:
    """Answers by the webhooks' own selectors, as the API server does."""

    def __init__(self, installed: Iterable[InstalledInjector | None]) -> None:
        self._installed = sorted(filter(None, installed), key=lambda item: item.name)

    def revision_behind(self, name: str) -> str:
        """Resolves a tag. While it is moving, the revision that injects first has it."""
        return next(self._serving({REVISION: name}, {}), name)

    def namespace_problems(self, name: str, labels: Mapping[str, str]) -> Iterator[Diagnostic]:
        key = _INJECTION if _INJECTION in labels else REVISION
        if key in labels and (key == REVISION or labels[key] == "enabled"):
            yield from self._problems(name, labels, {}, key, "its new pods get")

    def pod_problems(
        self, namespace: str, of_namespace: Mapping[str, str], labels: Mapping[str, str]
    ) -> Iterator[Diagnostic]:
        """A pod's labels count only in a namespace that has made no choice."""
        if _INJECTION in of_namespace or REVISION in of_namespace or labels.get(INJECT) == "false":
            return
        if REVISION in labels or labels.get(INJECT) == "true":
            key = REVISION if REVISION in labels else INJECT
            yield from self._problems(namespace, of_namespace, labels, key, "such a pod gets")

    def _problems(
        self,
        namespace: str,
        of_namespace: Mapping[str, str],
        of_pod: Mapping[str, str],
        key: str,
        subject: str,
    ) -> Iterator[Diagnostic]:
        if namespace in SYSTEM_NAMESPACES:
            return
        value, path = (of_pod or of_namespace)[key], ("metadata", "labels", key)
        tag = value if key == REVISION else DEFAULT_REVISION
        labels: Labels = {**of_namespace, _NAME: namespace}
        match list(dict.fromkeys(self._serving(labels, of_pod))):
            case []:
                yield Code.INJECTOR_MISSING.at(
                    None,
                    path,
                    f"no injector serves {key}={value}",
                    f"add {tag} to the revisionTags of a release, or change the label",
                    effect=f"{subject} no sidecar, and so no policy",
                )
            case [first, second, *_]:
                yield Code.INJECTION_WARNING.at(
                    None,
                    path,
                    f"the revisions {first} and {second} both serve {key}={value}",
                    f"take the tag {tag} from one of them",
                    effect=f"{subject} the sidecar of {first}",
                )

    def _serving(self, of_namespace: Labels, of_pod: Mapping[str, str]) -> Iterator[str]:
        for item in self._installed:
            if any(x.selects(of_namespace) and y.selects(of_pod) for x, y in item.selectors):
                yield item.revision


class FollowedInjectors:
    """istiod is ready without this watch. The caller runs `informer`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.informer = Informer(cluster.api, MUTATING, InstalledInjector.of, drains=False)

    def current(self) -> Injectors:
        return Injectors(self.informer.items.values())

    def problems(self) -> Iterator[Diagnostic]:
        """Of a workload's replicas, only the first is reported."""
        if not self.informer.synced.is_set():
            return
        injectors, namespaces = self.current(), self._cluster.namespaces.items
        for (_, name), namespace in namespaces.items():
            if not namespace.is_terminating:
                for found in injectors.namespace_problems(name, namespace.labels):
                    yield found._replace(resource=Key("Namespace", "", name), origin=CLUSTER)
        seen = set()
        for (home, name), pod in self._cluster.pods.items.items():
            workload = home, pod.controller or name
            if workload not in seen and not pod.has_ended and ("", home) in namespaces:
                seen.add(workload)
                for found in injectors.pod_problems(home, namespaces["", home].labels, pod.labels):
                    yield found._replace(resource=Key("Pod", home, name), origin=CLUSTER)
