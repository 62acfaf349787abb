"""Tells the application that its certificate files have changed."""

import asyncio
import errno
import os
import re
import shutil
import signal
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_text, stamp_of
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.runtime import metrics
from meshpass_agent.runtime.hooks import run_command
from meshpass_agent.settings.identity import ConsumerSettings

log = get_logger("reload")

_FAILED = "cannot tell the application to reload"
_FIRST_RETRY, _LAST_RETRY = 1, 30


def verify_reload_command(settings: ConsumerSettings) -> None:
    if settings.reload_command and not shutil.which(program := settings.reload_command[0]):
        raise MeshpassError(
            f"MESHPASS_RELOAD_COMMAND names {program}, which is not a program that can be run",
            "Give its full path.",
        )


class Reloader:
    """Runs apart from the writer, so that a slow hook delays no renewal. Missed changes merge."""

    def __init__(
        self,
        settings: ConsumerSettings,
        written: Watched[ServedIdentity],
        note_fault: Callable[[str], None],
        clock: Clock,
    ) -> None:
        verify_reload_command(settings)
        self.loaded = Watched(ServedIdentity())  # the last files for which every hook succeeded
        self._written, self._note_fault, self._clock = written, note_fault, clock
        self._outage = Outage(log, _FAILED, "the application was told to reload")
        self._hooks: dict[str, Callable[[], Awaitable[None]]] = {}
        if settings.reload_pid_file:
            send = _PidFile(settings.reload_pid_file, settings.reload_signal).send_signal
            self._hooks["MESHPASS_RELOAD_PID_FILE"] = partial(asyncio.to_thread, send)
        if settings.reload_command:
            self._hooks["MESHPASS_RELOAD_COMMAND"] = partial(
                _run_within, settings.reload_command, settings.reload_timeout
            )
        if self._hooks:
            metrics.OUTAGE.read_from(lambda: int(bool(self._outage.reason)), of="reload")

    async def run(self) -> NoReturn:
        while True:
            await self._written.changed_from(self.loaded.value)
            self.loaded.set(await self._reload())

    async def _reload(self) -> ServedIdentity:
        """Retries the hooks that fail. New files call for all of them again, and at once."""
        backoff = Backoff(_FIRST_RETRY, _LAST_RETRY)
        files, due = self._written.value, list(self._hooks)
        while failures := await self._run_hooks(due):
            self._outage.report("; ".join(f"{name}: {why}" for name, why in failures.items()))
            self._note_fault(f"{_FAILED}: {self._outage.reason}")
            due = list(failures)
            await first_of(
                self._clock.sleep(backoff.next_delay()), self._written.changed_from(files)
            )
            if self._written.value != files:
                files, due = self._written.value, list(self._hooks)
        self._outage.clear()
        self._note_fault("")
        return files

    async def _run_hooks(self, names: Sequence[str]) -> dict[str, MeshpassError]:
        failures = {}
        for name in names:
            try:
                await self._hooks[name]()
            except MeshpassError as error:
                metrics.OUTPUT_FAILURES.add()
                failures[name] = error
        return failures


class _PidFile:
    """Signals the process that a file names, unless that process is known to have ended."""

    def __init__(self, path: Path, number: signal.Signals) -> None:
        self._path, self._number = path, number
        self._stale: tuple[int, ...] | None = None  # the file's stamp when its process was gone

    def send_signal(self) -> None:
        path, stamp = self._path, stamp_of(self._path)
        # Only the first line: PostgreSQL's has more. Zero or less would signal a whole group.
        text = read_text(path, 4096).strip().partition("\n")[0].strip()
        if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
            raise MeshpassError(f"{path} does not start with a process id")
        try:
            # Otherwise the retries would go on until some other program was given that id.
            if stamp == self._stale:
                raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
            os.kill(int(text), self._number)
        except OSError as error:
            if error.errno == errno.ESRCH:
                self._stale = stamp
            raise MeshpassError(f"process {text}, from {path}: {error.strerror}") from error


async def _run_within(words: Sequence[str], seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await run_command(words, quiet=False)
    except TimeoutError:
        limit = format_duration(seconds)
        raise MeshpassError(f"it was killed at the MESHPASS_RELOAD_TIMEOUT of {limit}") from None
