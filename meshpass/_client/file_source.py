"""Follows a credential and the revoked identities in a folder such as OUTPUT_CERTS."""

import threading
from collections.abc import Callable
from pathlib import Path

from meshpass._client.background import Background
from meshpass._internal import credential as names
from meshpass._internal import pem, revoked
from meshpass._internal.credential import Credential, FederatedRoots, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import federated_roots_in
from meshpass._internal.files import read_file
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
        *,
        is_resumed: bool = False,
    ) -> None:
        """If `is_resumed`, the caller has both from before a fork, so neither is waited for."""
        self._chain, self._key = folder / names.CHAIN_FILE, folder / names.KEY_FILE
        self._roots, self._crls = folder / names.ROOTS_FILE, folder / names.CRL_FILE
        # The folder itself changes when a federated trust domain's file comes or goes.
        self._paths = [self._chain, self._key, self._roots, self._crls, folder]
        self._files = FollowedFiles(self._paths, self._read)
        self._list_path = folder / revoked.FILE
        self._list = FollowedFiles([self._list_path], lambda: RevocationState.read(self._list_path))
        self._publish, self._publish_revoked = publish, publish_revoked
        self._problem = f"{folder} has not been read yet"
        self._is_resumed = is_resumed
        self.caught_up = threading.Event()  # a resumed source has tried each file once
        self._background = Background()
        self._background.start(self._resume() if is_resumed else self._run())

    @property
    def problem(self) -> str:
        if self._files.latest.value:
            return self._list.problem or f"{self._list_path} has no list yet: see istiod's /ready"
        return self._problem

    def close(self) -> None:
        self._background.close()

    def disown(self) -> None:
        self._background.disown()

    async def _resume(self) -> None:
        self._list.load()
        self._files.load()
        self._publish_latest()
        self.caught_up.set()
        publishing = at_each_change(self._publish_latest, self._files.latest, self._list.latest)
        await first_of(self._files.follow(), self._list.follow(), publishing)

    async def _run(self) -> None:
        self._files.load()
        await first_of(self._files.follow(), self._follow_list(), self._publish_each())

    async def _follow_list(self) -> None:
        await self._files.latest.wait_for(bool)  # the agent writes the list before these
        self._list.load()
        await self._list.follow()

    async def _publish_each(self) -> None:
        await self._list.latest.wait_for(bool)
        # An agent that was killed as it started leaves the list pending.
        settled = self._list.latest.wait_for(lambda found: found and not found.is_pending)
        await wait_at_most(revoked.FIRST_LIST_SECONDS, settled)
        await self._list.latest.wait_for(lambda found: found and not found.is_promised)
        await at_each_change(self._publish_latest, self._files.latest, self._list.latest)

    def _publish_latest(self) -> None:
        # A file that is deleted, or has no list, leaves the last one in force.
        if (found := self._list.latest.value) and found.revoked:
            self._publish_revoked(found.revoked)
        if credential := self._files.latest.value:
            self._publish(credential)

    def _read(self) -> Credential | None:
        try:
            pair = KeyPair.read(self._chain, self._key)
            roots, crls = pem.read_certificates(self._roots), pem.read_crls(self._crls)
            return Credential(pair, roots, crls, self._read_federated())
        except MeshpassError as error:
            self._problem = str(error)
            if self._files.latest.value or self._is_resumed:
                raise
            return None  # waiting for the first is no fault; a timeout gives the reason

    def _read_federated(self) -> FederatedRoots:
        """Also adds the files that it finds to those that are followed."""
        folder, (start, end) = self._roots.parent, names.FEDERATED_FILE.split("{}")
        found = sorted(filter(Path.exists, folder.glob(f"{start}*{end}")))
        self._paths[self._paths.index(folder) + 1 :] = found
        return federated_roots_in(
            (path.name[len(start) : -len(end)], read_file(path, pem.MAX_PEM_BYTES))
            for path in found
        )
