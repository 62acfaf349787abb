"""Reading files within a limit, and writing them whole or not at all."""

import os
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError

MIB = 1024 * 1024


def read_file(path: Path, limit: int) -> bytes:
    try:
        # Non-blocking, so that a named pipe is refused instead of waited on.
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)
        ) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise MeshpassError(f"cannot read {path}: it is not a regular file")
            content = file.read(limit + 1)
    except OSError as error:
        raise MeshpassError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > limit:
        raise MeshpassError(f"{path} is larger than the limit of {limit:,} bytes")
    return content


class NotUtf8Error(MeshpassError):
    """A file is in another encoding. `line` has the first byte that shows it."""

    def __init__(self, source: object, error: UnicodeDecodeError) -> None:
        self.line = error.object.count(b"\n", 0, error.start) + 1
        is_utf16 = error.object[error.start : error.start + 2] in (BOM_UTF16_LE, BOM_UTF16_BE)
        cause = "is in UTF-16" if is_utf16 else "has a character in another encoding"
        super().__init__(
            f"{source} is not UTF-8 text: line {self.line} {cause}", "Save it as UTF-8."
        )


def decode_text(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NotUtf8Error(source, error) from None


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_file(path, limit), path)


def stamp_of(path: Path) -> tuple[int, ...]:
    """Differs whenever the file at the far end of `path` does. Empty if there is none."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_absent(path: Path) -> bool:
    """Says whether a file is surely absent.

    A file that cannot be seen is not, so that reading it gives the reason.
    """
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def write_new(path: Path, content: bytes, mode: int, group: int | None = None) -> None:
    """Create a file that is owner-only until it has its final group and mode, and sync it."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if group is not None:
            os.fchown(file.fileno(), -1, group)
        os.fchmod(file.fileno(), mode)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int, group: int | None = None) -> None:
    """Replaces a file atomically.

    After a crash or on a full disk, `path` holds the old content or the new. There must be only one
    writer.
    """
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        try:
            write_new(draft, content, mode, group)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(path.parent)
    except OSError as error:
        raise MeshpassError(f"cannot write {path}: {error.strerror}") from error


def make_directory(path: Path, mode: int, setting: str) -> None:
    try:
        path.mkdir(mode=mode, parents=True, exist_ok=True)
    except OSError as error:
        raise MeshpassError(
            f"cannot create the directory {path}: {error.strerror}", f"Check {setting}."
        ) from error


def make_private_directory(path: Path) -> None:
    """Makes a folder that only this user can enter.

    Its parent may be shared, so a folder that another user made is refused.
    """
    try:
        with suppress(FileExistsError):
            path.mkdir(mode=0o700)
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise MeshpassError(f"{path} is not a folder of this program's user", "Delete it.")
        if status.st_mode & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise MeshpassError(f"cannot use {path}: {error.strerror}") from error
