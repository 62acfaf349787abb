"""Namespaces, whose labels a Gateway's `allowedRoutes` and `allowedListeners` can select."""

from collections.abc import Iterable, Mapping

from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.gateway_api.gateway import KubernetesGateway, ListenerSet
from meshpass_istiod.config.resources import ConfigResource, Key


class Namespace(Model, frozen=True):
    """It has no fields, as only the resource's labels matter."""


def namespace_resource(name: str, labels: Mapping[str, str]) -> ConfigResource[Namespace]:
    return ConfigResource(Key("Namespace", "", name), Namespace(), dict(labels))


def selects_namespaces(resources: Iterable[ConfigResource[Model]]) -> bool:
    """Says whether any of these resources depends on namespaces' labels."""
    for item in resources:
        if isinstance(spec := item.spec, (KubernetesGateway, ListenerSet)):
            allowed = [listener.allowed_routes.namespaces for listener in spec.listeners]
            if isinstance(spec, KubernetesGateway):
                allowed.append(spec.allowed_listeners.namespaces)
            if any(entry.selector for entry in allowed):
                return True
    return False
