"""The keys of a mesh that has no cluster. Servers that share the directory share them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import replace_file
from meshpass._internal.logs import get_logger, printable
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import forever
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.keyring_format import decode_keyring, encode_keyring
from meshpass_istiod.ca.keys.keys import KeyringSource
from meshpass_istiod.storage.documents import Content, FileDocument
from meshpass_istiod.storage.state_directory import PUBLISHED_ROOTS, Record, StateDirectory

log = get_logger("ca")

RECORD = "ca.json"

_MOUNTED, _MOUNTED_VERSION = "mounted-issuer.json", 1
_RETRY_SECONDS = 1


class _MountedIssuer(Record):
    folder: str


async def note_mounted_issuer(state: StateDirectory, folder: Path) -> NoReturn:
    """Without this, a start that misses the folder would go back to the root in ca.json."""
    outage = Outage(log, "cannot record the mounted issuer", f"{_MOUNTED} is written", "write")
    record = _MountedIssuer(printable(str(folder.absolute())), version=_MOUNTED_VERSION)
    while state.holds(RECORD) and not state.holds(_MOUNTED):
        try:
            with state.writing():
                state.write(_MOUNTED, record)
        except MeshpassError as error:
            outage.report(error)
            await asyncio.sleep(_RETRY_SECONDS)
    outage.clear()
    await forever()


class StoredRoot(KeyringSource):
    """Keeps the keyring in the state directory's ca.json, which it creates for a new mesh."""

    def __init__(self, state: StateDirectory, create: Callable[[], Issuer]) -> None:
        """Raises MeshpassError unless the keys can be read now."""
        super().__init__(str(state.path))
        self._document = FileDocument(state, RECORD)
        self._outage = Outage(log, "keeping the last good keys", f"{RECORD} is good again")
        with state.writing():
            if state.holds(_MOUNTED):
                folder = state.read(_MOUNTED, _MountedIssuer, _MOUNTED_VERSION).folder
                raise MeshpassError(
                    f"this mesh has signed with the issuer in {folder}, and ROOT_CA_DIR has none",
                    f"Set it, or delete {state.path / _MOUNTED} to go back to {RECORD}.",
                )
            consequence = "start a new mesh. If this one has an issuer of yours, set ROOT_CA_DIR"
            if state.is_yet_to_make(RECORD, consequence):
                replace_file(state.path / RECORD, encode_keyring(Keyring(create())), 0o600)
                log.info("made a new root in %s", state.path)
            keyring = self._decode(self._document.read_now())
            with suppress(MeshpassError):  # RootsFile reports it, and tries again
                state.publish(PUBLISHED_ROOTS, keyring.issuer.roots_pem)
        self.adopt(keyring)

    @property
    def problem(self) -> str | None:
        return self._outage.reason

    async def run(self) -> NoReturn:
        await self._document.follow(self._take)

    async def change(self, change: Callable[[Keyring], Keyring]) -> None:
        def changed(content: Content) -> Content:
            after = change(before := self._decode(content))
            return None if after == before else encode_keyring(after)

        await self._document.update(changed)
        self._take(self._document.read_now())

    def _take(self, content: Content | MeshpassError) -> None:
        try:
            if isinstance(content, MeshpassError):
                raise content
            self.adopt(self._decode(content))
        except MeshpassError as error:
            self._outage.report(error)
        else:
            self._outage.clear()

    def _decode(self, content: Content) -> Keyring:
        if content is None:
            raise MeshpassError(f"{self._document.origin} is missing", "Restore it from a backup.")
        return decode_keyring(content, self._document.origin)
