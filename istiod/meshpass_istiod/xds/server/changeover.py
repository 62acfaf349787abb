"""Moves a proxy to new authorization filters, with no moment at which it enforces neither set.

Envoy fills its slots one at a time. Were a DENY replaced by an ALLOW, a request that both refuse
could pass between the two. So the new rules first go into spare slots, then the rest changes, and
then the spares are emptied. Token checks come before all that if they are new, and go after it.

Each step waits for its answer, as Istio's agent may reorder responses of this type.
"""

from collections import deque

from meshpass._internal.xds.subscription import Request, Response
from meshpass._internal.xds.table import Table
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters
from meshpass_istiod.xds.generators.authz.slots import DOMAIN_SLOTS, SLOTS, FilterSlot
from meshpass_istiod.xds.server.isolation import Isolating


def _names(*slots: FilterSlot) -> frozenset[str]:
    return frozenset(slot.name_for(traffic) for traffic in SLOTS for slot in slots)


_SPARES = _names(FilterSlot.NEXT_DENY, FilterSlot.NEXT_ALLOW)
_HEADERS = _names(FilterSlot.RESERVED_HEADERS)
_JWT = _names(FilterSlot.JWT)
_CUSTOM = _names(FilterSlot.CUSTOM_MATCH, FilterSlot.CUSTOM)
_RULES = _names(FilterSlot.AUDIT, FilterSlot.DENY, FilterSlot.ALLOW)
_DOMAINS = frozenset(DOMAIN_SLOTS.values())
_CHAINS = [{slot.name_for(traffic) for slot in slots} for traffic, slots in SLOTS.items()]


def _steps(old: AuthorizationFilters | None, new: AuthorizationFilters) -> list[frozenset[str]]:
    """Forged headers are removed before any rule relies on that, and until none does."""
    checks = _steps_of_checks(old, new)
    return [*checks, _HEADERS] if new.reserved_headers is None else [_HEADERS, *checks]


def _steps_of_checks(
    old: AuthorizationFilters | None, new: AuthorizationFilters
) -> list[frozenset[str]]:
    if old and not old.effective_policy.involve_tokens:
        return [_JWT, _SPARES, _CUSTOM, _RULES]
    if not new.effective_policy.involve_tokens:
        return [_SPARES, _CUSTOM, _RULES, _JWT]
    if new.effective_policy.enforced("CUSTOM"):
        return [_SPARES, _CUSTOM, _JWT, _RULES]
    return [_SPARES, _JWT, _CUSTOM, _RULES]


class Changeover:
    """Sends one proxy its new authorization filters in safe steps, each after the last's ACK."""

    def __init__(self, subscription: Isolating, first: Request) -> None:
        self._subscription = subscription
        self._steps: deque[tuple[Table, frozenset[str] | None]] = deque()
        has_any = getattr(first, "version_info", "") or getattr(
            first, "initial_resource_versions", ()
        )
        self._held = subscription.names if has_any else frozenset()
        self._last: AuthorizationFilters | None = None  # unknown after a reconnect

    def respond(self, filters: AuthorizationFilters) -> Response | None:
        """The next step, if one is due. Call it again after each answer."""
        if self._subscription.awaiting_answer:
            return None
        # A step ends only when each filter that Envoy rejected has a stand-in that refuses all.
        if response := self._subscription.retry() or self._next_step():
            return response
        if self._last is filters and self._subscription.is_current((filters.table,)):
            return None
        replaced = self._subscription.lacking(filters.table) & self._held
        if replaced & _DOMAINS and not filters.effective_policy.federated_domains:
            self._steps.append((filters.table, _DOMAINS))  # the new rules expect no foreign caller
        if replaced & _SPARES or any(len(replaced & chain) > 1 for chain in _CHAINS):
            self._steps.extend((filters.doubled, names) for names in _steps(self._last, filters))
        self._steps.append((filters.table, None))
        self._last = filters
        return self._next_step()

    def has_reached(self, filters: AuthorizationFilters) -> bool:
        """Whether the proxy now admits nobody whom these filters refuse."""
        is_sent = self._last is filters and not self._steps
        return is_sent and self._subscription.is_accepted_or_closed

    def _next_step(self) -> Response | None:
        while self._steps:
            table, names = self._steps.popleft()
            if response := self._subscription.respond(table, only=names):
                self._held |= response.changed
                return response
        return None
