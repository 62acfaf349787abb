"""Decides, with no I/O, which of one proxy's filter chains to replace.

Envoy judges a TCP connection or an HTTP stream once. It ends one only when its filter chain is
replaced, at the end of the drain time, and then it ends all of that chain's. So a chain gets a new
marker only if it may hold a connection that the policies now refuse:

1. For each chain, `admitted` covers every connection that it may have taken.
2. When the policies in force admit less, the agent is asked who is connected.
3. The marker changes if one of those is refused, or if the agent cannot tell.

Markers and a digest of `admitted` ride on the listeners' versions. Envoy gives those back when it
reconnects, so another istiod carries on from there and needs no shared state.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from meshpass._internal.xds import open_connections
from meshpass._internal.xds.resource import VERSION_SUFFIX, Resource, content_version
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.table import Table
from meshpass_istiod.ir.connection_conditions import Condition, any_of, digest_of, given, implies
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.xds.generators.authz.extension_configs import AuthorizationFilters
from meshpass_istiod.xds.generators.draining.chains import (
    Peers,
    PolicyChain,
    PolicyListener,
    policy_listener,
)
from meshpass_istiod.xds.generators.draining.listeners import marked_listener

# The 1 is the version of this format.
_ENTRY = re.compile(rf"{VERSION_SUFFIX}1:([0-9a-f]{{10}}):([0-9a-f]{{0,8}}):([0-9a-f]{{0,16}})")


class _State(NamedTuple):
    chain: PolicyChain
    marker: str
    admitted: Condition
    current: Condition
    since_query: Condition | None = None  # what it has admitted since the agent was asked

    @property
    def is_stale(self) -> bool:
        return self.admitted != self.current


class Drainer:
    """Marks the filter chains that Envoy must drain, as a policy now refuses a connection there."""

    def __init__(self, abilities: ProxyCapabilities) -> None:
        self._abilities = abilities
        self._held: dict[str, tuple[str, str]] | None = None  # None for an Envoy that is new
        self._states: dict[str, _State] = {}
        self._in_force: AuthorizationFilters | None = None
        self._queries = 0
        self.open_query = ""  # its nonce
        self._is_query_due = False
        self._has_failed_to_report = False
        self._last: tuple[list[PolicyListener], AuthorizationFilters] | None = None
        self._marked: Table | None = None  # what `_last` gave
        self.version_suffix = ""

    @property
    def has_work(self) -> bool:
        """Says whether `applied_to` should be called again when Envoy accepts its filters."""
        is_behind = not self._last or self._in_force is not self._last[1]
        return bool(self._states) and (is_behind or any(x.is_stale for x in self._states.values()))

    def resume(self, first: Request) -> None:
        """Takes a stream's first request for listeners."""
        by_name = getattr(first, "initial_resource_versions", {})
        if by_name or getattr(first, "version_info", ""):
            text = "".join(by_name.values()) if by_name else first.version_info
            self._held = {key: (marker, digest) for key, marker, digest in _ENTRY.findall(text)}

    def applied_to(
        self, listeners: Table, filters: AuthorizationFilters, *, is_in_force: bool
    ) -> Table:
        """`is_in_force` says that Envoy has accepted all of `filters`."""
        wanted = [policy_listener(item) for item in listeners.resources.values()]
        if not self._marked or (wanted, filters) != self._last:
            self._last = wanted, filters
            chains = (chain for listener in wanted for chain in listener.chains)
            self._states = {chain.key: self._updated(chain, filters) for chain in chains}
        elif not (is_in_force and self.has_work):
            return self._marked
        self._marked = None
        if is_in_force:
            # A chain that was replaced any sooner could still take a caller whom `filters` refuses.
            self._in_force, self._held = filters, None
            self._act_on_stale_chains()
        self.version_suffix = _suffix(self._states.values())
        if not self._states:
            return listeners
        self._marked = Table({x.resource.name: self._with_markers(x) for x in wanted})
        return self._marked

    def take_query(self) -> str:
        """Returns the nonce of a query that should now go to the agent, if there is one."""
        is_due, self._is_query_due = self._is_query_due, False
        return self.open_query if is_due else ""

    def take_report(self, nonce: str, callers: Iterable[str] | None) -> bool:
        """Returns whether it was awaited. `callers` is None if the agent has not told."""
        if not nonce or nonce != self.open_query:
            return False
        self.open_query, self._marked = "", None
        found = None if callers is None else open_connections.by_chain(callers)
        self._has_failed_to_report = found is None
        for key, state in self._states.items():
            if (now := state.since_query) is not None:
                if found is None or any(_is_refused(state, now, *x) for x in found.get(key, ())):
                    state = _replaced(state)
                self._states[key] = state._replace(admitted=now, since_query=None)
        return True

    def _updated(self, chain: PolicyChain, filters: AuthorizationFilters) -> _State:
        current = chain.admitted_by(filters)
        state = self._states.get(chain.key) or self._first_state(chain, current)
        since = state.since_query
        return _State(
            chain,
            state.marker,
            _widened(chain, state.admitted, current),
            current,
            None if since is None else _widened(chain, since, current),
        )

    def _first_state(self, chain: PolicyChain, current: Condition) -> _State:
        if self._held is None:
            admitted = chain.admitted_by(self._in_force) if self._in_force else current
            return _State(chain, "", admitted, current)
        marker, digest = self._held.get(chain.key, ("", ""))
        # If the policies changed while Envoy was disconnected, the chain may have admitted anyone.
        return _State(chain, marker, current if digest == digest_of(current) else True, current)

    def _act_on_stale_chains(self) -> None:
        stale = {key: state for key, state in self._states.items() if state.is_stale}
        can_ask = not self.open_query
        # A second wait for a silent agent would keep a connection open for over a minute.
        has_failed, self._has_failed_to_report = self._has_failed_to_report, False
        for key, state in stale.items():
            if has_failed or not state.chain.is_reported_by(self._abilities):
                self._states[key] = _replaced(state)._replace(admitted=state.current)
            elif can_ask:
                self._states[key] = state._replace(since_query=state.current)
                self._is_query_due = True
        if can_ask and self._is_query_due:
            self._queries += 1
            self.open_query = str(self._queries)

    def _with_markers(self, listener: PolicyListener) -> Resource:
        states = [self._states[chain.key] for chain in listener.chains]
        markers = tuple(state.marker for state in states)
        return marked_listener(listener, self._abilities, markers, _suffix(states))


def _widened(chain: PolicyChain, admitted: Condition, current: Condition) -> Condition:
    has_one_identity = chain.peers is Peers.MESH
    if implies(admitted, current, has_one_identity=has_one_identity):
        return current
    is_covered = implies(current, admitted, has_one_identity=has_one_identity)
    return admitted if is_covered else any_of([admitted, current])


def _is_refused(state: _State, now: Condition, port: str | None, peer: str | None) -> bool:
    before, after = (given(item, port=port, peer=peer) for item in (state.admitted, now))
    return after is False or not implies(before, after)


def _replaced(state: _State) -> _State:
    """Proxies with the same history get the same marker, and so share their listeners."""
    history = (state.marker, digest_of(state.current))
    return state._replace(marker=content_version(text.encode() for text in history)[:8])


def _suffix(states: Iterable[_State]) -> str:
    return "".join(
        f"{VERSION_SUFFIX}1:{state.chain.key}:{state.marker}:{digest_of(state.admitted)}"
        for state in states
        if state.marker or state.admitted is not True
    )
