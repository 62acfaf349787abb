"""Tells an optional mount that is empty from one whose files have the wrong names."""

from pathlib import Path

from meshpass._internal.errors import MeshpassError

_MOST_NAMED = 6


def names_in(folder: Path) -> list[str]:
    """Lists a folder, less what the kubelet and the file system put there. It may be absent."""
    try:
        names = [path.name for path in folder.iterdir()]
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not folder.is_symlink():
            return []
        raise MeshpassError(f"cannot list {folder}: {error.strerror}") from None
    return sorted(name for name in names if not name.startswith(".") and name != "lost+found")


def listing(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
