"""Sends each on-demand sidecar's agent the copy of its scope, and keeps that copy current."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn
from weakref import WeakValueDictionary

from meshpass._internal.logs import get_logger
from meshpass._internal.pacing import Steps, paced
from meshpass._internal.watched import Watched
from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.resource import content_version
from meshpass._proto.scope_copy_pb2 import CopyLayer, CopyManifest, ScopeCopy
from meshpass_istiod.translate.layers import Layer
from meshpass_istiod.xds.generators.sharing import shared
from meshpass_istiod.xds.server.scope_shards import Shard, ShardedLayer, sharding

log = get_logger("ads")

RESPONSE_BYTES = 256 * 1024  # so that an agent never holds much of a copy in memory
# A round follows each change, and then istiod rests, so that copies take 2% of its time. The delay,
# the longest rest and the longest round together stay under a minute.
DELAY_SECONDS = 1
_REST_FACTOR = 50
_LONGEST_REST_SECONDS = 25
_LONGEST_SPREAD_SECONDS = 12
_SEND_SECONDS = 0.0005  # of CPU, for one stream
_SPARE_LAYERS = 16
# A new pod does not wait for a layer of about 1,000 services to take in the last few seconds.
LARGE_LAYER_ENTRIES = 3000
_NEWCOMERS_LAG_SECONDS = _LONGEST_REST_SECONDS / 2

_HEADER = ScopeCopy(type_url=scope_copy.TYPE_URL).SerializeToString()


class _Copy:
    """One version of a copy, which all the streams of a scope share."""

    def __init__(self, layers: tuple[tuple[Shard, ...], ...]) -> None:
        self.shards = {shard.digest: shard for layer in layers for shard in layer}
        self.digests = frozenset(self.shards)
        listed = [CopyLayer(digests=[shard.digest for shard in layer]) for layer in layers]
        manifest = CopyManifest(layers=listed)
        self.version = content_version([manifest.SerializeToString()])
        self.ending = ScopeCopy(nonce=self.version, manifest=manifest).SerializeToString()


_shared_copy = shared(_Copy)


class _BuiltLayer:
    """The latest shards of one layer."""

    def __init__(self) -> None:
        self.shards = ShardedLayer()
        self.changes = -1  # how many of the mesh's changes they include
        self.good_until = 0.0  # for a new stream, even if the mesh has changed since
        self.building = asyncio.Lock()

    def note_current(self, seconds: float = 0) -> None:
        """It suits new streams for these seconds more, or for the longest time if it is large."""
        is_large = len(self.shards.versions) >= LARGE_LAYER_ENTRIES
        lag = _NEWCOMERS_LAG_SECONDS if is_large else min(seconds, _NEWCOMERS_LAG_SECONDS)
        self.good_until = max(self.good_until, time.monotonic() + lag)


class CopySubscription:
    """Tracks what one stream's agent holds, and what it is due."""

    def __init__(
        self, held: str, layers: Callable[[], Sequence[Layer]], wake: Callable[[], None]
    ) -> None:
        self.version = ""  # of the last whole copy that was sent
        self.layers = layers
        self.built: Sequence[_BuiltLayer] = ()
        self._held = frozenset(held.split(","))
        self._wake = wake
        self._copy: _Copy | None = None
        self._has_spoken = False

    def offer(self, built: Sequence[_BuiltLayer]) -> bool:
        """Returns whether there is anything to send."""
        self.built = built
        parts = (part for layer in built for part in (layer.shards.recent, layer.shards.base))
        self._copy = _shared_copy(tuple(filter(None, parts)))
        if is_new := self._copy.version != self.version:
            self._wake()
        return is_new

    def responses(self) -> list[list[bytes]]:
        """Returns the parts of each response that is due.

        The first call always returns one, which tells the agent that a copy is coming.
        """
        has_spoken, self._has_spoken = self._has_spoken, True
        if self._copy is None or self._copy.version == self.version:
            return [] if has_spoken else [[_HEADER]]
        responses, size = [[_HEADER]], 0
        for digest in sorted(self._copy.digests - self._held):
            encoded = self._copy.shards[digest].encoded
            if size and size + len(encoded) > RESPONSE_BYTES:
                responses.append([_HEADER])
                size = 0
            responses[-1].append(encoded)
            size += len(encoded)
        responses[-1].append(self._copy.ending)
        self._held, self.version = self._copy.digests, self._copy.version
        return responses


class ScopeCopies:
    """Builds each layer once for all the streams that have it, in steps that block nothing."""

    def __init__(self, until_settled: Callable[[], Awaitable[None]]) -> None:
        self._changes = Watched(0)  # counts the changes of the mesh
        self._until_settled = until_settled
        self._subscriptions: set[CopySubscription] = set()
        self._layers: WeakValueDictionary[Hashable, _BuiltLayer] = WeakValueDictionary()
        self._spare: deque[_BuiltLayer] = deque(maxlen=_SPARE_LAYERS)  # for the next new pod
        self._due = asyncio.Event()
        self._spent = 0.0  # seconds of CPU, in this round

    def note_change(self) -> None:
        """Counts a change of the mesh. A new pod's own arrival is one, just before it connects."""
        for layer in self._spare:
            if layer.changes == self._changes.value:
                layer.note_current()
        self._changes.set(self._changes.value + 1)

    @contextmanager
    def subscribed(self, subscription: CopySubscription) -> Iterator[CopySubscription]:
        """A new stream does not wait for a round, as its pod is not ready without a copy."""
        first = None
        built = [self._layers.get(layer.key) for layer in subscription.layers()]
        if len(usable := [x for x in built if x and self._suits_new_stream(x)]) == len(built):
            self._offer_first(subscription, usable)
        else:
            first = asyncio.create_task(self._build_first(subscription))
        self._subscriptions.add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)
            if first:
                first.cancel()

    async def run(self) -> NoReturn:
        with self._changes.waking(self._due):
            while True:
                await self._due.wait()
                await asyncio.sleep(DELAY_SECONDS)
                self._due.clear()
                started, self._spent = time.monotonic(), 0.0
                await self._update_all()
                rest = min(self._spent * _REST_FACTOR, _LONGEST_REST_SECONDS)
                await asyncio.sleep(started + rest - time.monotonic())

    async def _update_all(self) -> None:
        changes, subscriptions = self._changes.value, list(self._subscriptions)
        pause = min(4 * _SEND_SECONDS, _LONGEST_SPREAD_SECONDS / (len(subscriptions) + 1))
        next_send = time.monotonic()
        for subscription in subscriptions:
            built = await self._build(subscription, lambda layer: layer.changes >= changes)
            if built and subscription.offer(built):
                self._spent += _SEND_SECONDS
                # A busy loop oversleeps, and the round must still end in time.
                if (next_send := next_send + pause) > time.monotonic():
                    await asyncio.sleep(pause)

    async def _build_first(self, subscription: CopySubscription) -> None:
        changes = self._changes.value

        def is_usable(layer: _BuiltLayer) -> bool:
            return layer.changes >= changes or self._suits_new_stream(layer)

        if (built := await self._build(subscription, is_usable)) and not subscription.built:
            self._offer_first(subscription, built)

    def _offer_first(self, subscription: CopySubscription, built: list[_BuiltLayer]) -> None:
        subscription.offer(built)
        if any(layer.changes != self._changes.value for layer in built):
            self._due.set()

    def _suits_new_stream(self, layer: _BuiltLayer) -> bool:
        """In a mesh that never stops changing, each new stream would otherwise cost a build."""
        return layer.changes == self._changes.value or time.monotonic() < layer.good_until

    async def _build(
        self, subscription: CopySubscription, is_usable: Callable[[_BuiltLayer], bool]
    ) -> list[_BuiltLayer] | None:
        await self._until_settled()
        if subscription not in self._subscriptions:
            return None
        changes, found = self._changes.value, []
        try:
            for layer in subscription.layers():
                found.append(built := self._layers.setdefault(layer.key, _BuiltLayer()))
                async with built.building:
                    if not is_usable(built):
                        await paced(self._rebuilding(built, layer, changes))
        except Exception:  # as in a stream, one scope's fault must not stop istiod
            log.exception("cannot build the copy of a scope")
            return None
        # The last two are those that list every service.
        self._spare.extend([layer for layer in found[-2:] if layer not in self._spare])
        return found

    def _rebuilding(self, built: _BuiltLayer, layer: Layer, changes: int) -> Steps[None]:
        is_first, steps, spent = built.changes < 0, sharding(layer.entries(), built.shards), 0.0
        try:
            while True:
                started = time.perf_counter()
                next(steps)
                spent += time.perf_counter() - started
                yield
        except StopIteration as end:
            built.shards, built.changes = end.value, changes
        self._spent += spent
        # The first build also fills the caches, so its cost says nothing about the next one's.
        built.note_current(0 if is_first else spent * _REST_FACTOR)
