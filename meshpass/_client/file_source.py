"""Follows a credential in a folder such as OUTPUT_CERTS."""

from collections.abc import Callable
from pathlib import Path

from meshpass._internal import credential as names
from meshpass._internal import pem
from meshpass._internal.credential import Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import at_each_change


class FileSource:
    def __init__(self, folder: Path, publish: Callable[[Credential], None]) -> None:
        self._chain, self._key = folder / names.CHAIN_FILE, folder / names.KEY_FILE
        self._roots, self._crls = folder / names.ROOTS_FILE, folder / names.CRL_FILE
        self._files = FollowedFiles([self._chain, self._key, self._roots, self._crls], self._read)
        self._publish = publish
        self.problem = f"{folder} has not been read yet"

    async def run(self) -> None:
        def publish() -> None:
            if credential := self._files.latest.value:
                self._publish(credential)

        self._files.load()
        await first_of(self._files.follow(), at_each_change(publish, self._files.latest))

    def _read(self) -> Credential | None:
        try:
            pair = KeyPair.read(self._chain, self._key)
            return Credential(pair, pem.read_certificates(self._roots), pem.read_crls(self._crls))
        except MeshpassError as error:
            self.problem = str(error)
            if self._files.latest.value:
                raise
            return None  # waiting for the first is no fault; a timeout gives the reason
