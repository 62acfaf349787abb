"""Says when this replica is stale, and sends its proxies elsewhere if another is current.

A replica is current only while nothing fails, and stale only once something has failed for far
longer than an answer is believed. So two replicas never stand aside for each other.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NoReturn, get_args

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from meshpass._internal.durations import format_duration
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Duty, Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.connections.registry import ConnectionRegistry, EndableStream
from meshpass_istiod.replicas.peers import Peer, Peers
from meshpass_istiod.replicas.probe import Health

log = get_logger("istiod")

Ask = Callable[[str], Awaitable[Health | None]]

_WORDS = {"watch": "a watch", "lease": "the Lease", "write": "a write"}
# Each pause is a fraction of the time after which a replica is stale, which is a minute by default.
_LOOK, _LINGER, _MOVE, _REFRESH, _SILENT = 1 / 30, 1 / 12, 1 / 4, 1 / 12, 1 / 2
_LEAST_SILENCE = 30  # twice the time between a replica's reports


class Staleness(Collector):
    """Reports the duties that have been failing for `seconds`, and stands aside if it may."""

    def __init__(self, server: str, seconds: float) -> None:
        self.is_aside = Watched(False)
        self._seconds = seconds
        self._stale = f"the istiod {server} is stale"
        self._outage = Outage(log, self._stale, f"the istiod {server} is current again")
        self._of_peers: dict[str, Outage] = {}

    def problems(self) -> list[str]:
        """What `meshpass ca status` shows. `meshpass status` has it from the outages."""
        own = [f"{self._stale}: {self._outage.reason}"] if self._outage.reason else []
        return own + [
            f"{_silent(name)}: {item.reason}"
            for name, item in self._of_peers.items()
            if item.reason
        ]

    def why_unready(self) -> str | None:
        if not self.is_aside.value:
            return None
        return f"stale, and another replica is current: {self._outage.reason}"

    def collect(self) -> Iterator[Metric]:
        meaning = "1 if that duty has been failing for long enough to make this replica stale."
        family = GaugeMetricFamily("meshpass_stale", meaning, labels=["duty"])
        failing = {lapse.duty for lapse in Outage.lapses(self._seconds)}
        for duty in get_args(Duty):
            family.add_metric([duty], duty in failing)
        yield family

    async def run(self) -> NoReturn:
        with self._outage:
            while True:
                self._look()
                await asyncio.sleep(self._seconds * _LOOK)

    async def stand_aside_when_due(self, addresses: Callable[[], Sequence[str]], ask: Ask) -> None:
        while True:
            answers = await asyncio.gather(*map(ask, addresses() if self._would_drain() else ()))
            is_due = self._would_drain() and any(item and item.is_current for item in answers)
            if is_due != self.is_aside.value:
                self._look()
                self.is_aside.set(is_due)
                if is_due:
                    log.warning("another replica is current, so this one goes unready and drains")
                else:
                    log.info("this replica is ready again")
            await asyncio.sleep(self._seconds * _LOOK)

    async def drain_while_aside(self, connections: ConnectionRegistry[EndableStream]) -> None:
        async def drain() -> bool:
            # Until the balancer has caught up, a stream that is moved may come straight back.
            await asyncio.sleep(self._seconds * _LINGER)
            while True:
                await connections.move(connections.movable(), "stale", self._seconds * _MOVE)
                await asyncio.sleep(self._seconds * _MOVE)

        while True:
            await self.is_aside.wait_for(bool)
            await first_of(drain(), self.is_aside.changed_from(True))

    async def follow_peers(self, peers: Peers, ask: Ask) -> None:
        """Speaks for the replicas that cannot write their own reports."""
        silence = max(self._seconds * _SILENT, _LEAST_SILENCE)
        while True:
            await peers.refresh()
            silent = [peer for peer in peers.reporting() if peer.silent_seconds >= silence]
            answers = await asyncio.gather(*(ask(peer.address) for peer in silent))
            self._note_peers(
                {
                    peer.server: reason
                    for peer, health in zip(silent, answers, strict=True)
                    if (reason := _why_silent(peer, health))
                }
            )
            await asyncio.sleep(self._seconds * _REFRESH)

    def _note_peers(self, reasons: dict[str, str]) -> None:
        for server in self._of_peers.keys() - reasons.keys():
            self._of_peers.pop(server).forget()
        for server, reason in reasons.items():
            if server not in self._of_peers:
                self._of_peers[server] = Outage(log, _silent(server), "")
            self._of_peers[server].report(reason)

    def _would_drain(self) -> bool:
        return any(lapse.drains for lapse in Outage.lapses(self._seconds))

    def _look(self) -> None:
        longest: dict[Duty, str] = {}
        for lapse in Outage.lapses(self._seconds):
            longest.setdefault(lapse.duty, lapse.text)
        if not longest:
            return self._outage.clear()
        span = format_duration(self._seconds)
        return self._outage.report(
            "; ".join(
                f"{_WORDS[duty]} has been failing for over {span} ({text})"
                for duty, text in sorted(longest.items())
            )
        )


def failing_duties() -> list[str]:
    """Those that keep this replica from being current."""
    return sorted({lapse.duty for lapse in Outage.lapses() if lapse.drains})


def _silent(server: str) -> str:
    return f"the istiod {server} has stopped reporting"


def _why_silent(peer: Peer, health: Health | None) -> str | None:
    """Returns None for one that has merely gone."""
    if health and health.failing:
        duties = ", ".join(_WORDS.get(duty, duty) for duty in health.failing)
        return f"it is running, and says that these are failing: {duties}. See its log"
    return "its Pod is ready, and it does not answer" if peer.has_ready_pod and not health else None
