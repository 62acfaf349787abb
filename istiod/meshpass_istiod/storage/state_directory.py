"""The state directory: versioned, owner-only records, written whole and never guessed at."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, make_directory, read_file, replace_file

# Written last, so it also shows that every record once existed.
PUBLISHED_ROOTS = "root-cert.pem"

_MAX_RECORD_BYTES = 8 * MIB


class Record(msgspec.Struct, kw_only=True):
    """The base of every stored JSON format, which gives it a version."""

    version: int


R = TypeVar("R", bound=Record)


def decode_record(
    content: bytes, record_type: type[R], versions: Sequence[int], source: object
) -> R:
    try:
        found = msgspec.json.decode(content, type=Record).version
        if found not in versions:
            known = " or ".join(map(str, versions))
            raise MeshpassError(
                f"{source} has format version {found}, and this release reads version {known}",
                "Run the release that wrote it, or a later one.",
            )
        return msgspec.json.decode(content, type=record_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MeshpassError(
            f"{source} is damaged: {error}", "Restore it from a backup; it was left as it is."
        ) from None


class StateDirectory:
    """The folder of `--state-dir`, which several servers may share under a lock."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the directory, so that servers that start together agree on what is in it."""
        make_directory(self.path, 0o755, "--state-dir")
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise MeshpassError(
                f"cannot open {self.path}: {error.strerror}", "Check --state-dir."
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def holds(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def is_yet_to_make(self, name: str, consequence: str) -> bool:
        """Whether a first start must write this record. One that was lost is never made anew."""
        if self.holds(name):
            return False
        if self.holds(PUBLISHED_ROOTS):
            raise MeshpassError(
                f"{self.path / name} is missing, though {PUBLISHED_ROOTS} shows that a mesh exists",
                f"Restore it from a backup, or delete {PUBLISHED_ROOTS} to {consequence}.",
            )
        return True

    def read(self, name: str, record_type: type[R], version: int) -> R:
        path = self.path / name
        return decode_record(read_file(path, _MAX_RECORD_BYTES), record_type, [version], path)

    def write(self, name: str, record: Record) -> None:
        replace_file(self.path / name, msgspec.json.format(msgspec.json.encode(record)), 0o600)

    def publish(self, name: str, content: bytes) -> None:
        """Write a file that anyone may read, unless it is there already."""
        with suppress(MeshpassError):
            if read_file(self.path / name, _MAX_RECORD_BYTES) == content:
                return
        replace_file(self.path / name, content, 0o644)
