"""Chooses the status of each stored object, from the outcomes that `meshpass check` reports."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from meshpass_istiod.config import kinds
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.gateway_api.gateway_class import CONTROLLER_NAME
from meshpass_istiod.config.gateway_api.references import ParentReference
from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.deployer.deployments import Reachability
from meshpass_istiod.controllers.revisions import Revisions
from meshpass_istiod.controllers.status.features import SUPPORTED_FEATURES
from meshpass_istiod.controllers.status.shapes import (
    ANCESTORS,
    PARENTS,
    ClassStatus,
    EntriesStatus,
    GatewayStatus,
    ListenersStatus,
)
from meshpass_istiod.controllers.status.writer import Status
from meshpass_istiod.sources.stored import StoredObject
from meshpass_istiod.translate.gateway_api.backend_tls_outcomes import PolicyOutcome
from meshpass_istiod.translate.gateway_api.outcomes import (
    ACCEPTED,
    PROGRAMMED,
    Condition,
    Conditions,
    Outcomes,
    ParentOutcome,
)

_NOT_PROGRAMMED = Condition.unmet(PROGRAMMED, "Invalid", "it is not accepted")


class Statuses:
    """An invalid object is not accepted, though the rest describes its last good version."""

    def __init__(
        self,
        outcomes: Outcomes,
        reachability: Mapping[Key, Reachability | None],
        revisions: Revisions,
        policies: Mapping[Key, PolicyOutcome],
        ingresses: Mapping[Key, Status],
        orphans: Mapping[Key, Status],
    ) -> None:
        """`orphans` are the ListenerSets whose Gateway has been deleted."""
        self._policies, self._ingresses, self._orphans = policies, ingresses, orphans
        self._outcomes, self._reachability, self._revisions = outcomes, reachability, revisions

    def of(self, key: Key, stored: StoredObject) -> Status | None:
        """Returns None to leave the status as it is."""
        match key.kind:
            case "ListenerSet" if key in self._orphans:
                return self._orphans[key]
            case "HTTPRoute" | "GRPCRoute" | "TLSRoute":
                return self._of_route(key, stored)
            case "GatewayClass":
                return self._of_class(key, stored)
            case "Gateway" if self._revisions.owns(key):
                return self._of_gateway(key, stored)
            case "ListenerSet" if self._revisions.owns(key):
                return self._of_listener_set(key, stored)
            case "BackendTLSPolicy":
                return self._of_policy(key, stored)
            case "Ingress" if self._revisions.owns(key):
                return self._ingresses.get(key)
        return None

    def _of_class(self, key: Key, stored: StoredObject) -> Status | None:
        outcome = self._outcomes.classes.get(key)
        if not (outcome or (stored.invalid_spec or {}).get("controllerName") == CONTROLLER_NAME):
            return None
        conditions = _with_error(outcome.conditions if outcome else (), stored, "Unsupported")
        return ClassStatus(conditions, SUPPORTED_FEATURES, yields=not self._revisions.owns(key))

    def _of_gateway(self, key: Key, stored: StoredObject) -> Status | None:
        outcome, reached = self._outcomes.gateways.get(key), self._reachability.get(key)
        if outcome and reached:
            conditions = _with_error(outcome.conditions, stored, "Invalid")
            if all(item.type != PROGRAMMED for item in conditions):
                conditions += (reached.programmed,)
            listeners = ListenersStatus(conditions, outcome.listeners)
            return GatewayStatus(listeners, reached.addresses, outcome.attached_listener_sets)
        class_name = str((stored.invalid_spec or {}).get("gatewayClassName"))
        if not outcome and kinds.GATEWAY_CLASS.key("", class_name) in self._outcomes.classes:
            return ListenersStatus(_with_error((_NOT_PROGRAMMED,), stored, "Invalid"), ())
        return None

    def _of_listener_set(self, key: Key, stored: StoredObject) -> Status | None:
        if outcome := self._outcomes.listener_sets.get(key):
            conditions = _with_error(outcome.conditions, stored, "Invalid")
            return ListenersStatus(conditions, outcome.listeners)
        if any(self._served_parents(key, [(stored.invalid_spec or {}).get("parentRef")])):
            return ListenersStatus(_with_error((_NOT_PROGRAMMED,), stored, "Invalid"), ())
        return None

    def _of_route(self, key: Key, stored: StoredObject) -> Status:
        """A route with no parent of ours gets a status too, which removes our old entries."""
        if stored.invalid_spec:
            refusal = _with_error((), stored, "UnsupportedValue")
            references = self._served_parents(key, stored.invalid_spec.get("parentRefs"))
            parents = tuple(ParentOutcome(reference, refusal) for reference in references)
        else:
            parents = outcome.parents if (outcome := self._outcomes.routes.get(key)) else ()
        own = tuple(item for item in parents if self._revisions.owns_parent(key, item.reference))
        return EntriesStatus(PARENTS, own, self._revisions.is_another_revisions)

    def _of_policy(self, key: Key, stored: StoredObject) -> Status:
        outcome = self._policies.get(key, PolicyOutcome(key, (), ()))
        conditions = _with_error(outcome.conditions, stored, "Invalid")
        ancestors = tuple(
            ParentOutcome(ParentReference(name=item.name, namespace=item.namespace), conditions)
            for item in outcome.ancestors
            if self._revisions.owns(item)
        )
        return EntriesStatus(ANCESTORS, ancestors, self._revisions.is_another_revisions)

    def _served_parents(self, key: Key, unchecked: object) -> Iterator[ParentReference]:
        for entry in unchecked if isinstance(unchecked, list) else ():
            with suppress(InvalidError):
                parent = (reference := convert(entry, ParentReference)).key(key.namespace)
                is_service = (parent.group, parent.kind) == ("", "Service")
                outcomes = self._outcomes
                if is_service or parent in outcomes.gateways or parent in outcomes.listener_sets:
                    yield reference


def _with_error(conditions: Conditions, stored: StoredObject, reason: str) -> Conditions:
    if not (error := stored.parsed.error):
        return conditions
    refusal = Condition.unmet(ACCEPTED, reason, error.detail)
    return refusal, *(item for item in conditions if item.type != ACCEPTED)
