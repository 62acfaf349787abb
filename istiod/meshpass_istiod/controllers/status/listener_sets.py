"""The status of a ListenerSet whose Gateway has been deleted."""

from collections.abc import Iterable, Mapping

from meshpass_istiod.config.gateway_api.gateway import ListenerSet
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.status.shapes import ListenersStatus
from meshpass_istiod.sources.stored import StoredObject
from meshpass_istiod.translate.gateway_api.outcomes import ACCEPTED, PROGRAMMED, Condition


class OrphanedListenerSets:
    """A ListenerSet's status names no controller, so this remembers which ones were served."""

    def __init__(self) -> None:
        self._own: set[Key] = set()

    def update(
        self, served: Iterable[Key], stored: Mapping[Key, StoredObject]
    ) -> dict[Key, ListenersStatus]:
        found = {}
        for key in self._own & stored.keys():
            resource = stored[key].parsed.resource
            if not (resource and isinstance(resource.spec, ListenerSet)):
                continue
            if (parent := resource.spec.parent_ref.key(key.namespace)) not in stored:
                refusal = Condition.unmet(ACCEPTED, "ParentNotAccepted", f"{parent} does not exist")
                found[key] = ListenersStatus((refusal, refusal._replace(type=PROGRAMMED)), ())
        self._own = {*served, *found}
        return found
