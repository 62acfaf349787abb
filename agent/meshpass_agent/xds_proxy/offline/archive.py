"""Keeps the stored configuration in step with Envoy, from a task that the relay never waits for."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, NoReturn, TypeVar

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.xds import scope_copy, type_urls
from meshpass._internal.xds.variants import DELTA, SOTW
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.xds_proxy.offline.recording import Accepted, AckLedger, OwnChange, Recording

if TYPE_CHECKING:
    from meshpass_agent.xds_proxy.offline.database import Database

log = get_logger("store")

T = TypeVar("T")

FILE_NAME = "xds.sqlite"
_GATHER_SECONDS = 0.1  # a push is several responses, and one write serves them all
_LONGEST_UNCONFIRMED_SECONDS = 60
_LONGEST_RESUMING_SECONDS = 300


class Archive:
    """Stores what Envoy has accepted, for replay if Envoy starts while discovery is down."""

    def __init__(
        self, plan: StartPlan, store: Store, clock: Clock, heap_trimmer: HeapTrimmer
    ) -> None:
        config = plan.config
        self.variant = DELTA if config.proxy.delta_xds else SOTW
        self.ledger = AckLedger(
            self._is_kept, self._enqueue, 2 * config.connection.max_message_bytes
        )
        self.on_erase: Callable[[], None] = lambda: None
        # Whether the running Envoy depends on it, so that memory must stand in for a full disk.
        self.is_in_use: Callable[[], bool] = lambda: False
        self.has_failed = False  # a write, at any time in this run
        self._plan = plan
        self._store = store
        self._clock = clock
        self._heap_trimmer = heap_trimmer
        self._max_age = config.proxy.store_max_age
        self._recording: Recording | None = None
        self._queue: list[Accepted] = []
        self._own_queue: list[OwnChange] = []
        self._is_urgent = asyncio.Event()
        self._writing = asyncio.Lock()
        self._confirmed: dict[str, float] = {}  # as the file has it
        self._newly_confirmed: dict[str, float] = {}
        self._clock_offset = 0.0  # from the monotonic clock, at the last acknowledgement
        self._wake = asyncio.Event()
        self._was_lost = asyncio.Event()  # by a failed write, during the current stream
        self._went_to_memory = asyncio.Event()
        self._resuming = Backoff(1, _LONGEST_RESUMING_SECONDS)
        self._worker = ThreadPoolExecutor(1)  # one, so that calls keep their order
        self._outage = Outage(log, "cannot store Envoy's configuration", "storing it again")

    async def open(self) -> None:
        if not os.path.lexists(self._store.folder / FILE_NAME):
            return
        try:
            self._confirmed = await self._call(self._database.verify)
            for type_url in list(self._confirmed):
                is_copy = type_url == scope_copy.TYPE_URL and self._max_age > 0
                if not (is_copy or self._is_kept(type_url)):
                    await self._call(self._database.drop, type_url)
                    del self._confirmed[type_url]
        except MeshpassError as error:
            self._store.report_ignored(self._database.path, error)
            await self.erase()

    def fresh(self) -> dict[str, float]:
        """When each type that may be replayed was last confirmed."""
        now, confirmed = self._clock.now(), self._confirmed.items()
        return {url: when for url, when in confirmed if abs(now - when) < self._max_age}

    async def load(self, type_url: str) -> dict[str, bytes]:
        if type_url not in self.fresh():
            return {}
        bodies = await self._call(self._database.load, type_url)
        self._heap_trimmer.note(sum(map(len, bodies.values())))
        return bodies

    async def is_writable(self) -> bool:
        return self._max_age > 0 and await self._call(self._store.is_writable)

    async def read(self, reader: Callable[..., T], *arguments: object) -> T:
        """Calls `reader` with the database in the thread that writes, between two writes."""
        return await self._call(reader, self._database, *arguments)

    def keep_own(self, item: OwnChange) -> None:
        self._own_queue.append(item)
        if item.on_confirmed:
            self._newly_confirmed[item.change.type_url] = self._clock.now()
        self._is_urgent.set()  # a new pod is not ready without it
        self._wake.set()

    async def flush(self) -> None:
        async with self._writing:
            if self._queue or self._own_queue or self._newly_confirmed:
                await self._write()

    async def erase(self) -> None:
        self._own_queue = []
        self.on_erase()
        if self._recording:
            self._recording.close()
        self.ledger.fall_out_of_step(self._confirmed)
        self._queue, self._confirmed, self._newly_confirmed = [], {}, {}
        await self._call(self._database.erase)
        self._confirmed = {}  # again, in case a write was under way

    @contextmanager
    def recording(self) -> Iterator[Recording]:
        if self._recording:
            self._recording.close()  # Envoy has left that stream, whether or not it has ended
        self._recording = Recording(self.variant, self.ledger)
        self._was_lost.clear()
        with closing(self._recording) as recording:
            try:
                yield recording
            finally:
                self._confirm(recording)

    async def until_worth_refilling(self) -> None:
        """Returns once a write has failed, and the disk takes writes again."""
        await self._was_lost.wait()
        await self._until_writable(self._resuming)

    async def run(self) -> NoReturn:
        await first_of(self._keep_writing(), self._keep_returning_to_disk())

    async def _until_writable(self, backoff: Backoff) -> None:
        # A disk that takes a little and never the whole must not be sent the whole each second.
        await asyncio.sleep(backoff.next_delay())
        while not await self.is_writable():
            await asyncio.sleep(1)

    async def _keep_returning_to_disk(self) -> NoReturn:
        backoff = Backoff(1, _LONGEST_RESUMING_SECONDS)
        while True:
            await self._went_to_memory.wait()
            await self._until_writable(backoff)
            async with self._writing:
                with suppress(MeshpassError):  # it has been reported
                    if self._database.is_in_memory:
                        await self._call(self._database.move_to_disk)
                        self._outage.clear()
                    self._went_to_memory.clear()
                    backoff.reset()

    async def _keep_writing(self) -> NoReturn:
        interval = min(max(self._max_age / 10, _GATHER_SECONDS), _LONGEST_UNCONFIRMED_SECONDS)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval if self._confirmed else None):
                    await self._wake.wait()
            await wait_at_most(_GATHER_SECONDS, self._is_urgent.wait())
            self._is_urgent.clear()
            if self._recording:
                self._confirm(self._recording)
            self._wake.clear()
            await self.flush()

    async def _write(self) -> None:
        queue, self._queue = self._queue, []
        confirmed, self._newly_confirmed = self._newly_confirmed, {}
        own, self._own_queue = self._own_queue, []
        # A file that someone has deleted must not come back with only the latest changes.
        database, create = self._database, not self._confirmed

        def save(*, in_memory: bool = False) -> None:
            if in_memory:
                database.move_to_memory(create)
            accepted = (item.as_change(self.variant) for item in queue)
            database.save(chain((item.change for item in own), accepted), confirmed, create)

        is_saved = await self._try(save)
        is_live = self._recording and self._recording.confirmed_types()
        # During an outage what is there is still the latest, and Envoy may depend on it.
        if not is_saved and (is_live or queue or own):
            if self.is_in_use() and not database.is_in_memory:
                self._went_to_memory.set()
                is_saved = await self._try(partial(save, in_memory=True))
            if not is_saved:
                self.has_failed = True
                self._was_lost.set()
                await self.erase()  # what is there is no longer the last that Envoy acknowledged
        if is_saved:
            self._note_saved(own, confirmed)
        self._heap_trimmer.note(sum(len(accepted.payload) for accepted in queue))

    def _note_saved(self, own: list[OwnChange], confirmed: dict[str, float]) -> None:
        for item in own:
            if item.on_confirmed:
                item.on_confirmed()
        if not self._database.is_in_memory:
            self._outage.clear()
        self._confirmed |= confirmed
        if self._confirmed.keys() >= set(filter(self._is_kept, self.ledger.live)):
            self._resuming.reset()

    async def _try(self, write: Callable[[], None]) -> bool:
        try:
            await self._call(write)
        except MeshpassError as error:
            self._outage.report(f"{self._database.path}: {error}")
            return False
        return True

    def _confirm(self, recording: Recording) -> None:
        if types := recording.confirmed_types():
            # A stream that has slept through a suspend looks open, and vouches for none of it.
            when = min(self._clock.now(), time.monotonic() + self._clock_offset)
            self._newly_confirmed |= dict.fromkeys(types, when)
            self._wake.set()

    def _is_kept(self, type_url: str) -> bool:
        if type_url == type_urls.SECRET and not self._plan.config.identity.keep_credential:
            return False
        is_configuration = type_url.startswith(type_urls.ENVOY) or type_url == type_urls.NAME_TABLE
        return is_configuration and self._max_age > 0

    def _enqueue(self, accepted: Accepted) -> bool:
        self._queue.append(accepted)
        if accepted.payload:
            self._clock_offset = self._clock.now() - time.monotonic()
        if accepted.confirms:
            self._newly_confirmed[accepted.type_url] = self._clock.now()
        self._wake.set()
        return sum(len(item.payload) for item in self._queue) <= self.ledger.most_bytes

    @cached_property
    def _database(self) -> "Database":
        from meshpass_agent.xds_proxy.offline.database import (
            Database,  # 1.5 MB, so only once it is needed
        )

        identity, node = self._plan.config.identity, self._plan.node
        key = {
            "identity": [identity.trust_domain, identity.namespace, identity.service_account],
            "node": [node.id, node.metadata.get("LABELS")],
            "variant": self.variant.name,
        }
        return Database(self._store, FILE_NAME, json.dumps(key, sort_keys=True))

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        # An erasure goes ahead even if the stream that called for it ends.
        call = asyncio.wrap_future(self._worker.submit(function, *arguments))
        # If the caller has gone by then, asyncio would log the call's error as never retrieved.
        call.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(call)
