"""What one client wants and holds of one resource type.

A server passes each request to `receive`. After any request, and after any change, it calls
`respond` with what exists now. The response is the difference from what the client was last sent,
so changes merge for a slow client, and a rejection brings no resend by itself.

A client holds what the tables that it was last shown have for the names that it wants, but for
the names that are in doubt. So neither its memory nor a push's work grows with the mesh.

https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.deliveries import Deliveries
from meshpass._internal.xds.resource import Resource, content_version
from meshpass._internal.xds.table import EMPTY, Selection, Table
from meshpass._proto import discovery_pb2

Request = Any  # a DiscoveryRequest or a DeltaDiscoveryRequest

_NAME_SETS: WeakKeyDictionary[frozenset[str], ref[frozenset[str]]] = WeakKeyDictionary()


def _shared(names: Iterable[str]) -> frozenset[str]:
    """A thousand proxies ask for the same thousand names."""
    own = frozenset(names)
    return _NAME_SETS.setdefault(own, ref(own))() or own


class Response(NamedTuple):
    parts: list[bytes]  # shared with other clients' responses, until it is this one's turn
    changed: frozenset[str]

    @property
    def payload(self) -> bytes:
        return b"".join(self.parts)


class Subscription(ABC):
    """Tracks one client's names and versions for one resource type, in either xDS variant."""

    def __init__(self, type_url: str, *, patient: bool = False) -> None:
        """A patient subscription says nothing about a name until the resource exists."""
        self.type_url = type_url
        self.names: frozenset[str] = frozenset()
        self.wildcard = False
        self.version_suffix = ""  # for the variant whose resources have no versions of their own
        self._patient = patient
        self._shown: tuple[Table, ...] = ()
        self._in_doubt: frozenset[str] = frozenset()
        self._claimed: Mapping[str, str] = {}  # the versions that a client brought with it
        self._deliveries = Deliveries()
        self._started = False
        self._owes_answer = False

    @property
    def awaiting_answer(self) -> bool:
        """Says whether the last response is neither accepted nor rejected yet."""
        return self._deliveries.awaiting_answer

    @property
    def rejection(self) -> str | None:
        """Returns the client's reason, for as long as what it rejected stands."""
        return self._deliveries.rejection

    @property
    def is_settled(self) -> bool:
        """Says whether only a change of the tables can make a response due."""
        return not (self._in_doubt or self._owes_answer or self._deliveries.rejection is not None)

    @property
    def has_unanswered_names(self) -> bool:
        """Says whether the client has asked for something since the last response."""
        return bool(self._in_doubt) or self._owes_answer

    @property
    def was_shown(self) -> bool:
        """Says whether the server has had its say: a client that holds it all is sent nothing."""
        return bool(self._shown)

    @property
    def is_accepted(self) -> bool:
        """Says whether the client has acknowledged all that it was last shown."""
        return self.was_shown and self.is_settled and not self.awaiting_answer

    def is_current(self, tables: tuple[Table, ...]) -> bool:
        """Says whether these very tables were the last shown, and no response is due for them."""
        return self.was_shown and tables == self._shown and self.is_settled

    def is_stale(self, nonce: str) -> bool:
        return self._deliveries.is_stale(nonce)

    def receive(self, request: Request) -> None:
        reason = request.error_detail.message if request.HasField("error_detail") else None
        self._deliveries.answer(request.response_nonce, reason)
        self._subscribe(request)
        self._started = True

    def resend(self, names: Iterable[str]) -> None:
        """Send these again though they have not changed, as a warming cluster needs."""
        again = frozenset(names)
        self._in_doubt = self._in_doubt | again if self._in_doubt else again
        if again and self._claimed:
            self._claimed = {
                name: "" if name in again else held for name, held in self._claimed.items()
            }

    def lacking(self, *tables: Table) -> frozenset[str]:
        """Returns the names that a response would now carry."""
        changed, _ = self._look_up((self._edits_in(tables) | self._in_doubt) & self.names, tables)
        return frozenset[str]().union(*(selection.names for selection in changed))

    def respond(
        self, *existing: Table | Mapping[str, Resource], only: frozenset[str] | None = None
    ) -> Response | None:
        """The response that is due, if one is. A name stays in one of the tables.

        With `only`, the other names stay due.
        """
        tables = tuple(item if isinstance(item, Table) else Table(item) for item in existing)
        edited = self._edits_in(tables)
        if not edited and self.is_settled:
            self._shown = tables
            return None
        names, later = edited | self._in_doubt, frozenset[str]()
        if only is not None:
            names, later = names & only, names - only
        changed, removed = self._look_up(names if self.wildcard else names & self.names, tables)
        self._shown = tables
        self._claimed = {name: self._claimed[name] for name in later if name in self._claimed}
        # These go in the response after this one, so that a bad one cannot take the edit with it.
        retries = self._deliveries.retries_after(edited) - names
        self._in_doubt = retries | later
        if self._patient:
            removed, self._owes_answer = [], False
        if not (changed or self._owes_answer or (removed and self._announces_removals())):
            return self.respond(*tables, only=only) if retries else None
        self._owes_answer = False
        sent = frozenset[str]().union(*(selection.names for selection in changed))
        nonce = self._deliveries.add(
            frozenset() if self._lists_everything() else sent.union(removed)
        )
        return Response(self._encode(changed, removed, nonce), sent)

    def _edits_in(self, tables: tuple[Table, ...]) -> frozenset[str]:
        if tables == self._shown:
            return frozenset()
        pairs = zip_longest(tables, self._shown, fillvalue=EMPTY)
        return frozenset[str]().union(*(new.differences_from(old) for new, old in pairs))

    def _look_up(
        self, wanted: frozenset[str], tables: tuple[Table, ...]
    ) -> tuple[list[Selection], list[str]]:
        """Returns the wanted resources that the client lacks, and the names that do not exist."""
        missing = wanted
        selections = []
        for table in tables:
            if not missing:
                break
            selection = table.select(missing)
            missing -= selection.names
            if self._claimed:
                selection = table.select(selection.not_held(self._claimed))
            if selection.names:
                selections.append(selection)
        return selections, sorted(missing)

    def _shown_names(self) -> set[str]:
        return {name for table in self._shown for name in table.resources}

    def _lists_everything(self) -> bool:
        return False

    @abstractmethod
    def _subscribe(self, request: Request) -> None: ...

    @abstractmethod
    def _announces_removals(self) -> bool: ...

    @abstractmethod
    def _encode(self, changed: list[Selection], removed: list[str], nonce: str) -> list[bytes]: ...


class SotwSubscription(Subscription):
    """State of the world: each request lists every name that the client wants."""

    _has_named = False
    _let_go: frozenset[str] = frozenset()  # names that a stale request left out

    def _subscribe(self, request: Request) -> None:
        nonce = request.response_nonce
        names = _shared(request.resource_names)
        if self.is_stale(nonce):
            self._let_go |= self.names - names
            return  # stale: the client repeats its names when it answers the newer response
        self._has_named |= bool(names)
        # No names means everything, but only until the client has named something.
        wildcard = self.type_url in type_urls.WILDCARD and ("*" in names or not self._has_named)
        afresh = not self._started or not (nonce or request.HasField("error_detail"))
        added = frozenset() if names is self.names else names - self.names
        if afresh:
            self._shown = ()
        if wildcard or names or not self._started:
            self._owes_answer |= afresh or bool(added)
        self._in_doubt |= added | self._let_go
        self.names, self.wildcard, self._let_go = names, wildcard, frozenset()

    def _lists_everything(self) -> bool:
        return self.type_url in type_urls.WILDCARD

    def _announces_removals(self) -> bool:
        return self._lists_everything()

    def _encode(self, changed: list[Selection], removed: list[str], nonce: str) -> list[bytes]:
        version = content_version(table.version.encode() for table in self._shown)
        header = discovery_pb2.DiscoveryResponse(
            type_url=self.type_url, nonce=nonce, version_info=version + self.version_suffix
        )
        if self.wildcard:
            changed = [table.select(table.resources.keys()) for table in self._shown]
        elif self._lists_everything():
            changed, _ = self._look_up(self.names, self._shown)
        return [header.SerializeToString(), *(item.sotw_entries for item in changed)]


class DeltaSubscription(Subscription):
    """Incremental: requests add and drop names, and those count even under a stale nonce."""

    # Dropped names, which a response still on its way may deliver under a later wildcard.
    _let_go: frozenset[str] = frozenset()

    def _subscribe(self, request: Request) -> None:
        added = set(request.resource_names_subscribe)
        dropped = set(request.resource_names_unsubscribe) - added
        if self._started and not (added or dropped):
            return
        if self.type_url in type_urls.WILDCARD:
            self._follow_wildcard(added, dropped)
        # The client may have forgotten a name that it asks for again, and cannot tell whether the
        # wildcard still covers one that it drops. Each gets the resource, or word that it is gone.
        added.discard("*")
        self.resend(added | (dropped & self.names) if self.wildcard else added)
        if not self._started:
            held = list(versions := request.initial_resource_versions)
            self._claimed = dict(zip(held, map(versions.__getitem__, held), strict=True))
            self._in_doubt = self._in_doubt.union(held)
            self._owes_answer = True
        self.names = _shared((self.names - dropped if dropped else self.names) | added)

    def _follow_wildcard(self, added: set[str], dropped: set[str]) -> None:
        was_on, implied = self.wildcard, not (self._started or added)
        self.wildcard = (was_on or implied or "*" in added) and "*" not in dropped
        if self.wildcard and not was_on:
            self.resend((self._let_go | self._shown_names()) - self.names)
            self._let_go = frozenset()
        elif not self.wildcard:
            self._let_go |= (self._shown_names() | self._in_doubt if was_on else dropped) - {"*"}

    def _announces_removals(self) -> bool:
        return True

    def _encode(self, changed: list[Selection], removed: list[str], nonce: str) -> list[bytes]:
        header = discovery_pb2.DeltaDiscoveryResponse(
            type_url=self.type_url, nonce=nonce, removed_resources=removed
        )
        return [header.SerializeToString(), *(item.delta_entries for item in changed)]
