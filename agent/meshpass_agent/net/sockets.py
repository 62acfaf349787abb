"""The local sockets: whether one has an owner, and making one appear ready for use."""

import asyncio
import fcntl
import os
import socket
import stat
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.addresses import verify_fits_socket
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import make_directory

_PEER_CREDENTIALS = struct.Struct("iII")
_DRAFT = Path(".new/s")
_LOCK_RETRY_SECONDS = 0.05


class SocketAccess(NamedTuple):
    mode: int
    group: int | None = None

    @property
    def is_shared(self) -> bool:
        return bool(self.mode & (stat.S_IWGRP | stat.S_IWOTH))


OWNER_ONLY = SocketAccess(0o600)


class Peer(NamedTuple):
    pid: int
    uid: int
    gid: int


def peer_of(connection: socket.socket) -> Peer:
    """Returns the process that connected, as the kernel recorded it."""
    packed = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    return Peer(*_PEER_CREDENTIALS.unpack(packed))


def make_folder_for(access: SocketAccess, folder: Path, setting: str) -> None:
    """Folders that are made for a shared socket can be entered, whatever the umask is."""
    missing = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    make_directory(folder, 0o755, setting)
    for path in missing if access.is_shared else ():
        with suppress(OSError):  # The doctor reports a folder that stays closed.
            path.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IXGRP | stat.S_IXOTH)


def is_live(path: Path) -> bool:
    """Says whether something listens. It need not answer: a slow server keeps its socket."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except (BlockingIOError, PermissionError):
            return True  # busy, or another user's
        except OSError:
            return False
    return True


def verify_free(path: Path, setting: str) -> None:
    """Raises unless the agent could serve on `path` without taking it from another server."""
    for name in (path, path.parent / _DRAFT):
        verify_fits_socket(name, f"Shorten {setting}.")
    if is_live(path):
        raise MeshpassError(f"another server listens on {path}", f"Stop it, or change {setting}.")
    if os.path.lexists(path) and not path.is_socket():
        raise MeshpassError(f"{path} is in the way of the agent's socket", "Move it away.")


@asynccontextmanager
async def binding_alone_in(folder: Path) -> AsyncIterator[None]:
    """Agents that share a folder take turns, or one could publish the other's socket as its own."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise MeshpassError(f"cannot use {folder}: {error.strerror}") from None
    try:
        while not _try_lock(descriptor):
            await asyncio.sleep(_LOCK_RETRY_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def private_name(path: Path, setting: str) -> Path:
    """Returns a private path at which to bind a socket, which `published` then moves to `path`."""
    make_directory(path.parent, 0o755, setting)
    draft = path.parent / _DRAFT
    try:
        if os.path.lexists(path) and not stat.S_ISSOCK(path.lstat().st_mode):
            raise MeshpassError(f"{path} is in the way of the agent's socket", "Move it away.")
        with suppress(FileNotFoundError):
            draft.unlink(missing_ok=True)
            draft.parent.rmdir()
        draft.parent.mkdir(0o700)
    except OSError as error:
        raise _cannot_listen(path, error) from error
    return draft


def was_made_for(connection: socket.socket, path: Path) -> bool:
    """Says whether the listener was bound for `path`'s folder. No rename or link changes that."""
    return bool(connection.getpeername() == str(path.parent / _DRAFT))


@contextmanager
def listening(draft: Path, setting: str) -> Iterator[socket.socket]:
    verify_fits_socket(draft, f"Shorten {setting}.")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(str(draft))
        except OSError as error:
            raise _cannot_listen(draft, error) from error
        listener.listen()
        yield listener


@contextmanager
def published(draft: Path, path: Path, access: SocketAccess) -> Iterator[None]:
    """The socket never stands at its name with a wider mode than it should have."""
    try:
        if access.group is not None:
            os.chown(draft, -1, access.group)
        draft.chmod(access.mode)
        inode = draft.stat().st_ino
        draft.replace(path)
        draft.parent.rmdir()
    except OSError as error:
        raise _cannot_listen(path, error) from error
    try:
        yield
    finally:
        with suppress(OSError):
            if path.stat().st_ino == inode:  # or else another server has taken the name
                path.unlink()


def _cannot_listen(path: Path, error: OSError) -> MeshpassError:
    return MeshpassError(
        f"cannot listen on the socket {path}: {error.strerror}",
        "Run the agent in a working directory that it may write to.",
    )
