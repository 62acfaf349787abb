"""What the CA must know, before it signs, of the replicas and revisions that share its root."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.limited_log import LimitedLog
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.admin import sockets
from meshpass_istiod.authn.caller import UndecidedError
from meshpass_istiod.replicas.report import CaReport
from meshpass_istiod.replicas.status_store import is_recent
from meshpass_istiod.storage.state_directory import StateDirectory

_FAILURES = LimitedLog(get_logger("ca"), "failures to read the replicas' reports")

_KEPT_SECONDS = 2
_WAIT_SECONDS = 2


async def reports_in(state: StateDirectory) -> list[CaReport]:
    answers = await asyncio.to_thread(sockets.ask_each, state.path, sockets.CA_STATUS)
    return CaReport.parse_each(answers)[0]


class OtherReplicas:
    """Reads the reports only when a request has DNS names or limits, so others pay nothing."""

    def __init__(self, read: Callable[[], Awaitable[list[CaReport]]], clock: Clock) -> None:
        self._read, self._clock = read, clock
        self._reports: list[CaReport] | None = None
        self._tried_at = Watched(-float("inf"))
        self._is_due = asyncio.Event()

    async def run(self) -> NoReturn:
        while True:
            await self._is_due.wait()
            try:
                self._reports = await self._read()
            except MeshpassError as error:
                _FAILURES.warning("cannot read %s: %s", "the replicas' reports", error)
            self._is_due.clear()
            self._tried_at.set(time.monotonic())

    async def hosts(self) -> list[str]:
        """Returns the names in their certificates, by which agents know them."""
        return [host for item in await self._latest() if item.join for host in item.join.hosts]

    async def verify_none_is_older(self) -> None:
        """One from before grants takes a restricted identity for revoked, sidecars and all."""
        for report in await self._latest():
            if report.join is None and is_recent(report, self._clock.now()):
                raise MeshpassError(
                    f"the istiod {report.server} is of an older release, which would take the "
                    "identity for revoked",
                    "Upgrade every replica first.",
                )

    async def _latest(self) -> list[CaReport]:
        """While they cannot be read, the last reports stand, so that renewals go on."""
        if time.monotonic() - (tried_at := self._tried_at.value) > _KEPT_SECONDS:
            self._is_due.set()
            await wait_at_most(_WAIT_SECONDS, self._tried_at.changed_from(tried_at))
        if self._reports is None:
            raise UndecidedError("istiod has yet to read the other replicas' reports")
        return self._reports
