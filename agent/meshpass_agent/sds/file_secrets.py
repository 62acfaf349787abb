"""The secrets whose names are paths: `file-cert:<chain>~<key>` and `file-root:<path>`."""

import os
from collections.abc import Sequence
from pathlib import Path

from meshpass._internal import pem
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.xds.resource import Resource
from meshpass_agent.identity.file_sources import followed
from meshpass_agent.identity.root_files import system_roots
from meshpass_agent.sds.resources import pair_secret, roots_secret

_PAIR, _ROOTS = "file-cert:", "file-root:"


class FileSecrets:
    def __init__(self, allowed: Sequence[Path], forbidden: Sequence[Path], *, pkcs8: bool) -> None:
        """With no `allowed` folders, anything that is not `forbidden` may be read."""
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
            return followed([bundle], lambda: roots_secret(name, pem.read_certificates(bundle)))
        if name.startswith(_ROOTS):
            path = Path(location)
            return followed([path], lambda: self._read_roots(name, path))
        if len(parts := location.split("~")) != 2 or not all(parts):
            raise MeshpassError(f"it needs exactly two paths, as in {_PAIR}<chain>~<key>")
        chain, key = map(Path, parts)
        return followed([chain, key], lambda: self._read_pair(name, chain, key))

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


def _is_within(path: Path, places: Sequence[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(place)) for place in places)
