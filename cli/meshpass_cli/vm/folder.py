"""Puts a bundle on disk: whole or not at all, and over nothing else."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from meshpass._internal.credential import ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent, sync_directory, write_new

VARIABLES_FILE, MESH_FILE, HOSTS_FILE, TOKEN_FILE = (
    "cluster.env",
    "mesh.yaml",
    "hosts",
    "istio-token",
)
_NAMES = {VARIABLES_FILE, MESH_FILE, HOSTS_FILE, TOKEN_FILE, ROOTS_FILE}


class BundleFolder:
    """The folder that a bundle is written to, whole or not at all."""

    def __init__(self, path: Path, *, may_replace: bool) -> None:
        """Raises now if the place is taken, before any token is made."""
        self._given, self._may_replace = path, may_replace
        try:
            self._path = path.resolve()
            self._verify_replaceable()
        except (OSError, RuntimeError) as error:  # the second is for a loop of links
            raise self._failure(error) from None

    def write(self, files: Mapping[str, str], token: str) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".bundle-", dir=self._path.parent) as private:
                (draft := Path(private, "new")).mkdir(mode=0o700)
                for name, text in files.items():
                    write_new(draft / name, text.encode(), 0o644)
                write_new(draft / TOKEN_FILE, token.encode(), 0o600)
                sync_directory(draft)
                self._swap(draft, Path(private, "old"))
            sync_directory(self._path.parent)
        except OSError as error:
            raise self._failure(error) from None

    def _swap(self, draft: Path, aside: Path) -> None:
        self._verify_replaceable()
        try:
            if self._may_replace and self._path.exists():
                self._path.rename(aside)
            draft.rename(self._path)  # fails over a folder that holds anything
        except BaseException:
            if aside.exists():
                aside.rename(self._path)
            raise

    def _verify_replaceable(self) -> None:
        if is_absent(self._path):
            return
        if self._path == Path.cwd():
            raise MeshpassError("--output is the working directory", "Name a new folder.")
        present = sorted(self._path.iterdir())
        if others := [path for path in present if path.name not in _NAMES or path.is_dir()]:
            raise MeshpassError(
                f"{self._given} holds {others[0].name}, which is no part of a bundle",
                "Name a new folder with --output.",
            )
        if present and not self._may_replace:
            raise MeshpassError(
                f"{self._given} holds a bundle already",
                "Give --force to replace it, or name a new folder with --output.",
            )

    def _failure(self, error: Exception) -> MeshpassError:
        cause = getattr(error, "strerror", None) or error
        return MeshpassError(f"cannot write {self._given}: {cause}", "Check --output.")
