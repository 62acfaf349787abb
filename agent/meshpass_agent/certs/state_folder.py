"""The private folder inside the output folder, which one agent at a time may use."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import make_directory, make_private_directory


def state_folder_of(output: Path) -> Path:
    return output / ".meshpass"


@contextmanager
def sole_use_of(output: Path) -> Iterator[None]:
    """Makes and locks the folders. Those that it made, and that stay empty, are removed again."""
    state = state_folder_of(output)
    missing = [path for path in (state, *state.parents) if not os.path.lexists(path)]
    make_directory(output, 0o755, "--output")
    if not os.access(output, os.W_OK | os.X_OK):
        raise MeshpassError(f"cannot write to {output}", "Check --output, and who owns the folder.")
    make_private_directory(state)
    descriptor = os.open(state, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _lock(descriptor, output)
        try:
            yield
        finally:
            with suppress(OSError):
                for path in missing:
                    path.rmdir()
    finally:
        os.close(descriptor)


def _lock(descriptor: int, output: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise MeshpassError(
            f"another agent is using {output}", "Stop it, or give this one another --output."
        ) from None
    except OSError as error:
        raise MeshpassError(f"cannot lock {output}: {error.strerror}", "Check --output.") from None
