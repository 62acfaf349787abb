"""Follows the list of revoked identities, backs it up, and restores it if it is deleted."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.ledger import Ledger, RevocationCount
from meshpass_istiod.ca.revocation.revocation_list import Account, RevocationList, set_revoked
from meshpass_istiod.ca.steady_clock import SteadyClock
from meshpass_istiod.storage.documents import Content, SharedDocument, read_document

log = get_logger("ca")

_RETRY_SECONDS = 1
# A restriction is recorded for longer than its certificate lasts, so that few signings write.
_RESTRICTION_SLACK = 3600
_QUEUE_SECONDS = 60  # more than a request waits to be signed
_LAPSE_CHECK_SECONDS = 60


class Revocations:
    """The revocation list that is in force at this replica."""

    def __init__(
        self, document: SharedDocument, backup: SharedDocument, ledger: Ledger, clock: SteadyClock
    ) -> None:
        self.in_force: Watched[RevocationList | None] = Watched(None)  # None until read
        self.accounts: Watched[frozenset[Account] | None] = Watched(None)
        self.outage = Outage(log, "cannot read the revocations", "the revocations are read")
        self.backup_outage = Outage(
            log,
            "cannot back up or restore the revocations",
            "the revocations are backed up",
            "write",
        )
        # It raises MeshpassError if a running replica would take a restriction for a revocation.
        self.verify_may_restrict: Callable[[], Awaitable[None]] | None = None
        self._document, self._backup, self._clock = document, backup, clock
        self._ledger = ledger
        self._is_due = asyncio.Event()
        self._syncing = asyncio.Lock()

    @property
    def listed(self) -> dict[str, str]:
        return self.in_force.value.revoked if self.in_force.value else {}

    def includes(self, account: Account) -> bool:
        return account in (self.accounts.value or ())

    def why_unready(self) -> str | None:
        if self.in_force.value:
            return None
        reason = self.outage.reason or self.backup_outage.reason
        return ": ".join(filter(None, [f"{self._document.origin} is not read", reason]))

    async def run(self) -> NoReturn:
        await first_of(
            self._document.follow(self._take),
            self._backup.follow(lambda _: self._is_due.set()),
            self._keep_in_step(),
            self._drop_lapsed_restrictions(),
        )

    async def set(self, identity: SpiffeId, revoked: bool) -> None:
        in_force = self.listed if self.in_force.value else None
        await set_revoked(self._document, identity, revoked, in_force, self._clock.ordering_time())
        with suppress(MeshpassError):  # which `run` reports
            await self._sync()

    async def note_restricted(self, identity: SpiffeId, lifetime: float) -> None:
        """Call it before signing a restricted certificate. `revocation_list.py` says why."""
        expiry = max(self._clock.read()) + lifetime

        def is_noted(listed: RevocationList | None) -> bool:
            return bool(listed and listed.restricted_until(identity) > expiry + _QUEUE_SECONDS)

        if not is_noted(self.in_force.value):
            if self.verify_may_restrict:
                await self.verify_may_restrict()
            until = int(expiry + _RESTRICTION_SLACK)
            await self._change(
                lambda last: last if is_noted(last) else last.restricting(identity, until)
            )

    async def _drop_lapsed_restrictions(self) -> NoReturn:
        while True:
            await asyncio.sleep(_LAPSE_CHECK_SECONDS)
            listed, now = self.in_force.value, min(self._clock.read())
            if listed and listed.without_lapsed(now) != listed:
                with suppress(MeshpassError):  # the next check tries again
                    await self._change(partial(RevocationList.without_lapsed, now=now))

    async def _change(self, change: Callable[[RevocationList], RevocationList]) -> None:
        def changed(content: Content) -> Content:
            origin, last = self._document.origin, self.in_force.value
            if last is None:
                raise MeshpassError(f"{origin} is not read")
            stored = last if content is None else RevocationList.parse(content, origin)
            if (new := change(stored)) == stored and content is not None:
                return None
            return new.followed_by(new.revoked, self._clock.ordering_time()).encode()

        await self._document.update(changed)

    def _take(self, content: Content | MeshpassError) -> None:
        try:
            if isinstance(content, MeshpassError):
                raise content
            if content is not None:  # only the backup can tell what a missing list means
                self._adopt(RevocationList.parse(content, self._document.origin))
        except MeshpassError as error:
            self.outage.report(error)
        else:
            self.outage.clear()
            self._is_due.set()

    def _adopt(self, new: RevocationList) -> None:
        for identity in new.revoked.keys() ^ self.listed.keys():
            state = "revoked" if identity in new.revoked else "revoked no more"
            log.warning("%s is %s", identity, state)
        self.in_force.set(new)
        self.accounts.set(new.accounts)

    async def _keep_in_step(self) -> NoReturn:
        while True:
            await self._is_due.wait()
            self._is_due.clear()
            try:
                await self._sync()
            except MeshpassError as error:
                if str(error) != self.outage.reason:
                    self.backup_outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
                self._is_due.set()
            else:
                self.backup_outage.clear()

    async def _sync(self) -> None:
        """The backup is read before the list, so it is ahead only if the list has been set back."""
        async with self._syncing:
            backup = self._backup_in(await read_document(self._backup))
            known = max(backup, self.in_force.value or backup, key=lambda item: item.serial)
            if not self.in_force.value and await read_document(self._document) is None:
                await self._verify_not_lost(known)
                self._adopt(known)  # it applies even if it cannot be written
            if (current := await self._repair(known)).serial > backup.serial:
                await self._backup.update(
                    lambda content: (
                        current.encode()
                        if current.serial > self._backup_in(content).serial
                        else None
                    )
                )
            self._ledger.note_revocations(RevocationCount(current.serial, len(current.revoked)))

    async def _verify_not_lost(self, backup: RevocationList) -> None:
        """With neither list nor backup, only the ledger shows whether anyone was revoked."""
        if backup.serial:
            return
        with suppress(MeshpassError):  # which the ledger's own task reports
            await self._ledger.sync()
        if count := self._ledger.known.revocations.identities:
            raise MeshpassError(
                f"it and its backup are deleted, and the ledger counts {count:,} revoked",
                'Restore either, or write {"version": 1, "revoked": {}} and revoke each again.',
            )

    async def _repair(self, known: RevocationList) -> RevocationList:
        """Restores a missing list, and gives a new serial to one that was written without."""
        current, was_missing = known, False

        def repaired(content: Content) -> Content:
            nonlocal current, was_missing
            current, was_missing = known, content is None and known != RevocationList.empty()
            if content is None:
                return known.encode() if was_missing else None
            current = RevocationList.parse(content, self._document.origin)
            if current.serial > known.serial or (current.serial and current == known):
                return None
            current = known.followed_by(current.revoked, self._clock.ordering_time())
            return current.encode()

        await self._document.update(repaired)
        if was_missing:
            log.warning("%s was deleted, and is restored", self._document.origin)
        return current

    def _backup_in(self, content: Content) -> RevocationList:
        if content is None:
            return RevocationList.empty()
        return RevocationList.parse(content, self._backup.origin)
