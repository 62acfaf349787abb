"""Works out, with no I/O, what Envoy has acknowledged."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.message import DecodeError

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import VERSION_SUFFIX
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import DELTA, SOTW, Variant
from meshpass_agent.xds_proxy.responses import contents_of


class Change(NamedTuple):
    type_url: str
    bodies: Mapping[str, bytes]
    removed: Iterable[str]
    only: Set[str] | None  # of the names that were there before, the ones that stay


class Accepted(NamedTuple):
    """A change whose response is parsed later, away from the relay."""

    type_url: str
    payload: bytes = b""
    dropped: tuple[str, ...] = ()
    only: Set[str] | None = None
    confirms: bool = False  # whether the type is now just as discovery means it to be

    def as_change(self, variant: Variant) -> Change:
        bodies, removed = contents_of(variant.parse_response(self.payload))
        return Change(self.type_url, bodies, [*removed, *self.dropped], self.only)


class OwnChange(NamedTuple):
    """A change to what the agent stores for itself, which Envoy does not acknowledge."""

    change: Change
    on_confirmed: Callable[[], None] | None = None  # if it makes its type whole and current


@dataclass
class AckLedger:
    """The state of recording that outlasts a stream, for as long as Envoy runs."""

    is_kept: Callable[[str], bool]
    keep: Callable[[Accepted], bool]  # false once the store is too far behind
    most_bytes: int
    live: set[str] = field(default_factory=set)  # the types that discovery has sent
    out_of_step: set[str] = field(default_factory=set)  # Envoy may hold more than the store

    def fall_out_of_step(self, stored: Iterable[str]) -> None:
        self.out_of_step.update(self.live, stored)


@dataclass
class _Type:
    held_at_start: Set[str] | None  # until the first ACK
    is_accepted: bool = False
    unanswered: dict[str, bytes] = field(default_factory=dict)  # by nonce, oldest first
    # Envoy applies the good part of a response that it rejects, and is not sent that again.
    in_doubt: set[str] = field(default_factory=set)


class Recording:
    """Follows one xDS stream, to learn which responses Envoy has accepted."""

    def __init__(self, variant: Variant, ledger: AckLedger) -> None:
        self._variant = variant
        self._ledger = ledger
        self._types: dict[str, _Type] = {}
        self._is_closed = False
        self.own_types: set[str] = set()  # of the agent's, that this stream keeps current

    def confirmed_types(self) -> list[str]:
        """Returns the types whose stored form is what discovery means Envoy to have now."""
        accepted = (
            type_url
            for type_url, state in self._types.items()
            if state.is_accepted and not (state.in_doubt or state.unanswered)
        )
        return [*accepted, *self.own_types]

    def request(self, request: Request) -> bool:
        """Returns whether it changed the request."""
        type_url, changed = request.type_url, False
        if self._is_closed or not self._ledger.is_kept(type_url):
            return False
        if type_url not in self._types:
            changed = self._begin(request)
        state = self._types[type_url]
        # Where Envoy merges its answers, the last one stands for those before it.
        while request.response_nonce in state.unanswered:
            self._settle(state, request, state.unanswered.pop(next(iter(state.unanswered))))
        if self._variant is DELTA and (dropped := tuple(request.resource_names_unsubscribe)):
            state.in_doubt.difference_update(dropped)
            self._keep(Accepted(type_url, dropped=dropped))
        return changed

    def response(self, type_url: str, nonce: str, payload: bytes) -> None:
        self._ledger.live.add(type_url)
        if (state := self._types.get(type_url)) is None:
            self._ledger.out_of_step.add(type_url)
            return
        state.unanswered[nonce] = payload
        waiting = (item for each in self._types.values() for item in each.unanswered.values())
        if sum(map(len, waiting)) > self._ledger.most_bytes:
            self.close()

    def close(self) -> None:
        """Record no more. What is missed from here on, the next stream brings again."""
        for type_url, state in self._types.items():
            if state.unanswered or state.in_doubt:
                self._ledger.out_of_step.add(type_url)
            state.unanswered.clear()
        self._types.clear()
        self.own_types.clear()
        self._is_closed = True

    def _begin(self, request: Request) -> bool:
        versions = request.initial_resource_versions if self._variant is DELTA else {}
        held = (
            request.resource_names if self._variant is SOTW and request.version_info else versions
        )
        state = self._types[request.type_url] = _Type(frozenset(held))
        if request.type_url not in self._ledger.out_of_step:
            return False
        # Each is in doubt until it has come again, which may take several responses.
        if request.type_url != type_urls.NAME_TABLE:  # which comes whole, and is kept with no name
            state.in_doubt = set(versions if self._variant is DELTA else request.resource_names)
        # With the names and no versions, the server sends each again, and still says what is gone.
        for name, version in dict(versions).items():
            versions[name] = "".join(version.partition(VERSION_SUFFIX)[1:])
        return bool(versions)

    def _settle(self, state: _Type, answer: Request, payload: bytes) -> None:
        type_url = answer.type_url
        if answer.HasField("error_detail"):
            state.in_doubt |= self._names_in(payload) or {""}
            return
        if state.in_doubt:
            state.in_doubt -= self._names_in(payload) | {""}
        only: Set[str] | None
        if type_url == type_urls.NAME_TABLE:
            only = None
        elif self._variant is DELTA:
            only = None if state.held_at_start is None else state.held_at_start | state.in_doubt
        else:
            only = frozenset(() if type_url in type_urls.WILDCARD else answer.resource_names)
            state.in_doubt &= only
            # Filters judge together. Some old and some new could pass what both sets refuse.
            if type_url == type_urls.FILTERS and state.held_at_start is not None:
                only &= state.held_at_start
        state.held_at_start, state.is_accepted = None, True
        self._ledger.out_of_step.discard(type_url)
        self._keep(Accepted(type_url, payload, only=only, confirms=not state.in_doubt))

    def _keep(self, accepted: Accepted) -> None:
        if not self._ledger.keep(accepted):
            self.close()

    def _names_in(self, payload: bytes) -> set[str]:
        try:
            bodies, removed = contents_of(self._variant.parse_response(payload))
        except DecodeError:
            return set()  # Envoy cannot read it either, and applies none of it
        return {*bodies, *removed}
