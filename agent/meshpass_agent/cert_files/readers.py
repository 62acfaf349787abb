"""How long a root rotation waits for the programs that read OUTPUT_CERTS."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from meshpass._internal import pem
from meshpass._internal.clock import Clock
from meshpass._internal.watched import Watched
from meshpass_agent.identity.bundle_propagation import Delay, is_under, reload_delay
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.runtime.store import Fields, Store
from meshpass_agent.settings.configuration import Configuration

# By default, grpc-go's file watcher reads the files once an hour.
_UNKNOWN_READERS_SECONDS = 65 * 60
_RECORD, _VERSION = "readers.json", 1


def reload_seconds(config: Configuration, *, uses_grpc_bootstrap: bool) -> float:
    consumers = config.consumers
    if consumers.has_reload_hook or uses_grpc_bootstrap or config.is_output_private:
        return consumers.prompt_reload_time
    return consumers.reload_time or _UNKNOWN_READERS_SECONDS


class _Change(NamedTuple):
    digest: str
    at: float  # 0 for the first files of all, as no reader can hold older ones


class FileReaders:
    """Times the wait from the last change to the files' roots, or to the root of their chain.

    So an ordinary renewal does not start the wait again. Nor does a restart, as the time is stored.
    """

    def __init__(
        self,
        loaded: Watched[ServedIdentity],
        seconds: Callable[[], float],
        store: Store,
        clock: Clock,
        *,
        had_files: bool,
    ) -> None:
        self.timed = ServedIdentity()  # the files that `delay` speaks of
        self._loaded, self._seconds, self._store, self._clock = loaded, seconds, store, clock
        self._last = store.load(_RECORD, _VERSION, _decode)
        self._had_files = had_files
        self._changed = 0.0  # on the monotonic clock, so that a clock step cannot end the wait
        if self._last:
            self._start(self._last._replace(at=min(self._last.at, clock.now())))

    def delay(self) -> Delay | None:
        seconds = self._seconds()
        if not (self._last and self._last.at) or time.monotonic() >= self._changed + seconds:
            return None
        return reload_delay("the readers of OUTPUT_CERTS", seconds, self._last.at + seconds)

    async def run(self) -> NoReturn:
        while True:
            files = await self._loaded.changed_from(self.timed)
            digest = _digest_of(files)
            if not self._last or self._last.digest != digest:
                change = _Change(digest, self._clock.now() if self._last or self._had_files else 0)
                self._start(change)
                await asyncio.to_thread(self._store.save, _RECORD, _VERSION, change._asdict())
            self.timed = files

    def _start(self, change: _Change) -> None:
        self._last = change
        self._changed = time.monotonic() - max(self._clock.now() - change.at, 0)


def _decode(fields: Fields) -> _Change:
    if not math.isfinite(at := float(fields["at"])) or at < 0:
        raise ValueError("not a time")
    return _Change(str(fields["digest"]), at)


def _digest_of(files: ServedIdentity) -> str:
    chain = files.pair.chain if files.pair else ()
    roots = set(files.roots) - set(files.extra_roots)
    marked = sorted(pem.encode([root]) + bytes([is_under(chain, (root,))]) for root in roots)
    return hashlib.sha256(b"".join(marked)).hexdigest()
