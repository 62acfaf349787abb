"""Runs a program that the local settings name: a reload hook, or a health check."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL
from collections.abc import Sequence
from contextlib import suppress

from meshpass._internal.errors import MeshpassError


async def run_command(words: Sequence[str], *, quiet: bool) -> None:
    """Cancelling this kills the program, and whatever it has started."""
    output = DEVNULL if quiet else None
    try:
        process = await asyncio.create_subprocess_exec(
            *words, stdin=DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    except OSError as error:
        raise MeshpassError(f"{words[0]} cannot be run: {error.strerror}") from error
    try:
        status = await process.wait()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if status != 0:
        raise MeshpassError(f"{words[0]} ended with status {status}")
