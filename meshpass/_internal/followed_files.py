"""Keeps the last good reading of files that someone else rewrites.

It looks at the files instead of waiting for events. A look goes through every link afresh, so a
swapped directory, a retargeted link, a rename and a write in place are all the same case.
"""

import asyncio
import errno
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import stamp_of
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched

T = TypeVar("T")

LOOK_SECONDS = 0.5
# Lets a writer finish, and outlasts the tick of a file system's timestamps.
_SETTLE_SECONDS = 0.05
# These end with no change to the file.
_PASSING_FAULTS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO, errno.ESTALE)


async def next_look() -> None:
    """All who look at files wake at the same instant, which is what keeps an idle agent cheap."""
    await asyncio.sleep(LOOK_SECONDS - asyncio.get_running_loop().time() % LOOK_SECONDS)


class FollowedFiles(Generic[T]):
    def __init__(
        self,
        paths: Sequence[Path],
        read: Callable[[], T | None],
        on_failure: Callable[[], object] = lambda: None,
    ) -> None:
        """`read` raises MeshpassError for files that cannot be used."""
        self.latest: Watched[T | None] = Watched(None)
        self._paths = paths
        self._read = read
        self._on_failure = on_failure
        self._seen: list[tuple[int, ...]] | None = None
        names = " and ".join(map(str, dict.fromkeys(paths)))
        self._outage = Outage(get_logger("files"), "cannot load a file", f"loaded {names}")

    @property
    def problem(self) -> str | None:
        return self._outage.reason

    def load(self) -> None:
        try:
            self.latest.set(self._read())
        except MeshpassError as error:
            self._on_failure()
            self._outage.report(error)
            if isinstance(error.__cause__, OSError) and error.__cause__.errno in _PASSING_FAULTS:
                self._seen = None
        else:
            self._outage.clear()

    async def follow(self) -> NoReturn:
        while True:
            await next_look()
            stamps = [stamp_of(path) for path in self._paths]
            if stamps != self._seen:
                await asyncio.sleep(_SETTLE_SECONDS)
                self._seen = stamps
                self.load()
