"""What became of each Gateway API resource. Its status and its diagnostics both come from this."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath
from meshpass_istiod.config.gateway_api.references import ParentReference
from meshpass_istiod.config.resources import Key

ACCEPTED = "Accepted"
PROGRAMMED = "Programmed"
RESOLVED_REFS = "ResolvedRefs"
CONFLICTED = "Conflicted"
PARTIALLY_INVALID = "PartiallyInvalid"
INSECURE_FRONTEND = "InsecureFrontendValidationMode"

# These reasons only sum up the conditions of listeners.
LISTENERS_NOT_VALID = "ListenersNotValid"
LISTENERS_NOT_RESOLVED = "ListenersNotResolved"

# By the type and the status of a condition that reports a fault. The others only repeat one.
_CODES = {
    (ACCEPTED, False): Code.NOT_ACCEPTED,
    (RESOLVED_REFS, False): Code.UNRESOLVED_REFERENCE,
    (PARTIALLY_INVALID, True): Code.PARTIALLY_INVALID,
    (INSECURE_FRONTEND, True): Code.POLICY_CAUTION,
}


class Condition(NamedTuple):
    """A status condition, with the field that caused it."""

    type: str
    status: bool
    reason: str
    message: str = ""
    path: FieldPath = ()

    @classmethod
    def met(cls, type: str) -> Self:  # noqa: A002
        return cls(type, True, type)

    @classmethod
    def unmet(cls, type: str, reason: str, message: str, path: FieldPath = ()) -> Self:  # noqa: A002
        return cls(type, False, reason, message, path)


Conditions = tuple[Condition, ...]


class ClassOutcome(NamedTuple):
    key: Key
    conditions: Conditions


class ListenerOutcome(NamedTuple):
    name: str
    supported_kinds: tuple[str, ...]  # all of the Gateway API's own group
    attached_routes: int
    conditions: Conditions


class GatewayOutcome(NamedTuple):
    """It has a Programmed condition only if that is false, as the rest depends on its pods."""

    key: Key
    conditions: Conditions
    listeners: tuple[ListenerOutcome, ...]
    attached_listener_sets: int = 0


class ListenerSetOutcome(NamedTuple):
    key: Key
    conditions: Conditions
    listeners: tuple[ListenerOutcome, ...]


class ParentOutcome(NamedTuple):
    reference: ParentReference
    conditions: Conditions


class RouteOutcome(NamedTuple):
    """It lists only the parents that Meshpass serves."""

    key: Key
    parents: tuple[ParentOutcome, ...]


class Outcomes(NamedTuple):
    """The outcome of every resource that Meshpass serves."""

    classes: Mapping[Key, ClassOutcome]
    gateways: Mapping[Key, GatewayOutcome]
    listener_sets: Mapping[Key, ListenerSetOutcome]
    routes: Mapping[Key, RouteOutcome]

    def diagnostics(self) -> Iterator[Diagnostic]:
        for key, outcome in self.classes.items():
            yield from diagnostics_of(key, outcome.conditions)
        for owners in (self.gateways, self.listener_sets):
            for key, owner in owners.items():
                inner = (item for listener in owner.listeners for item in listener.conditions)
                yield from diagnostics_of(key, (*owner.conditions, *inner))
        for key, route in self.routes.items():
            yield from diagnostics_of(key, (x for item in route.parents for x in item.conditions))


def diagnostics_of(key: Key, conditions: Iterable[Condition]) -> Iterator[Diagnostic]:
    """Yields one diagnostic for each fault, though several conditions may report it."""
    seen = set()
    for item in conditions:
        code = _CODES.get((item.type, item.status))
        if item.reason == "AddressNotUsable":
            code = Code.UNRESOLVED_REFERENCE
        is_summary = item.reason in (LISTENERS_NOT_VALID, LISTENERS_NOT_RESOLVED)
        if code and not is_summary and (item.path, item.message) not in seen:
            seen.add((item.path, item.message))
            yield code.at(key, item.path, item.message)
