"""What one client wants and holds of one resource type.

A server passes each request to `receive`. After any request, and after any change, it calls
`respond` with what exists now. The response is the difference from what the client was last sent,
so changes merge for a slow client, and a rejected resource is not sent again until it changes.

https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envoy.service.discovery.v3 import discovery_pb2

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource, content_version

Request = Any  # a DiscoveryRequest or a DeltaDiscoveryRequest

_UNSURE = ""  # the version of a resource that the client must be sent again


class Response(NamedTuple):
    payload: bytes
    changed: list[Resource]


class Subscription(ABC):
    def __init__(self, type_url: str, *, patient: bool = False) -> None:
        """A patient subscription says nothing about a name until the resource exists."""
        self.type_url = type_url
        self.names: frozenset[str] = frozenset()
        self.wildcard = False
        self.rejection: str | None = None  # the client's reason, until it accepts a response
        self._patient = patient
        self._held: dict[str, str] = {}
        self._started = False
        self._owes_answer = False
        self._sent = 0
        self._answered = 0

    @property
    def awaiting_answer(self) -> bool:
        """Whether the last response is neither accepted nor rejected yet."""
        return self._answered != self._sent

    def receive(self, request: Request) -> None:
        if self._is_latest(request.response_nonce):
            rejected = request.HasField("error_detail")
            # After a rejection, later requests repeat the nonce without taking it back.
            if rejected or self.awaiting_answer:
                self.rejection = request.error_detail.message if rejected else None
            self._answered = self._sent
        self._subscribe(request)
        self._started = True

    def resend(self, names: Iterable[str]) -> None:
        """Send these again though they have not changed, as a warming cluster needs."""
        self._held.update((name, _UNSURE) for name in names if name in self._held)

    def respond(self, existing: Mapping[str, Resource]) -> Response | None:
        """The response that is due, if one is."""
        wanted = self._wanted(existing)
        changed = [item for name, item in wanted.items() if self._held.get(name) != item.version]
        removed = [] if self._patient else sorted(self._held.keys() - wanted.keys())
        owes_answer = self._owes_answer and not self._patient
        for name in removed:
            del self._held[name]
        if not (changed or owes_answer or (removed and self._announces_removals())):
            return None
        self._held.update((item.name, item.version) for item in changed)
        self._owes_answer = False
        self._sent += 1
        payload = self._encode(list(wanted.values()), changed, removed, nonce=str(self._sent))
        return Response(payload, changed)

    def _wanted(self, existing: Mapping[str, Resource]) -> Mapping[str, Resource]:
        if self.wildcard:
            return existing
        return {name: existing[name] for name in sorted(self.names) if name in existing}

    def _is_latest(self, nonce: str) -> bool:
        return self._sent > 0 and nonce == str(self._sent)

    def _drop_unwanted(self) -> None:
        if not self.wildcard:
            self._held = {name: held for name, held in self._held.items() if name in self.names}

    @abstractmethod
    def _subscribe(self, request: Request) -> None: ...

    @abstractmethod
    def _announces_removals(self) -> bool: ...

    @abstractmethod
    def _encode(
        self, wanted: list[Resource], changed: list[Resource], removed: list[str], nonce: str
    ) -> bytes: ...


class SotwSubscription(Subscription):
    """State of the world: each request lists every name that the client wants."""

    _has_named = False
    _let_go: frozenset[str] = frozenset()  # names that a stale request left out

    def _subscribe(self, request: Request) -> None:
        nonce = request.response_nonce
        names = frozenset(request.resource_names)
        if self._sent and nonce and not self._is_latest(nonce):
            self._let_go |= self.names - names
            return  # stale: the client repeats its names when it answers the newer response
        self.resend(self._let_go)
        self._let_go = frozenset()
        self._has_named |= bool(names)
        # No names means everything, but only until the client has named something.
        wildcard = self.type_url in type_urls.WILDCARD and ("*" in names or not self._has_named)
        afresh = not self._started or not (nonce or request.HasField("error_detail"))
        if afresh:
            self._held.clear()
        if wildcard or names:
            self._owes_answer |= afresh or not names <= self.names
        self.names, self.wildcard = names, wildcard
        self._drop_unwanted()

    def _announces_removals(self) -> bool:
        return self.type_url in type_urls.WILDCARD

    def _encode(
        self, wanted: list[Resource], changed: list[Resource], removed: list[str], nonce: str
    ) -> bytes:
        header = discovery_pb2.DiscoveryResponse(
            type_url=self.type_url,
            nonce=nonce,
            version_info=content_version(sorted(item.version.encode() for item in wanted)),
        )
        listed = wanted if self.type_url in type_urls.WILDCARD else changed
        return b"".join([header.SerializeToString(), *(item.sotw_entry for item in listed)])


class DeltaSubscription(Subscription):
    """Incremental: requests add and drop names, and those count even under a stale nonce."""

    # Dropped names, which a response still on its way may deliver under a later wildcard.
    _let_go: frozenset[str] = frozenset()

    def _subscribe(self, request: Request) -> None:
        added = set(request.resource_names_subscribe)
        dropped = set(request.resource_names_unsubscribe) - added
        if self.type_url in type_urls.WILDCARD:
            implied = not (self._started or added)
            self.wildcard = (self.wildcard or implied or "*" in added) and "*" not in dropped
        # The client may have forgotten a name that it asks for again, and cannot tell whether the
        # wildcard still covers one that it drops. Each gets the resource, or word that it is gone.
        in_doubt = (added | (dropped & self.names if self.wildcard else set())) - {"*"}
        self._held.update(dict.fromkeys(in_doubt, _UNSURE))
        if not self._started:
            self._held.update(request.initial_resource_versions)
            self._owes_answer = True
        self.names = frozenset((self.names | added) - dropped - {"*"})
        if self.wildcard:
            self._held = dict.fromkeys(self._let_go, _UNSURE) | self._held
            self._let_go = frozenset()
        elif self.type_url in type_urls.WILDCARD:
            self._let_go |= self._held.keys() - self.names
        self._drop_unwanted()

    def _announces_removals(self) -> bool:
        return True

    def _encode(
        self, wanted: list[Resource], changed: list[Resource], removed: list[str], nonce: str
    ) -> bytes:
        header = discovery_pb2.DeltaDiscoveryResponse(
            type_url=self.type_url, nonce=nonce, removed_resources=removed
        )
        return b"".join([header.SerializeToString(), *(item.delta_entry for item in changed)])
