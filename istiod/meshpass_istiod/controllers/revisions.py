"""Says which revision deploys a Gateway and writes its status, as revisions share a class."""

from collections.abc import Callable
from contextlib import suppress

from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.gateway_api.gateway import ListenerSet
from meshpass_istiod.config.gateway_api.references import ParentReference
from meshpass_istiod.config.resources import REVISION, Key
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.kube.objects import Namespace
from meshpass_istiod.settings.environment import DEFAULT_REVISION
from meshpass_istiod.sources.stored import StoredObject, StoredObjects


class Revisions:
    """An object's label decides, and else its namespace's. A ListenerSet follows its Gateway."""

    def __init__(
        self,
        revision: str | None,
        resolve_tag: Callable[[str], str],
        stored: StoredObjects,
        namespaces: Informer[Namespace],
    ) -> None:
        """With no `revision`, every object is this istiod's."""
        self._revision, self._stored, self._namespaces = revision, stored, namespaces
        self._resolve_tag = resolve_tag

    def owns(self, key: Key) -> bool:
        if self._revision is None or not (stored := self._stored.items.get(key)):
            return True
        resource = stored.parsed.resource
        if resource and isinstance(resource.spec, ListenerSet):
            parent = resource.spec.parent_ref.key(key.namespace)
            if parent.kind != key.kind and parent in self._stored.items:
                return self.owns(parent)
        return self._revision == (stored.labels.get(REVISION) or self._of_namespace(key.namespace))

    def owns_parent(self, child: Key, reference: ParentReference) -> bool:
        """Every revision routes to a Service, so there the route's own revision answers."""
        parent = reference.key(child.namespace)
        return self.owns(child if parent.kind in ("Service", "ServiceEntry") else parent)

    def is_another_revisions(self, child: StoredObject, reference: Json) -> bool:
        with suppress(InvalidError):
            return not self.owns_parent(child.parsed.key, convert(reference, ParentReference))
        return False

    def _of_namespace(self, name: str) -> str:
        found = self._namespaces.items.get(("", name))
        if not found or found.labels.get("istio-injection") == "enabled":
            return self._resolve_tag(DEFAULT_REVISION)
        return self._resolve_tag(found.labels.get(REVISION, DEFAULT_REVISION))
