"""A health check that is a program."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL
from collections.abc import Sequence
from contextlib import suppress

from meshpass._internal.errors import MeshpassError


async def run_command(words: Sequence[str]) -> None:
    """Cancelling this kills the program, and whatever it has started."""
    try:
        # Its output is dropped: it may hold secrets, and reports go to the control plane.
        process = await asyncio.create_subprocess_exec(
            *words, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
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
