"""Follows the cluster's record of claims, and adds to it what this replica sees.

Any replica may write, and the first time that is written for a claim stands. So it needs no leader.
"""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.sources.claim_order import ClaimOrder
from meshpass_istiod.sources.claim_record import MOST_CLAIMS, PLACE, Claim, ClaimRecord
from meshpass_istiod.storage.documents import ClusterDocument, Content

log = get_logger("config")

_SWEEP_SECONDS = 300
# A write waits about so long, which lets the push and another replica's write go first.
_DELAY_SECONDS = 0.5
_RETRY_SECONDS = 5
_LOOK_SECONDS = 0.2


class ClaimStore:
    """Keeps `order` and the shared record in step."""

    def __init__(self, cluster: Cluster, order: ClaimOrder, wake: Callable[[], None]) -> None:
        """It calls `wake` when `order` has changes, and when it becomes ready."""
        self._order, self._wake = order, wake
        self._name = namespace, name = cluster.own_namespace, PLACE.name
        self._document = ClusterDocument(cluster.api, namespace, PLACE)
        self._informer = Informer(
            cluster.api, PLACE.kind, self._read, namespace=namespace, name=name, drains=False
        )
        self._informer.on_change(lambda _: self._take())
        self._informer.on_sync(self._take)
        self._is_refused = False
        self._has_seen_all, self._is_due = asyncio.Event(), asyncio.Event()
        self._marks: dict[Claim, int] = {}  # as this replica's last sweep left them
        self._outage = Outage(
            log, "cannot record which namespace claimed a host first", "recorded the hosts' claims"
        )

    def why_unready(self) -> str | None:
        """A role that predates the record must not stop istiod. The watch reports the refusal."""
        self._is_refused |= self._informer.is_refused()
        return None if self._is_refused else self._informer.why_unready()

    def save_soon(self) -> None:
        """Call it first when `order` has all the cluster's resources, and then after changes."""
        self._has_seen_all.set()
        self._is_due.set()

    async def run(self) -> NoReturn:
        await first_of(self._informer.run(), self._keep_stored())

    def _read(self, item: Json) -> ClaimRecord | MeshpassError | None:
        try:
            return ClaimRecord.decode(self._document.content_of(item), self._document.origin)
        except MeshpassError as error:
            return error

    def _take(self) -> None:
        if isinstance(record := self._informer.items.get(self._name), ClaimRecord):
            self._adopt(record)
        self._is_due.set()

    def _adopt(self, record: ClaimRecord) -> None:
        self._order.adopt(record)
        if self._order.has_changes:
            self._wake()

    async def _keep_stored(self) -> NoReturn:
        while self.why_unready():
            await wait_at_most(_LOOK_SECONDS, self._informer.synced.wait())
        self._wake()
        await self._informer.synced.wait()
        await self._has_seen_all.wait()
        sweep_at = time.monotonic() + _SWEEP_SECONDS
        while True:
            await wait_at_most(sweep_at - time.monotonic(), self._is_due.wait())
            await asyncio.sleep(_DELAY_SECONDS * random.uniform(0.5, 1.5))
            self._is_due.clear()
            sweeps = time.monotonic() >= sweep_at
            try:
                await self._store(sweeps)
            except MeshpassError as error:
                self._outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
                self._is_due.set()
            else:
                sweep_at = time.monotonic() + _SWEEP_SECONDS if sweeps else sweep_at

    async def _store(self, sweeps: bool) -> None:
        if isinstance(stored := self._informer.items.get(self._name), MeshpassError):
            raise stored.with_traceback(None)
        wanted = self._wanted(stored, sweeps)
        written = [wanted]
        if _differs(stored, wanted.within_limit()):
            await self._document.update(partial(self._changed, sweeps, written))
        self._marks = written[-1].lapsed if sweeps else self._marks
        if len(wanted.times) > MOST_CLAIMS:
            [(largest, _)] = Counter(namespace for namespace, _ in wanted.times).most_common(1)
            self._outage.report(
                f"there are over {MOST_CLAIMS:,} claims, and the namespace {largest} has most"
            )
        else:
            self._outage.clear()

    def _changed(self, sweeps: bool, written: list[ClaimRecord], content: Content) -> Content:
        if stored := ClaimRecord.decode(content, self._document.origin):
            self._adopt(stored)
        written.append(wanted := self._wanted(stored, sweeps).within_limit())
        return wanted.encode() if _differs(stored, wanted) else None

    def _wanted(self, stored: ClaimRecord | None, sweeps: bool) -> ClaimRecord:
        merged = self._order.merged_with(stored)
        return self._order.swept(merged, self._marks, int(time.time())) if sweeps else merged


def _differs(stored: ClaimRecord | None, wanted: ClaimRecord) -> bool:
    """A mesh with no claims gets no ConfigMap."""
    return wanted != stored if stored else bool(wanted.times)
