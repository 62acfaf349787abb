"""Counts Envoy's records. Only the first with each key costs more than a few additions."""

import asyncio
import time
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Mapping
from functools import partial

from meshpass._internal.sidecar import traffic_records
from meshpass._internal.sidecar.traffic_records import METRICS, Overrides, RecordKey
from meshpass._internal.xds.peer_lookup import PeerAnswer, PeerQuery
from meshpass_agent.runtime import metrics
from meshpass_agent.traffic.labels import Exchange, Labeller, without
from meshpass_agent.traffic.peers import Peers
from meshpass_agent.traffic.series import BOUNDS, IDLE_SECONDS, Family, Numbers

MOST_KEY_BYTES = 2**22  # a certificate that is refused can still make a key very long
_BLOCK_BYTES = 2**16


class _Tally:
    """The numbers that one key adds to. They are its own until its peer has been described."""

    __slots__ = ("is_end", "is_tcp", "numbers")

    def __init__(self, key: RecordKey, numbers: list[Numbers]) -> None:
        self.is_tcp = key.protocol == traffic_records.TCP
        self.is_end = key.status == traffic_records.CONNECTION_END
        self.numbers = numbers


class TrafficCounter:
    """Turns the records of Envoy's access log into Istio's request and TCP metrics."""

    def __init__(self, labeller: Labeller, now: Callable[[], float] = time.monotonic) -> None:
        self._labeller, self._now = labeller, now
        self._families = {kind: [*map(Family, names.values())] for kind, names in METRICS.items()}
        self._peers = Peers(now())
        self._tallies: dict[tuple[bytes, bool], _Tally] = {}  # by key, and if the caller spoke
        self._key_bytes = 0
        # By connection, the bytes counted so far. One whose last record was dropped goes quiet.
        self._open: dict[bytes, tuple[int, int]] = {}
        self._quiet: dict[bytes, tuple[int, int]] = {}
        self._quiet_since = now()

    def count(self, records: list[bytes]) -> None:
        self._catch_up()
        for record, times in Counter(records).items():
            try:
                first, received, sent, key = record.split(b"\t", 3)
                kind = key, received != b"0"
                tally = self._tallies.get(kind) or self._new_tally(*kind)
                if tally.is_tcp:
                    self._count_connection(tally, first, int(received or 0), int(sent or 0))
                else:
                    _count_requests(
                        tally, times, int(first or 0), int(received or 0), int(sent or 0)
                    )
            except (ValueError, TypeError, KeyError):
                metrics.TRAFFIC_FAULTS.add(times, reason="unreadable")

    async def next_queries(self) -> list[PeerQuery]:
        return await self._peers.next_queries()

    def learn(self, answers: Mapping[PeerQuery, PeerAnswer]) -> None:
        self._peers.learn(answers, self._now())

    async def page(self) -> AsyncGenerator[bytes, None]:
        """Yields blocks of whole lines, and lets the agent's other tasks run in between."""
        self._catch_up()
        block = ""
        for family in (item for families in self._families.values() for item in families):
            for text in family.texts():
                block += text
                if len(block) >= _BLOCK_BYTES:
                    yield block.encode(errors="replace")
                    block = ""
                    await asyncio.sleep(0)
        yield block.encode(errors="replace")

    def _catch_up(self) -> None:
        now = self._now()
        self._peers.give_up_on_overdue(now)
        if self._peers.expire(now) or self._key_bytes > MOST_KEY_BYTES:
            self._tallies, self._key_bytes = {}, 0
        if now - self._quiet_since > IDLE_SECONDS:
            self._open, self._quiet, self._quiet_since = {}, self._open, now

    def _count_connection(self, tally: _Tally, name: bytes, received: int, sent: int) -> None:
        opened, closed, all_received, all_sent = tally.numbers
        before = self._open.pop(name, None) or self._quiet.pop(name, None)
        opened[0] += before is None
        closed[0] += tally.is_end
        all_received[0] += received - (before[0] if before else 0)
        all_sent[0] += sent - (before[1] if before else 0)
        if not tally.is_end:
            self._open[name] = received, sent

    def _new_tally(self, text: bytes, has_spoken: bool) -> _Tally:
        key = RecordKey(*text.decode(errors="replace").split("\t", len(RecordKey._fields) - 1))
        if has_spoken and key[:2] == (traffic_records.TCP, traffic_records.DESTINATION):
            key = key._replace(connected=traffic_records.TCP)
        exchange, families = Exchange.of(key), self._families[key.protocol]
        if len(overrides := traffic_records.overrides_in(key.overrides)) != len(families):
            raise ValueError("the overrides are for other metrics")
        tally = _Tally(key, [family.blank() for family in families])
        self._tallies[text, has_spoken] = tally
        self._key_bytes += len(text)
        attach = partial(self._attach, tally, exchange, overrides)
        if query := exchange.query:
            self._peers.describe(query, attach, self._now())
        else:
            attach(None)
        return tally

    def _attach(
        self, tally: _Tally, exchange: Exchange, overrides: Overrides, answer: PeerAnswer | None
    ) -> None:
        """Moves what the tally has so far into its series, to which it adds from then on."""
        labels, now = self._labeller.labels_of(exchange, answer), self._now()
        for place, family in enumerate(self._families[exchange.key.protocol]):
            if (dropped := overrides[place]) is not None:
                numbers = family.numbers_of(without(labels, dropped), now)
                numbers[:] = map(sum, zip(numbers, tally.numbers[place], strict=True))
                tally.numbers[place] = numbers


def _count_requests(tally: _Tally, times: int, milliseconds: int, received: int, sent: int) -> None:
    count, durations, request_sizes, response_sizes = tally.numbers
    count[0] += times
    # Envoy rounds a time down, so one that equals a bound was longer than that.
    durations[bisect_right(BOUNDS, milliseconds)] += times
    durations[-1] += milliseconds * times
    request_sizes[bisect_left(BOUNDS, received)] += times
    request_sizes[-1] += received * times
    response_sizes[bisect_left(BOUNDS, sent)] += times
    response_sizes[-1] += sent * times
