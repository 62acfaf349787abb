"""A fault that lasts, and how much of it is worth a log line."""

import logging
import re
import time
from typing import ClassVar, Literal, NamedTuple
from weakref import WeakSet

from meshpass._internal.errors import UnreachableError

# Ports, times, ids and countdowns. A line's number is short, and stays.
_INCIDENTAL = r"[0-9T:-]{19}Z|\b(?=[a-f-]*[0-9])[0-9a-f-]{4,}\b|[0-9.]+ ?(seconds|m?s)\b"
_REMEMBERED_CAUSES = 16
_UNREACHABLE = "the server is unreachable"  # the one cause of every UnreachableError

# The work without which a server falls behind the others.
Duty = Literal["watch", "lease", "write"]


class Lapse(NamedTuple):
    """A duty that has been failing with no break."""

    duty: Duty
    seconds: float
    text: str  # in the log's words
    drains: bool


def cause_of(reason: object) -> str:
    """Returns a key that is equal for two reports of one fault. It only decides what is logged.

    An unreachable server is known by the error's type. Other reasons quote a server, a library or
    the kernel, and so are compared as text, less the numbers that change between tries. No
    particular wording is looked for.
    """
    if isinstance(reason, UnreachableError):
        return _UNREACHABLE
    return re.sub(_INCIDENTAL, "", str(reason))


class Outage:
    """Logs when a fault starts and ends, and each new cause, but not each retry.

    `reason` always has the latest words. A shared server's absence is logged once for a scope.
    """

    _every: ClassVar[WeakSet["Outage"]] = WeakSet()

    def __init__(
        self,
        log: logging.Logger,
        failed: str,
        recovered: str,
        duty: Duty | None = None,
        *,
        drains: bool = True,
    ) -> None:
        """With a `duty`, the fault is among `lapses`, and makes istiod stale if it lasts.

        `drains` is false for work that only some replicas do, as for one gateway or as the leader.
        Another replica then looks current only because it has not tried.
        """
        self._duty, self._drains = duty, drains
        self._since = 0.0
        self._log = log
        self._failed = failed
        self._recovered = recovered
        self.reason: str | None = None
        self._logged_causes: list[str] = []
        self._every.add(self)

    @classmethod
    def standing(cls) -> list[str]:
        """Each of the program's faults that has begun and not ended, in its log's words."""
        return sorted({f"{item._failed}: {item.reason}" for item in cls._every if item.reason})

    @classmethod
    def lapses(cls, seconds: float = 0) -> list[Lapse]:
        """The duties that have been failing for at least that long, the longest first."""
        now = time.monotonic()
        found = (
            Lapse(item._duty, now - item._since, f"{item._failed}: {item.reason}", item._drains)
            for item in cls._every
            if item._duty and item.reason is not None and now - item._since >= seconds
        )
        return sorted(found, key=lambda lapse: -lapse.seconds)

    def report(self, reason: object) -> None:
        if self.reason is None:
            self._since = time.monotonic()
        has_changed, self.reason = str(reason) != self.reason, str(reason)
        cause = cause_of(reason)
        is_shared = isinstance(reason, UnreachableError) and reason.is_shared
        if self._is_news(cause, is_shared=is_shared):
            self._logged_causes = [*self._logged_causes, cause][-_REMEMBERED_CAUSES:]
            self._log.warning("%s: %s", self._failed, reason)
        elif has_changed:
            self._log.debug("%s: %s", self._failed, reason)

    def clear(self) -> None:
        if self.reason is not None:
            level = logging.INFO if self._logged_causes else logging.DEBUG
            self._log.log(level, "%s", self._recovered)
            self.forget()

    def forget(self) -> None:
        """Drops the fault without a log line, when nobody will try again."""
        self.reason, self._logged_causes = None, []

    def __enter__(self) -> None:
        """Around work that can be cancelled, so that its last fault does not stand for ever."""

    def __exit__(self, *_: object) -> None:
        self.forget()

    def _is_news(self, cause: str, *, is_shared: bool) -> bool:
        sharers = self._every if is_shared else [self]
        return not any(item._log is self._log and cause in item._logged_causes for item in sharers)
