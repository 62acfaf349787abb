"""Follows the list of revoked identities for the agent's consumers."""

from typing import NoReturn

from meshpass._internal.revoked import FIRST_LIST_SECONDS, RevocationState
from meshpass._internal.tasks import first_of, forever, wait_at_most
from meshpass._internal.watched import Watched, at_each_change
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.pki.trust import Trust


class RevocationFollower:
    """A certificate arrives before the list does, so the list is pending at first.

    That lasts a moment, unless the agent has no list and its istiod is known to send one: an
    istiod that is unready signs, and sends no list until it is ready.
    """

    def __init__(
        self,
        trust: Trust,
        served: Watched[ServedIdentity],
        is_sent: Watched[bool],
        *,
        is_followed: bool,
    ) -> None:
        self._trust, self._served, self._is_sent = trust, served, is_sent
        self._is_followed = is_followed
        self._is_pending = Watched(is_followed)
        self.state = Watched(RevocationState(trust.learned.value.revoked, is_followed))

    async def run(self) -> NoReturn:
        def publish() -> None:
            revoked = self._trust.learned.value.revoked
            has_heard = revoked or self._trust.has_bundle.value
            is_promised = self._is_followed and self._is_sent.value and not has_heard
            is_pending = self._is_pending.value or is_promised
            self.state.set(RevocationState(revoked, is_pending, is_promised))

        inputs = self._trust.learned, self._trust.has_bundle, self._is_sent, self._is_pending
        await first_of(at_each_change(publish, *inputs), self._await_first_list())

    async def _await_first_list(self) -> NoReturn:
        await self._served.wait_for(lambda served: served.credential)
        await wait_at_most(FIRST_LIST_SECONDS, self._trust.has_bundle.wait_for(bool))
        self._is_pending.set(False)
        await forever()
