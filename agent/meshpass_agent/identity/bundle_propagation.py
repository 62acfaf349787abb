"""Whether everything that uses this agent follows a bundle of roots.

A root's rotation moves on at the agent's word, so that word must be true of its consumers too.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature

from meshpass._internal.clock import format_time
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.durations import format_duration
from meshpass._internal.logs import get_logger
from meshpass._internal.watched import Watched
from meshpass._internal.xds.consumer_report import ConsumerReport
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.pki.trust import Bundle

log = get_logger("roots")

_LOOK_SECONDS, _CALM_LOOK_SECONDS = 0.05, 1
_REPORT_SECONDS, _NOTEWORTHY_SECONDS = 1, 10

Check = Callable[[Bundle], str | None]  # says what does not follow it yet


class Delay(NamedTuple):
    """Why the agent does not acknowledge a bundle yet."""

    reason: str
    until: float = 0  # when it ends by itself, if it does


class BundlePropagation:
    """Waits for the agent's consumers to follow a bundle, and reports what holds them up."""

    def __init__(self) -> None:
        self.checks: list[Check] = []
        # Each says how long to allow some consumer that acknowledges nothing, if one is there.
        self.silent_consumers: list[Callable[[], float]] = []
        self.readers_delay: Callable[[], Delay | None] = lambda: None  # of the files
        self.has_grpc_client = False  # one that uses the agent's bootstrap has connected
        self.report = Watched(ConsumerReport())
        self.is_waiting = Watched(False)  # whether a rotation's bundle is yet to be acknowledged
        # Since when all have had a generation. A stream that reconnects does not start anew.
        self._followed: tuple[int, float] | None = None

    def note_grpc_client(self) -> None:
        self.has_grpc_client = True

    def note_fault(self, fault: str) -> None:
        self.report.set(self.report.value._replace(fault=fault))

    async def wait(self, bundle: Bundle) -> None:
        started, logged = time.monotonic(), set[str]()
        self.is_waiting.set(True)
        try:
            while delay := self._delay(bundle):
                waited = time.monotonic() - started
                if waited > _REPORT_SECONDS:
                    self._note_delay(delay)
                if waited > _NOTEWORTHY_SECONDS and delay.reason not in logged:
                    logged.add(delay.reason)
                    log.warning("holding up the root's rotation: %s", delay.reason)
                await asyncio.sleep(_CALM_LOOK_SECONDS if logged else _LOOK_SECONDS)
        finally:
            self._note_delay(Delay(""))
            self.is_waiting.set(False)

    def _note_delay(self, delay: Delay) -> None:
        report = self.report.value._replace(delay=delay.reason, until=math.ceil(delay.until))
        if report != self.report.value:
            self.report.set(report)

    def _delay(self, bundle: Bundle) -> Delay | None:
        reasons = (self.report.value.fault, *(check(bundle) for check in self.checks))
        if reason := next(filter(None, reasons), None):
            return Delay(reason)
        if not self._followed or self._followed[0] != bundle.generation:
            self._followed = bundle.generation, time.monotonic()
        if delay := self.readers_delay():
            return delay
        seconds = max((allowed() for allowed in self.silent_consumers), default=0)
        if (left := self._followed[1] + seconds - time.monotonic()) > 0:
            return reload_delay("its clients", seconds, round(time.time() + left))
        return None


def reload_delay(who: str, seconds: float, until: float) -> Delay:
    setting = f"MESHPASS_RELOAD_TIME is {format_duration(seconds)}"
    return Delay(f"{who} have until {format_time(until)} to reload ({setting})", until)


def why_behind(served: ServedIdentity, bundle: Bundle, holder: str) -> str | None:
    if served.pair is None:
        return f"{holder} has no certificate yet"
    if not set(bundle.mesh) <= set(served.roots) or set(bundle.retired) & set(served.roots):
        return f"{holder} has other roots"
    if is_superseded(served.pair, bundle):
        return f"{holder} has a certificate under the root that is to go"
    return None


def is_superseded(pair: KeyPair, bundle: Bundle) -> bool:
    """A certificate from another CA is not."""
    if not bundle.signing or is_under(pair.chain, bundle.signing):
        return False
    return is_under(pair.chain, bundle.mesh + bundle.retired)


@lru_cache(maxsize=8)
def is_under(chain: Certificates, roots: Certificates) -> bool:
    for certificate in chain:
        for root in roots:
            with suppress(InvalidSignature, TypeError, ValueError):
                certificate.verify_directly_issued_by(root)
                return True
    return False
