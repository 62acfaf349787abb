"""A Pod on its way in, which the injector edits in place."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec

from meshpass._internal.document_tree import MAX_DEPTH
from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Parser
from meshpass_istiod.config.common.workload_names import workload_behind
from meshpass_istiod.config.conversion import is_deeper
from meshpass_istiod.inject.shapes import PodShape, verify_shape
from meshpass_istiod.kube.api import Json

T = TypeVar("T")

PROXY = "istio-proxy"
_MAX_ANNOTATIONS = 256 * 1024  # Kubernetes' own limit, which it applies only after the webhooks


class AdmittedPod:
    """The Pod of an admission request, which the injector edits in place."""

    def __init__(self, given: Json, namespace: str) -> None:
        if is_deeper(given, MAX_DEPTH):
            raise MeshpassError(f"the Pod is nested deeper than the limit of {MAX_DEPTH} levels")
        verify_shape(given, PodShape, "the Pod")
        self.namespace = namespace
        self._given = given
        self._edited: Json = msgspec.json.decode(msgspec.json.encode(given))
        self.metadata: Json = self._edited["metadata"]
        self.spec: Json = self._edited["spec"]
        self.labels: dict[str, str] = self.metadata.setdefault("labels", {})
        self.annotations: dict[str, str] = self.metadata.setdefault("annotations", {})
        self.containers: list[Json] = self.spec["containers"]
        self.init_containers: list[Json] = self.spec.setdefault("initContainers", [])
        self.warnings: list[str] = []
        size = sum(len((name + text).encode()) for name, text in self.annotations.items())
        if size > _MAX_ANNOTATIONS:
            raise MeshpassError("the Pod's annotations are larger than the limit of 256 KiB")

    def annotation(self, name: str, parse: Parser[T], default: T) -> T:
        if name not in self.annotations:
            return default
        try:
            return parse(text := self.annotations[name].strip())
        except (ValueError, RecursionError) as error:
            if not text:  # as a chart writes a value that is not set
                return default
            raise MeshpassError(f"the annotation {name} is {text[:200]!r}: {error}") from None

    def container(self, name: str) -> Json | None:
        every = (*self.init_containers, *self.containers)
        return next((item for item in every if item["name"] == name), None)

    def take_container(self, name: str) -> Json:
        """Remove it. It is empty if there was none."""
        found = self.container(name) or {}
        for group in (self.init_containers, self.containers):
            group[:] = [item for item in group if item is not found]
        return found

    def applications(self) -> list[Json]:
        return [item for item in self.containers if item["name"] != PROXY]

    def runs_to_completion(self) -> bool:
        return self.spec.get("restartPolicy") in ("Never", "OnFailure")

    def has_native_sidecars(self) -> bool:
        return any(item.get("restartPolicy") == "Always" for item in self.init_containers)

    def workload_name(self) -> str:
        """Returns the name of the pod's controller, such as a Deployment, or else its own."""
        for owner in self.metadata.get("ownerReferences", ()):
            if owner.get("controller"):
                return workload_behind(owner["kind"], owner["name"], self.labels)
        return str(self.metadata.get("name") or self.metadata.get("generateName", "")).rstrip("-")

    def patch(self) -> list[Json]:
        """Returns a JSON Patch, in which `add` also replaces."""
        return [
            {"op": "add", "path": f"/{part}/{field}", "value": value}
            for part in ("metadata", "spec")
            for field, value in self._edited[part].items()
            if (value or None) != (self._given[part].get(field) or None)
        ]


def add_missing(holder: Json, field: str, items: Iterable[Json], key: str = "name") -> None:
    """Appends the items that a list lacks. What the user has given under the same name stays."""
    taken = {item.get(key) for item in holder.setdefault(field, [])}
    holder[field] += [item for item in items if item[key] not in taken]


def literal(text: str) -> str:
    """Escapes a variable's value or an argument, so that the kubelet expands no $(NAME)."""
    return text.replace("$", "$$")
