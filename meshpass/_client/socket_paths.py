"""The system's limit on the path of a Unix socket."""

from pathlib import Path

from meshpass._internal.errors import MeshpassError

_MAX_BYTES = 107


def fits(path: Path) -> bool:
    return len(bytes(path)) <= _MAX_BYTES


def too_long(path: Path, remedy: str) -> MeshpassError:
    return MeshpassError(
        f"the socket path {path} is longer than the system's limit of {_MAX_BYTES} bytes", remedy
    )
