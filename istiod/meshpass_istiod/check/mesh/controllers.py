"""Tells which controller each Gateway API resource and each Ingress is meant for."""

from enum import Enum, auto

from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, list_at, texts_at, value_at
from meshpass_istiod.config.gateway_api.gateway_class import CLASS_NAMES, CONTROLLER_NAME
from meshpass_istiod.config.ingress import CLASS_ANNOTATION, INGRESS_GROUP
from meshpass_istiod.config.ingress_classes import IngressClasses
from meshpass_istiod.config.kinds import GATEWAY_API_GROUP
from meshpass_istiod.config.names import is_istios
from meshpass_istiod.config.resources import Key


class Controller(Enum):
    MESHPASS = auto()
    ISTIO = auto()
    UNKNOWN = auto()  # its parent was not read
    ANOTHER = auto()


class Controllers:
    """It reads unchecked fields, as another controller's objects need not fit Meshpass's models."""

    def __init__(self, inventory: Inventory, ingress_classes: IngressClasses) -> None:
        self._ingress_classes = ingress_classes
        self._items = {x.key: x for x in inventory.resources if x.key.group == GATEWAY_API_GROUP}

    def of(self, item: CheckedObject) -> Controller:
        key, spec = item.key, value_at(item.content, "spec")
        if (key.group, key.kind) == (INGRESS_GROUP, "Ingress"):
            name = item.annotations.get(
                CLASS_ANNOTATION, texts_at(spec).get("ingressClassName", "")
            )
            return (
                Controller.MESHPASS if self._ingress_classes.is_ours(name) else Controller.ANOTHER
            )
        if key.group != GATEWAY_API_GROUP or key.kind in ("ReferenceGrant", "BackendTLSPolicy"):
            return Controller.MESHPASS
        if key.kind == "GatewayClass":
            return self._of_class(key.name)
        if key.kind == "Gateway":
            name = texts_at(spec).get("gatewayClassName", "")
            return self._of_class(name) if name else Controller.UNKNOWN
        found = {self._of_parent(item, parent) for parent in parents_of(item).values()}
        return next((x for x in Controller if x in found), Controller.UNKNOWN)

    def _of_class(self, name: str) -> Controller:
        if item := self._items.get(Key("GatewayClass", "", name, GATEWAY_API_GROUP)):
            controller = str(value_at(item.content, "spec", "controllerName"))
            is_ours, is_of_istio = controller == CONTROLLER_NAME, is_istios(controller)
        else:
            is_ours, is_of_istio = name in CLASS_NAMES, name.startswith("istio")
        if is_ours:
            return Controller.MESHPASS
        return Controller.ISTIO if is_of_istio else Controller.ANOTHER

    def _of_parent(self, child: CheckedObject, parent: Key) -> Controller:
        if parent.kind in ("Service", "ServiceEntry"):
            return Controller.MESHPASS if parent.kind == "Service" else Controller.ISTIO
        allowed = ("Gateway",) if child.key.kind == "ListenerSet" else ("Gateway", "ListenerSet")
        item = self._items.get(parent) if parent.kind in allowed else None
        return self.of(item) if item else Controller.UNKNOWN


def parents_of(item: CheckedObject) -> dict[tuple[str | int, ...], Key]:
    """Returns the parents of a route or a ListenerSet, by the field that names each."""
    given: dict[tuple[str | int, ...], object] = {
        ("spec", "parentRefs", index): parent
        for index, parent in enumerate(list_at(item.content, "spec", "parentRefs"))
    }
    if parent := value_at(item.content, "spec", "parentRef"):
        given["spec", "parentRef"] = parent
    usual = {
        "kind": "Gateway",
        "namespace": item.key.namespace,
        "name": "",
        "group": GATEWAY_API_GROUP,
    }
    return {
        path: Key(**{name: texts_at(parent).get(name, default) for name, default in usual.items()})
        for path, parent in given.items()
    }
