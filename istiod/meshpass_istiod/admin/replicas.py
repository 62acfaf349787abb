"""The reports of the replicas that are alive, for the one that drives a rotation."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.admin import board, sockets
from meshpass_istiod.admin.report import Report
from meshpass_istiod.rotation.progress import Progress
from meshpass_istiod.state_directory import StateDirectory

_DEAD_SECONDS = 15  # several times the board's pace in a rotation


class InStateDirectory:
    def __init__(self, state: StateDirectory) -> None:
        self._state = state
        self._silent_since: dict[Path, float] = {}

    async def __call__(self) -> list[Progress | None]:
        answers = await asyncio.to_thread(sockets.ask_each, self._state.path, sockets.CA_STATUS)
        now = time.monotonic()
        self._silent_since = {
            path: self._silent_since.get(path, now)
            for path, answer in answers.items()
            if isinstance(answer, MeshpassError)
        }
        alive = (
            path for path in answers if now - self._silent_since.get(path, now) < _DEAD_SECONDS
        )
        return [_progress_in(answers[path]) for path in alive]


class OnTheBoard:
    """A report that stands unchanged is a dead replica's. That needs no clocks to agree."""

    def __init__(self, posted: board.Board) -> None:
        self._board = posted
        self._first_seen: dict[str, float] = {}

    async def __call__(self) -> list[Progress | None]:
        texts, now = (await self._board.read()).values(), time.monotonic()
        self._first_seen = {text: self._first_seen.get(text, now) for text in texts}
        alive = (text for text in texts if now - self._first_seen[text] < _DEAD_SECONDS)
        return [_progress_in(text) for text in alive]


def _progress_in(answer: bytes | str | MeshpassError) -> Progress | None:
    if not isinstance(answer, MeshpassError):
        with suppress(MeshpassError):
            return Report.parse(answer, "a report").progress
    return None
