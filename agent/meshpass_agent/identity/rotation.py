"""The one task that owns the CA's certificate: fetch, check, then swap."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, NoReturn

from meshpass._internal.backoff import Backoff
from meshpass._internal.certificates import spiffe_id_of, starts_at
from meshpass._internal.clock import Clock, format_time, sleep_while_within
from meshpass._internal.credential import Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_agent.control_plane.dialer import FINAL_ERRORS
from meshpass_agent.identity import schedule
from meshpass_agent.identity.keys import WorkloadKey, new_key, signing_request
from meshpass_agent.pki.reply import EARLY_SECONDS, accept_reply
from meshpass_agent.runtime import metrics
from meshpass_agent.settings.identity import IdentitySettings

log = get_logger("identity")

Sign = Callable[[str], Awaitable[Sequence[str]]]

_FIRST_RETRY, _LAST_RETRY = 0.25, 60
_URGENT_RETRY = (3, 4)


class Issued(NamedTuple):
    credential: Credential
    received: float


class CertificateRotation:
    """Gets a certificate from the CA, checks it, publishes it, and renews it in time."""

    def __init__(
        self, sign: Sign, settings: IdentitySettings, clock: Clock, rng: random.Random
    ) -> None:
        self.issued: Watched[Issued | None] = Watched(None)
        self.outage = Outage(log, "cannot get a certificate", "the CA signs again")
        metrics.OUTAGE.read_from(lambda: int(bool(self.outage.reason)), of="renewal")
        self.is_fetching = False
        self._sign = sign
        self._settings = settings
        self._clock = clock
        self._rng = rng
        self._due: float | None = None
        self._renewal_asked = asyncio.Event()
        self._retry_asked = asyncio.Event()
        self._refusal: Watched[MeshpassError | None] = Watched(None)  # the latest
        for counter in (metrics.CSRS, metrics.FAILED_CSRS, metrics.RETRIED_CSRS):
            counter.add(0, request_type="csr")

    def renew_now(self) -> None:
        self._renewal_asked.set()

    async def renew(self) -> None:
        """Waits for the next certificate, and raises an error that no retry would fix."""
        issued, refusal = self.issued.value, self._refusal.value
        self.renew_now()
        outcome = await first_of(
            self.issued.changed_from(issued), self._refusal.changed_from(refusal)
        )
        if isinstance(outcome, MeshpassError):
            raise outcome

    def retry_now(self) -> None:
        """End the back-off after a failed call. With no failure this does nothing."""
        self._retry_asked.set()

    async def run(self) -> NoReturn:
        while True:
            if current := self.issued.value:
                await self._until_due(current)
            # A request that comes during a call may be for roots newer than the call's.
            self._renewal_asked.clear()
            self.is_fetching = True
            try:
                credential = await self._obtain()
            finally:
                self.is_fetching = False
            if not current:
                self._renewal_asked.clear()  # with no certificate, any bundle looks new
            self.issued.set(Issued(credential, self._clock.now()))
            self.outage.clear()
            leaf, expiry = credential.pair.leaf, format_time(credential.pair.expiry)
            log.info("got a certificate for %s, valid until %s", spiffe_id_of(leaf), expiry)

    async def _until_due(self, current: Issued) -> None:
        pair = current.credential.pair
        self._due = due = self._renewal_time(current.received, pair.expiry)
        await self._clock.sleep(schedule.SHORTEST_WAIT)
        await first_of(
            sleep_while_within(self._clock, starts_at(pair.leaf), due), self._renewal_asked.wait()
        )

    def _renewal_time(self, received: float, expiry: float) -> float:
        settings = self._settings
        if settings.has_own_schedule or schedule.is_on_schedule(self._due, received, expiry):
            ratio, jitter = settings.grace_ratio, settings.grace_jitter
            return schedule.renew_at(received, expiry, ratio, jitter, self._rng)
        return schedule.spread_renewal(received, expiry, self._clock.now(), self._rng)

    async def _obtain(self) -> Credential:
        """Try until one call succeeds. The valid certificate serves all the while."""
        key = await asyncio.to_thread(new_key, self._settings)
        csr = signing_request(key, self._settings)
        backoff = Backoff(_FIRST_RETRY, _LAST_RETRY, self._rng)
        obtained: Watched[Credential | None] = Watched(None)

        async def keep_trying() -> NoReturn:
            async with asyncio.TaskGroup() as attempts:
                while True:
                    self._retry_asked.clear()
                    attempt = attempts.create_task(self._attempt(key, csr, obtained))
                    await first_of(self._after(attempt, backoff), self._when_urgent())
                    metrics.RETRIED_CSRS.add(request_type="csr")

        credential = await first_of(obtained.wait_for(bool), keep_trying())
        assert credential is not None
        return credential

    async def _after(self, attempt: asyncio.Task[None], backoff: Backoff) -> None:
        await asyncio.wait([attempt])
        await first_of(self._clock.sleep(backoff.next_delay()), self._retry_asked.wait())

    async def _when_urgent(self) -> None:
        """Does not wait for the last call to end: a slow CA may still answer it."""
        await self._clock.sleep(self._rng.uniform(*_URGENT_RETRY))
        if current := self.issued.value:
            pair = current.credential.pair
            urgent = schedule.urgent_at(current.received, pair.expiry)
            await sleep_while_within(self._clock, starts_at(pair.leaf), urgent)

    async def _attempt(
        self, key: WorkloadKey, csr: str, obtained: Watched[Credential | None]
    ) -> None:
        metrics.CSRS.add(request_type="csr")
        try:
            credential = self._accept(await self._sign(csr), key)
        except MeshpassError as error:
            metrics.FAILED_CSRS.add(request_type="csr")
            self.outage.report(error)
            if isinstance(error, FINAL_ERRORS):
                self._refusal.set(error)
            return
        start = starts_at(credential.pair.leaf)
        await sleep_while_within(self._clock, start - EARLY_SECONDS, start)
        obtained.set(credential)

    def _accept(self, reply: Sequence[str], key: WorkloadKey) -> Credential:
        try:
            return accept_reply(reply, key, self._settings, self._clock.now())
        except MeshpassError as error:
            raise MeshpassError(f"refused the CA's certificate: {error}") from None
