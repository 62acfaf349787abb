"""The files that an identity is read from, each followed as it changes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from meshpass._internal.files import has_content
from meshpass._internal.followed_files import FollowedFiles
from meshpass_agent.runtime import metrics

T = TypeVar("T")


def followed(paths: Sequence[Path], read: Callable[[], T | None]) -> FollowedFiles[T]:
    files = FollowedFiles(paths, read, on_failure=metrics.FILE_SECRET_FAILURES.add)
    files.load()
    return files


def followed_once_present(paths: Sequence[Path], read: Callable[[], T]) -> FollowedFiles[T]:
    """Files that need not exist. Once they have, their absence is a fault like any other."""
    present = False

    def read_if_present() -> T | None:
        nonlocal present
        present = present or all(map(has_content, paths))
        return read() if present else None

    return followed(paths, read_if_present)
