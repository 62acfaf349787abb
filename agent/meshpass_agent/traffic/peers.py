"""Remembers what istiod has said of the proxy's peers, and whom it has yet to describe."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import islice
from math import inf

from meshpass._internal.sidecar.workload_labels import UNKNOWN
from meshpass._internal.xds.peer_lookup import MOST_QUERIES, PeerAnswer, PeerQuery

FRESH_SECONDS = 60  # labels change, and a server with no certificate may get another's address
RETRY_SECONDS = 5  # a new Pod can make its first calls before istiod has heard of its address
PATIENCE_SECONDS = 3
MOST_KNOWN, MOST_WAITING = 10_000, 2000

Callback = Callable[[PeerAnswer | None], None]


class Peers:
    """Describes a peer at once if it can, and otherwise when istiod answers or time runs out."""

    def __init__(self, now: float) -> None:
        # Each with the time at which it expires, the oldest first.
        self._known: dict[PeerQuery, tuple[PeerAnswer | None, float]] = {}
        self._waiting: dict[PeerQuery, tuple[list[Callback], float]] = {}  # likewise
        self._has_queries = asyncio.Event()
        # Answers expire together, so that istiod is asked about many peers at once.
        self._refresh_at = now + FRESH_SECONDS
        self._retry_at = inf

    def describe(self, query: PeerQuery, then: Callback, now: float) -> None:
        answer, expires = self._known.get(query, (None, now))
        if now < expires:
            then(answer)
        elif query in self._waiting or len(self._waiting) < MOST_WAITING:
            self._waiting.setdefault(query, ([], now))[0].append(then)
            self._has_queries.set()
        else:
            if answer is None:
                self._retry_at = min(self._retry_at, now + RETRY_SECONDS)
            then(answer)

    async def next_queries(self) -> list[PeerQuery]:
        """Lists each until it is answered, so that a new stream asks again."""
        while not self._waiting:
            self._has_queries.clear()
            await self._has_queries.wait()
        return list(islice(self._waiting, MOST_QUERIES))

    def learn(self, answers: Mapping[PeerQuery, PeerAnswer], now: float) -> None:
        for query, answer in answers.items():
            self._settle(query, answer, now)

    def give_up_on_overdue(self, now: float) -> None:
        while self._waiting:
            query, (_, asked) = next(iter(self._waiting.items()))
            if now - asked < PATIENCE_SECONDS:
                return
            self._settle(query, None, now)

    def expire(self, now: float) -> bool:
        """Returns whether answers have expired since the last call, and so must be asked for."""
        has_expired = now >= min(self._refresh_at, self._retry_at)
        if now >= self._refresh_at:
            self._refresh_at = now + FRESH_SECONDS
        if now >= self._retry_at:
            self._retry_at = inf
        return has_expired

    def _settle(self, query: PeerQuery, answer: PeerAnswer | None, now: float) -> None:
        is_new = query not in self._known
        last, _ = self._known.pop(query, (None, now))
        # A peer keeps its name while istiod is unreachable, and after its Pod has gone.
        if answer is None or (_is_named(last) and not _is_named(answer)):
            answer = last
        if len(self._known) >= MOST_KNOWN:
            del self._known[next(iter(self._known))]
        expires = self._refresh_at
        if is_new and query.principal and not _is_named(answer):
            expires = self._retry_at = min(self._retry_at, now + RETRY_SECONDS)
        self._known[query] = answer, expires
        for then in self._waiting.pop(query, ([], now))[0]:
            then(answer)


def _is_named(answer: PeerAnswer | None) -> bool:
    return answer is not None and answer.workload.workload != UNKNOWN
