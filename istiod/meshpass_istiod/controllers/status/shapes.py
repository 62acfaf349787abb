"""The Gateway API's shapes of status. Each keeps what other controllers have written."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from meshpass_istiod.config.diagnostics import shortened
from meshpass_istiod.config.gateway_api.gateway_class import CONTROLLER_NAME
from meshpass_istiod.config.gateway_api.references import GROUP, ParentReference
from meshpass_istiod.controllers.services import Address
from meshpass_istiod.kube.api import Json
from meshpass_istiod.sources.stored import StoredObject
from meshpass_istiod.translate.gateway_api.outcomes import (
    Conditions,
    ListenerOutcome,
    ParentOutcome,
    diagnostics_of,
)

# The API's own types, which are for an object's controller alone to set or remove.
_STANDARD_TYPES = {
    *("Accepted", "Conflicted", "InsecureFrontendValidationMode", "OverlappingTLSConfig"),
    *("PartiallyInvalid", "Programmed", "Ready", "ResolvedRefs", "Scheduled", "SupportedVersion"),
}
_MOST_ADDRESSES = 16


class ClassStatus(NamedTuple):
    conditions: Conditions
    features: tuple[str, ...]
    yields: bool  # revisions share a class, so all but one write only what is out of date

    def fields(self, stored: StoredObject, now: str) -> Json:
        seen = {item.get("observedGeneration") for item in _entries(stored.status, "conditions")}
        if self.yields and stored.generation in seen:
            return {}
        return {
            "conditions": _merged(self.conditions, stored.status, stored, now),
            "supportedFeatures": [{"name": name} for name in sorted(self.features)],
        }


class ListenersStatus(NamedTuple):
    """The status of a ListenerSet, and most of a Gateway's."""

    conditions: Conditions
    listeners: tuple[ListenerOutcome, ...]

    def fields(self, stored: StoredObject, now: str) -> Json:
        last = {item.get("name"): item for item in _entries(stored.status, "listeners")}
        listeners = [
            {
                "name": item.name,
                "supportedKinds": [{"group": GROUP, "kind": x} for x in item.supported_kinds],
                "attachedRoutes": item.attached_routes,
                "conditions": _merged(item.conditions, last.get(item.name, {}), stored, now),
            }
            for item in self.listeners
        ]
        conditions = _merged(self.conditions, stored.status, stored, now)
        return {"conditions": conditions, "listeners": listeners}


class GatewayStatus(NamedTuple):
    listeners: ListenersStatus
    addresses: tuple[Address, ...]
    listener_sets: int

    def fields(self, stored: StoredObject, now: str) -> Json:
        return self.listeners.fields(stored, now) | {
            "addresses": [item._asdict() for item in self.addresses[:_MOST_ADDRESSES]],
            "attachedListenerSets": self.listener_sets,
        }


class EntryList(NamedTuple):
    """A list in `status` in which each controller has entries of its own."""

    field: str
    reference_field: str
    most: int


PARENTS = EntryList("parents", "parentRef", 32)
ANCESTORS = EntryList("ancestors", "ancestorRef", 16)


class EntriesStatus(NamedTuple):
    """A route's parents, or a policy's ancestors. Entries keep their order, and so stay equal."""

    shape: EntryList
    entries: tuple[ParentOutcome, ...]
    is_another_revisions: Callable[[StoredObject, Json], bool]  # takes an entry's reference

    def fields(self, stored: StoredObject, now: str) -> Json:
        field, reference_field, most = self.shape
        unplaced = [(_reference(item.reference), item.conditions) for item in self.entries]
        wanted = {_identity(reference): (reference, found) for reference, found in unplaced}

        def entry(reference: Json, conditions: Conditions, last: Json) -> Json:
            return {
                reference_field: reference,
                "controllerName": CONTROLLER_NAME,
                "conditions": _merged(conditions, last, stored, now),
            }

        entries = []
        for last in _entries(stored.status, field):
            reference = last.get(reference_field, {})
            if last.get("controllerName") != CONTROLLER_NAME:
                entries.append(last)
            elif found := wanted.pop(_identity(reference), None):
                entries.append(entry(*found, last))
            elif self.is_another_revisions(stored, reference):
                entries.append(last)
        added = [entry(*found, {}) for found in wanted.values()]
        return {field: entries + added[: max(most - len(entries), 0)]}


def _reference(reference: ParentReference) -> Json:
    optional = {
        "namespace": reference.namespace,
        "sectionName": reference.section_name,
        "port": reference.port,
    }
    given = {name: value for name, value in optional.items() if value}
    return {"group": reference.group, "kind": reference.kind, "name": reference.name} | given


def _identity(reference: Json) -> str:
    return repr(sorted(reference.items()))


def _merged(conditions: Conditions, holder: Json, stored: StoredObject, now: str) -> list[Json]:
    """Returns the holder's conditions with ours in their places, and any new ones after them."""
    merged = {item.get("type"): item for item in _entries(holder, "conditions")}
    for name in _STANDARD_TYPES.difference(item.type for item in conditions):
        merged.pop(name, None)
    last = dict(merged)
    for item in conditions:
        before, status = last.get(item.type, {}), str(item.status)
        diagnostic = next(diagnostics_of(stored.parsed.key, [item]), None)
        is_same = before.get("status") == status
        merged[item.type] = {
            "type": item.type,
            "status": status,
            "reason": item.reason,
            "message": shortened(diagnostic.detail if diagnostic else item.message),
            "observedGeneration": stored.generation,
            "lastTransitionTime": before.get("lastTransitionTime", now) if is_same else now,
        }
    return list(merged.values())


def _entries(holder: Json, field: str) -> Iterable[dict[str, Any]]:
    """A CRD with no schema lets anything be stored."""
    found = holder.get(field)
    return (item for item in found if isinstance(item, dict)) if isinstance(found, list) else ()
