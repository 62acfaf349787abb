"""Replaces several files as one, in the way that kubelet does.

key.pem -> ..data/key.pem
..data  -> ..17f3a9c2/          one rename moves every file to a new generation

Others may be able to write in the folder, so nothing is read or written through a link that leads
out of it: that would lend them the agent's own access.
"""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, make_directory, read_file, sync_directory, write_new
from meshpass_agent.cert_files.contents import PUBLIC_MODE, is_public

_CURRENT = "..data"
_GENERATION = re.compile(r"\.\.meshpass-([0-9]+)")
# A reader may have followed the link just before the swap, and several swaps can come at once.
_OLD_GENERATIONS = 3
_MAX_ADOPTED_BYTES = 8 * MIB


class AtomicFolder:
    """A folder whose files are all replaced at once, by swapping a symbolic link."""

    def __init__(self, path: Path, mode: int, group: int | None) -> None:
        """`mode` is for the files that hold a key. Everyone can read the others."""
        self.path = path
        self._mode = mode
        self._group = group

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """None stands for a file that must not exist."""
        present = {name: content for name, content in files.items() if content is not None}
        make_directory(self.path, 0o755, "OUTPUT_CERTS")
        try:
            self._adopt([name for name in files if self._is_foreign(name)], list(files))
            if not (self.path / _CURRENT).exists():
                self._link(present)  # they dangle, and then appear together
            self._swap_to(present, [*filter(is_public, present)])
            self._link(present)
            linked = filter(
                self._is_linked, (path.name for path in self.path.iterdir())
            )  # under earlier settings too
            for name in {*files, *linked} - present.keys():
                (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise MeshpassError(f"cannot write to {self.path}: {error.strerror}") from error
        self._prune()

    def _is_foreign(self, name: str) -> bool:
        return os.path.lexists(self.path / name) and not self._is_linked(name)

    def _is_linked(self, name: str) -> bool:
        path = self.path / name
        return path.is_symlink() and path.readlink() == Path(_CURRENT, name)

    def _adopt(self, foreign: list[str], names: list[str]) -> None:
        """Turn plain files into links to equal content, so that no step mixes old with new.

        The copies are private, as a file of any name may hold a key.
        """
        if foreign:
            existing = dict(self._files_inside(names))
            self._swap_to(existing)
            self._link(existing)

    def _files_inside(self, names: list[str]) -> Iterator[tuple[str, bytes]]:
        for name in names:
            # What cannot be read is replaced all the same, a moment after the rest.
            with suppress(OSError, MeshpassError), _pinned(self.path / name) as file:
                if file.resolve().is_relative_to(self.path.resolve()):
                    yield name, read_file(file, _MAX_ADOPTED_BYTES)

    def _swap_to(self, files: Mapping[str, bytes], public: Collection[str] = ()) -> None:
        newest = max(self._generations(), default=0)
        generation = self.path / f"..meshpass-{max(time.time_ns(), newest + 1)}"
        try:
            generation.mkdir()
            with _pinned(generation, os.O_DIRECTORY | os.O_NOFOLLOW) as made:
                made.chmod(0o755)  # the files' own mode decides who reads them
                for name, content in files.items():
                    mode = PUBLIC_MODE if name in public else self._mode
                    write_new(made / name, content, mode, self._group)
                sync_directory(made)
                draft = self._draft_link(generation.name)
                # On ext4, a lookup that is inside a link as its last name goes finds no file.
                with suppress(OSError):
                    os.link(draft, made / ".link", follow_symlinks=False)
            self._move_copied_folder_aside()
            draft.replace(self.path / _CURRENT)
        except OSError:
            shutil.rmtree(generation, ignore_errors=True)
            raise
        sync_directory(self.path)

    def _move_copied_folder_aside(self) -> None:
        """A copy that followed links, as scp makes, has a real folder where the link was."""
        current = self.path / _CURRENT
        if current.is_dir() and not current.is_symlink():
            current.rename(self.path / f"..meshpass-{min(self._generations()) - 1}")

    def _link(self, files: Mapping[str, bytes]) -> None:
        for name in files:
            if not self._is_linked(name):
                self._draft_link(f"{_CURRENT}/{name}").replace(self.path / name)
        sync_directory(self.path)

    def _draft_link(self, target: str) -> Path:
        draft = self.path / "..draft"
        draft.unlink(missing_ok=True)
        draft.symlink_to(target)
        return draft

    def _generations(self) -> list[int]:
        matches = (_GENERATION.fullmatch(path.name) for path in self.path.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    def _prune(self) -> None:
        with suppress(OSError):
            for number in self._generations()[: -1 - _OLD_GENERATIONS]:
                shutil.rmtree(self.path / f"..meshpass-{number}", ignore_errors=True)


@contextmanager
def _pinned(path: Path, flags: int = 0) -> Iterator[Path]:
    """A name for what is at `path` now, whatever is put in its place later."""
    descriptor = os.open(path, os.O_PATH | flags)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
