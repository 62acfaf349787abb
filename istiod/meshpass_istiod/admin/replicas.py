"""The reports of the replicas that are alive, for the one that drives a rotation."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.admin import sockets
from meshpass_istiod.ca.rotation.progress import Progress
from meshpass_istiod.replicas import status_store
from meshpass_istiod.replicas.report import CaReport
from meshpass_istiod.storage.state_directory import StateDirectory

_DEAD_SECONDS = 15  # several times the status store's pace in a rotation
_LONGEST_GAP = 2  # between two readings; more is an outage, in which nobody could write


class InStateDirectory:
    """Reads each replica's progress from its socket in the state directory."""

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


class InStatusStore:
    """Reads each replica's progress from the replica status store.

    A report that stays unchanged is taken for a dead replica's, so clocks need not agree.
    """

    def __init__(self, store: status_store.ReplicaStatusStore) -> None:
        self.heard_from: set[str] = set()  # the pods whose reports were alive at the last reading
        self._status_store = store
        self._unchanged_for: dict[str, float] = {}
        self._last_read = 0.0

    async def __call__(self) -> list[Progress | None]:
        texts, now = (await self._status_store.read()).values(), time.monotonic()
        passed, self._last_read = min(now - self._last_read, _LONGEST_GAP), now
        self._unchanged_for = {
            text: self._unchanged_for.get(text, -passed) + passed for text in texts
        }
        alive = [_report_in(text) for text in texts if self._unchanged_for[text] < _DEAD_SECONDS]
        self.heard_from = {report.server.partition("/")[0] for report in alive if report}
        return [report.progress if report else None for report in alive]


def _progress_in(answer: bytes | MeshpassError) -> Progress | None:
    report = None if isinstance(answer, MeshpassError) else _report_in(answer)
    return report.progress if report else None


def _report_in(text: bytes | str) -> CaReport | None:
    with suppress(MeshpassError):
        return CaReport.parse(text, "a report")
    return None
