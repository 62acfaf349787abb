"""Tells the application that its certificate files have changed."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_text
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.runtime import metrics
from meshpass_agent.runtime.hooks import run_command
from meshpass_agent.settings.identity import ConsumerSettings

log = get_logger("reload")


def verify_reload_command(settings: ConsumerSettings) -> None:
    if settings.reload_command and not shutil.which(program := settings.reload_command[0]):
        raise MeshpassError(
            f"MESHPASS_RELOAD_COMMAND names {program}, which is not a program that can be run",
            "Give its full path.",
        )


class Reloader:
    """Runs apart from the writer, so that a slow hook delays no rotation. Missed changes merge."""

    def __init__(self, settings: ConsumerSettings, written: Watched[ServedIdentity]) -> None:
        verify_reload_command(settings)
        self._settings = settings
        self._written = written
        self._signalling = Outage(log, "cannot signal the application", "signalled the application")

    async def run(self) -> NoReturn:
        settings, seen = self._settings, ServedIdentity()
        while True:
            seen = await self._written.changed_from(seen)
            if settings.reload_pid_file:
                try:
                    _signal_process(settings.reload_pid_file, settings.reload_signal)
                    self._signalling.clear()
                except MeshpassError as error:
                    metrics.OUTPUT_FAILURES.add()
                    self._signalling.report(error)
            if settings.reload_command:
                try:
                    await _run_within(settings.reload_command, settings.reload_timeout)
                except MeshpassError as error:
                    metrics.OUTPUT_FAILURES.add()
                    log.warning("MESHPASS_RELOAD_COMMAND: %s", error)


def _signal_process(pid_file: Path, number: signal.Signals) -> None:
    # Only the first line: PostgreSQL's has more. Zero or less would signal a whole group.
    text = read_text(pid_file, 4096).strip().partition("\n")[0].strip()
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise MeshpassError(f"{pid_file} does not start with a process id")
    try:
        os.kill(int(text), number)
    except OSError as error:
        raise MeshpassError(f"process {text}, from {pid_file}: {error.strerror}") from error


async def _run_within(words: Sequence[str], seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await run_command(words, quiet=False)
    except TimeoutError:
        limit = format_duration(seconds)
        raise MeshpassError(f"it was killed at the MESHPASS_RELOAD_TIMEOUT of {limit}") from None
