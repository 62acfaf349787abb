"""Keeps the list of revoked identities in OUTPUT_CERTS.

It is written apart from the certificates, so that a revocation runs no reload hook.
"""

import asyncio
from pathlib import Path
from typing import NoReturn

from meshpass._internal import revoked
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content, replace_file
from meshpass._internal.followed_files import next_look
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.revoked import RevocationState
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_agent.runtime import metrics

log = get_logger("files")

_RETRY_SECONDS = 1


class RevocationsWriter:
    """Rewrites the file of revoked identities whenever the list changes."""

    def __init__(
        self, folder: Path, mode: int, group: int | None, state: Watched[RevocationState]
    ) -> None:
        self._path, self._mode, self._group = folder / revoked.FILE, mode, group
        self._state = state
        self._is_from_earlier_run = self._may_hold_a_list()
        self._outage = Outage(log, "the revoked identities are stale", f"wrote {self._path}")
        self._write(state.value)  # before any certificate, so that no reader goes without it

    async def run(self) -> NoReturn:
        while True:
            if await asyncio.to_thread(self._write, state := self._state.value):
                await first_of(self._state.changed_from(state), self._until_deleted())
            else:
                await asyncio.sleep(_RETRY_SECONDS)

    def _may_hold_a_list(self) -> bool:
        try:
            return RevocationState.read(self._path).revoked is not None
        except MeshpassError:
            return True

    def _write(self, state: RevocationState) -> bool:
        """Returns whether the file is as it should be."""
        if not state.revoked and self._is_from_earlier_run and has_content(self._path):
            return True  # its list may be one that the store has lost
        try:
            replace_file(self._path, state.encode(), self._mode, self._group)
        except MeshpassError as error:
            metrics.OUTPUT_FAILURES.add()
            self._outage.report(error)
            return False
        self._is_from_earlier_run = False
        self._outage.clear()
        return True

    async def _until_deleted(self) -> None:
        while has_content(self._path):
            await next_look()
        for _ in range(2):  # the certificates' writer goes first, and makes the folder again
            await next_look()
