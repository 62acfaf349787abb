"""Follows a credential and the revoked identities in a folder such as OUTPUT_CERTS."""

from collections.abc import Callable
from pathlib import Path

from meshpass._internal import credential as names
from meshpass._internal import pem, revoked
from meshpass._internal.credential import Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.revoked import RevocationState, Revoked
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import at_each_change


class FileSource:
    """The two are followed apart, so that a bad file of one does not hold the other back."""

    def __init__(
        self,
        folder: Path,
        publish: Callable[[Credential], None],
        publish_revoked: Callable[[Revoked], None],
    ) -> None:
        self._chain, self._key = folder / names.CHAIN_FILE, folder / names.KEY_FILE
        self._roots, self._crls = folder / names.ROOTS_FILE, folder / names.CRL_FILE
        self._files = FollowedFiles([self._chain, self._key, self._roots, self._crls], self._read)
        self._list_path = folder / revoked.FILE
        self._list = FollowedFiles([self._list_path], lambda: RevocationState.read(self._list_path))
        self._publish, self._publish_revoked = publish, publish_revoked
        self._problem = f"{folder} has not been read yet"

    @property
    def problem(self) -> str:
        if self._files.latest.value:
            return self._list.problem or f"{self._list_path} has no list yet: see istiod's /ready"
        return self._problem

    async def run(self) -> None:
        self._files.load()
        await first_of(self._files.follow(), self._follow_list(), self._publish_each())

    async def _follow_list(self) -> None:
        await self._files.latest.wait_for(bool)  # the agent writes the list before these
        self._list.load()
        await self._list.follow()

    async def _publish_each(self) -> None:
        def publish() -> None:
            # A file that is deleted, or has no list, leaves the last one in force.
            if (found := self._list.latest.value) and found.revoked:
                self._publish_revoked(found.revoked)
            if credential := self._files.latest.value:
                self._publish(credential)

        await self._list.latest.wait_for(bool)
        # An agent that was killed as it started leaves the list pending.
        settled = self._list.latest.wait_for(lambda found: found and not found.is_pending)
        await wait_at_most(revoked.FIRST_LIST_SECONDS, settled)
        await self._list.latest.wait_for(lambda found: found and not found.is_promised)
        await at_each_change(publish, self._files.latest, self._list.latest)

    def _read(self) -> Credential | None:
        try:
            pair = KeyPair.read(self._chain, self._key)
            return Credential(pair, pem.read_certificates(self._roots), pem.read_crls(self._crls))
        except MeshpassError as error:
            self._problem = str(error)
            if self._files.latest.value:
                raise
            return None  # waiting for the first is no fault; a timeout gives the reason
