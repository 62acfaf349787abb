"""Each replica's part in a rotation: it keeps the ledger, and says how things stand."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.ledger import Ledger
from meshpass_istiod.ca.rotation import pending_workloads
from meshpass_istiod.ca.rotation.federation_notice import FederationNotice
from meshpass_istiod.ca.rotation.pending_workloads import Reason
from meshpass_istiod.ca.rotation.progress import Progress, RootHolders
from meshpass_istiod.connections.registry import (
    ConnectionRegistry,
    EndableStream,
)

log = get_logger("rotation")

_BUSY_SECONDS, _CALM_SECONDS, _IDLE_SECONDS = 0.2, 1, 30
_REST_FACTOR = 10  # times what a sync took, so that a large ledger takes a small share of a core
_LONGEST_REST = 10


class RotationTracker(Collector):
    """Syncs the ledger, and reports which workloads a rotation waits for at this replica."""

    def __init__(
        self,
        keyring: Watched[Keyring | None],
        ledger: Ledger,
        connections: ConnectionRegistry[EndableStream],
        clock: Clock,
    ) -> None:
        self.ledger = ledger
        self.connections = connections
        self.outage = Outage(log, "cannot keep the ledger", "the ledger is kept again", "write")
        self.federation_notice = FederationNotice()
        self._keyring = keyring
        self._clock = clock
        self._absent_since = clock.now()  # the latest time at which an awaited one may have left
        self._settled = 0  # the generation before the last sync

    def progress(self) -> Progress | None:
        if (keyring := self._keyring.value) is None:
            return None
        awaited = pending_workloads.awaited(
            keyring,
            self.connections.authenticated(),
            self.ledger,
            self._clock.now(),
            self._absent_since,
        )
        if Reason.SLOW in awaited.values():
            self._absent_since = self._clock.now()
        # If the step ended now, a crash could leave a workload on record under the retired root.
        would_end_early = not awaited and self.ledger.has_unsaved_moves
        is_settled = self._settled == keyring.generation and not would_end_early
        reports = {
            item.instance: item.consumers
            for item in self.connections.authenticated()
            if item.consumers.delay and item.instance in awaited
        }
        progress = Progress.of(keyring, awaited, is_settled=is_settled).explained_by(reports)
        return self.federation_notice.added_to(progress, self._clock.now())

    def holdings(self) -> list[RootHolders]:
        return RootHolders.groups_of(
            pending_workloads.holders(self.connections.authenticated(), self.ledger)
        )

    async def run(self) -> NoReturn:
        last_sync = 0.0
        try:
            while True:
                keyring, started = self._keyring.value, time.monotonic()
                is_busy = keyring is not None and keyring.step is not Step.DONE
                is_due = self.ledger.has_news or started > last_sync + _IDLE_SECONDS
                generation = keyring.generation if keyring else 0
                if is_busy or is_due or self.outage.reason or self._settled != generation:
                    await self._sync(generation)
                    last_sync = started
                rest = min((time.monotonic() - started) * _REST_FACTOR, _LONGEST_REST)
                least = _BUSY_SECONDS if is_busy else _CALM_SECONDS
                await wait_at_most(max(rest, least), self._keyring.changed_from(keyring))
        finally:
            if self.ledger.has_news:
                with suppress(MeshpassError, TimeoutError):
                    async with asyncio.timeout(_CALM_SECONDS):
                        await self.ledger.sync()

    def collect(self) -> Iterator[Metric]:
        holders = _family("root_holders", "Connected workloads, by the roots they hold.", "roots")
        for holding in self.holdings():
            holders.add_metric([",".join(holding.roots) or "unknown"], holding.count)
        yield holders
        if progress := self.progress():
            steps = _family("rotation_step", "1 for the rotation's step.", "step")
            for step in Step:
                steps.add_metric([step], step is progress.rotation.step)
            waiting = _family("rotation_waiting", "Workloads that hold that step up.", "reason")
            for reason in (item.name.lower() for item in Reason):
                waiting.add_metric([reason], progress.waiting.get(reason, 0))
            yield from (steps, waiting)

    async def _sync(self, generation: int) -> None:
        try:
            await self.ledger.sync()
        except MeshpassError as error:
            self.outage.report(error)
        else:
            self.outage.clear()
            self._settled = generation


def _family(name: str, meaning: str, label: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"meshpass_ca_{name}", meaning, labels=[label])
