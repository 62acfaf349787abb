"""The secrets whose names are paths: `file-cert:<chain>~<key>` and `file-root:<path>`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn
from weakref import WeakKeyDictionary

from meshpass._internal import pem
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import Expiry, expiries_of
from meshpass._internal.files import read_file
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass._internal.xds import withdrawal
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secrets import certificates_in
from meshpass_agent.pki.root_files import system_roots
from meshpass_agent.runtime import metrics
from meshpass_agent.sds.resources import pair_secret, roots_secret

log = get_logger("sds")

_PAIR, _ROOTS = "file-cert:", "file-root:"
_EXPIRIES: WeakKeyDictionary[Resource, list[Expiry]] = WeakKeyDictionary()


class _FileSecret(FollowedFiles[Resource]):
    """An SDS secret that follows files.

    Its last good version outlasts damage, but not a file's deletion.
    """

    def __init__(self, name: str, paths: Sequence[Path], read: Callable[[], Resource]) -> None:
        super().__init__(paths, partial(self._read_good, read), self._note_failure)
        self._name = name
        self._is_gone = Watched(False)  # only a good version ends it
        self.load()

    async def follow(self) -> NoReturn:
        await first_of(super().follow(), self._withdraw_when_gone())

    def _read_good(self, read: Callable[[], Resource]) -> Resource:
        secret = read()
        self._is_gone.set(False)
        return secret

    def _note_failure(self) -> None:
        metrics.FILE_SECRET_FAILURES.add()
        if any(map(_is_gone, self._paths)):
            self._is_gone.set(True)

    async def _withdraw_when_gone(self) -> NoReturn:
        is_pair = self._name.startswith(_PAIR)
        withdrawn = withdrawal.withdrawn_pair if is_pair else withdrawal.withdrawn_roots
        while True:
            await self._is_gone.changed_from(False)
            if not await wait_at_most(withdrawal.GRACE_SECONDS, self._is_gone.changed_from(True)):
                log.warning("withdrew %.300r, so the handshakes that need it fail", self._name)
                self.latest.set(withdrawn(self._name))
                await self._is_gone.changed_from(True)


class FileSecrets:
    def __init__(self, allowed: Sequence[Path], forbidden: Sequence[Path], *, pkcs8: bool) -> None:
        """Limits reading to the `allowed` folders or, with none, to whatever is not `forbidden`."""
        self._allowed = allowed
        self._forbidden = forbidden
        self._pkcs8 = pkcs8

    def open(self, name: str) -> FollowedFiles[Resource]:
        kind, separator, location = name.partition(":")
        if "\0" in name or not location or kind + separator not in (_PAIR, _ROOTS):
            raise MeshpassError(
                f"the agent has default, ROOTCA, {_PAIR}<chain>~<key> and {_ROOTS}<path>"
            )
        if name == f"{_ROOTS}system":
            bundle = system_roots()
            return _FileSecret(
                name, [bundle], lambda: roots_secret(name, pem.read_certificates(bundle))
            )
        if name.startswith(_ROOTS):
            path = Path(location)
            return _FileSecret(name, [path], lambda: self._read_roots(name, path))
        if len(parts := location.split("~")) != 2 or not all(parts):
            raise MeshpassError(f"it needs exactly two paths, as in {_PAIR}<chain>~<key>")
        chain, key = map(Path, parts)
        return _FileSecret(name, [chain, key], lambda: self._read_pair(name, chain, key))

    def _read_roots(self, name: str, path: Path) -> Resource:
        return roots_secret(name, pem.read_certificates(self._permitted(path)))

    def _read_pair(self, name: str, chain: Path, key: Path) -> Resource:
        pair = KeyPair.read(self._permitted(chain), self._permitted(key))
        return pair_secret(name, pair, pkcs8=self._pkcs8)

    def _permitted(self, path: Path) -> Path:
        """Checked at every reading, as a link can be pointed elsewhere."""
        if _is_within(path, self._forbidden):
            raise MeshpassError(f"{path} is the agent's token or store, which is never served")
        if self._allowed and not _is_within(path, self._allowed):
            raise MeshpassError(f"{path} is outside the folders of MESHPASS_FILE_SECRET_DIRS")
        return path


def file_expiries(secrets: Mapping[str, Resource]) -> Iterator[Expiry]:
    """Returns the expiries of those of a gateway's secrets that come from files."""
    for name, secret in secrets.items():
        if name.startswith((_PAIR, _ROOTS)):
            if secret not in _EXPIRIES:
                place = f"in {name.partition(':')[2].partition('~')[0]}"
                _EXPIRIES[secret] = expiries_of("gateway", certificates_in(secret), place)
            yield from _EXPIRIES[secret]


def _is_gone(path: Path) -> bool:
    """Says whether it was deleted or emptied, or the agent has lost the permission to read it."""
    try:
        return withdrawal.is_emptied(read_file(path, pem.MAX_PEM_BYTES))
    except MeshpassError as error:
        return isinstance(error.__cause__, FileNotFoundError | NotADirectoryError | PermissionError)


def _is_within(path: Path, places: Sequence[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(place)) for place in places)
