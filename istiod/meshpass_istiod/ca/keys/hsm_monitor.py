"""Checks that this replica can sign with the HSM keys that it uses, or is about to use."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step

log = get_logger("ca")

_RETRY_SECONDS, _IDLE_SECONDS = 1, 10


class HsmMonitor:
    """Reports a token that has gone before a workload asks, and finds out when it is back."""

    def __init__(self, issuer: Watched[Issuer | None], keyring: Watched[Keyring | None]) -> None:
        self.renewals: list[Callable[[], Awaitable[None]]] = []  # of istiod's own certificates
        self._issuer, self._keyring = issuer, keyring
        self._wanted_token = HsmSettings.of_process().token
        self._has_signed = False
        # With a duty, a replica that has lost the HSM stands aside for one that has not.
        self._outage = Outage(log, "the HSM is unavailable", "the HSM signs again", "write")
        self._next_outage = Outage(log, "the rotation waits", "the next key is no obstacle now")

    def why_unready(self) -> str | None:
        """After its first signature a replica has a serving certificate, and can say why not."""
        if self._has_signed or not (key := self._signing_key()):
            return None
        return key.last_use.failure or f"{key.uri} has not signed yet"

    def problems(self) -> list[str | None]:
        keys = (self._signing_key(), self._next_key())
        problems = [key.last_use.failure for key in keys if key]
        keyring = self._keyring.value
        is_settled = self._issuer.value and not (keyring and keyring.step is not Step.DONE)
        if self._wanted_token and is_settled and not self._signing_key():
            remedy = "Run 'meshpass ca rotate'" if keyring else "Put its URI in the key's file"
            problems.append(
                f"MESHPASS_PKCS11_TOKEN is set, but the issuer's key is not in an HSM. {remedy}."
            )
        return problems

    async def run(self) -> NoReturn:
        # Apart, so that an old token that hangs does not delay the move to another.
        await first_of(
            self._follow(self._signing_key, self._outage, self._renew),
            self._follow(self._next_key, self._next_outage),
        )

    async def _follow(
        self,
        current: Callable[[], HsmKey | None],
        outage: Outage,
        then: Callable[[], Awaitable[None]] | None = None,
    ) -> NoReturn:
        changed, last = asyncio.Event(), None
        with self._issuer.waking(changed), self._keyring.waking(changed):
            while True:
                changed.clear()
                key = current()
                if last and not self._uses_token_of(last):
                    last.connection.thread.submit(last.connection.close)
                if last := key:
                    await _check_if_due(last)
                if key and key.last_use.failure:
                    outage.report(key.last_use.failure)
                else:
                    outage.clear()
                    if then:
                        await then()
                await wait_at_most(_RETRY_SECONDS if key else None, changed.wait())

    async def _renew(self) -> None:
        issuer = self._issuer.value
        for renew in self.renewals:
            await renew()
        key = self._signing_key()
        if issuer and (not key or (key.last_use.at is not None and not key.last_use.failure)):
            self._has_signed = True

    def _signing_key(self) -> HsmKey | None:
        return issuer.hsm_key if (issuer := self._issuer.value) else None

    def _next_key(self) -> HsmKey | None:
        keyring = self._keyring.value
        return keyring.target.hsm_key if keyring and keyring.target is keyring.other else None

    def _uses_token_of(self, other: HsmKey) -> bool:
        keys = (self._signing_key(), self._next_key())
        return any(key and key.connection is other.connection for key in keys)


async def _check_if_due(key: HsmKey) -> None:
    last = key.last_use
    if last.failure or last.at is None or time.monotonic() - last.at > _IDLE_SECONDS:
        with suppress(HsmError):  # the key keeps it as its failure
            await key.check()
