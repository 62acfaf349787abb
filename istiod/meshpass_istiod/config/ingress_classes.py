"""Decides which Ingresses Meshpass serves."""

from collections.abc import Iterator
from typing import NamedTuple

from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.ingress import CLASS_ANNOTATION, IngressClass, KubernetesIngress
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config, ConfigResource

_OWN_CLASS = "meshpass"
# Whether each controller's Ingresses follow Istio's rules.
_CONTROLLERS = {"meshpass.io/ingress-controller": False, "istio.io/ingress-controller": True}


class ServedIngress(NamedTuple):
    resource: ConfigResource[KubernetesIngress]
    is_istios: bool  # of Istio's class, whose Secrets are beside the gateway and not the Ingress


class IngressClasses:
    """The mesh's IngressClasses. Its own two need no object, but an object can give one away."""

    def __init__(self, config: Config, mesh: MeshConfig) -> None:
        found: dict[str, bool | None] = {mesh.ingress_class: True, _OWN_CLASS: False}
        if mesh.ingress_controller_mode == "DEFAULT":
            found[""] = True
        for item in config.all(IngressClass):
            found[item.key.name] = _CONTROLLERS.get(item.spec.controller)
        self._config = config
        self._is_istios = {} if mesh.ingress_controller_mode == "OFF" else found

    def is_ours(self, name: str) -> bool:
        return self._is_istios.get(name) is not None

    def served(self) -> Iterator[ServedIngress]:
        """Yields the Ingresses of these classes, oldest first."""
        for item in self._config.all(KubernetesIngress):
            name = item.annotations.get(CLASS_ANNOTATION, item.spec.ingress_class_name)
            if (is_istios := self._is_istios.get(name)) is not None:
                yield ServedIngress(item, is_istios)


def without_other_ingresses(
    resources: list[ConfigResource[Model]], mesh: MeshConfig
) -> list[ConfigResource[Model]]:
    """Drops other controllers' Ingresses, so that a change to one rebuilds nothing."""
    config = Config(x for x in resources if isinstance(x.spec, (KubernetesIngress, IngressClass)))
    own = {item.resource.key for item in IngressClasses(config, mesh).served()}
    return [x for x in resources if not isinstance(x.spec, KubernetesIngress) or x.key in own]
