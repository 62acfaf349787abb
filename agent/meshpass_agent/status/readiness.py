"""Whether the sidecar can carry traffic and, if not, every reason why."""

import inspect
import time
from collections.abc import Awaitable, Callable

from meshpass._internal.logs import printable
from meshpass_agent.http.server import HttpRequest, HttpResponse
from meshpass_agent.runtime import metrics

Check = Callable[[], str | Awaitable[str | None] | None]


class Readiness:
    def __init__(self, started: float) -> None:
        self.checks: list[Check] = []
        self.notes: list[Callable[[], str | None]] = []  # what is worth knowing, and is no fault
        self._started = started
        self._startup_seconds: float | None = None
        metrics.STARTUP.read_from(lambda: self._startup_seconds)

    async def reasons(self) -> list[str]:
        found = []
        for check in self.checks:
            answer = check()
            if reason := await answer if inspect.isawaitable(answer) else answer:
                found.append(printable(reason))
        if not found and self._startup_seconds is None:
            self._startup_seconds = time.monotonic() - self._started
        return found

    async def handle(self, _: HttpRequest) -> HttpResponse:
        reasons = await self.reasons()
        notes = [printable(text) for note in self.notes if (text := note())]
        lines = [*(reasons or ["ready"]), *notes, ""]
        return HttpResponse(503 if reasons else 200, "\n".join(lines).encode())
