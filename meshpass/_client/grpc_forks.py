"""Refuses a channel that would hang because of a fork."""

import os

from meshpass._internal.errors import MeshpassError

_VARIABLE = "GRPC_ENABLE_FORK_SUPPORT"
_started_in: set[int] = set()  # this process or its ancestors, once they open a channel


def note_grpc_start() -> None:
    """Raises if grpcio ran before a fork that it did not handle. It would ignore every deadline."""
    is_inherited = bool(_started_in - {os.getpid()})
    if is_inherited and os.environ.get(_VARIABLE, "").lower() in ("0", "false", "no"):
        raise MeshpassError(
            f"grpcio was used before this process forked, and {_VARIABLE} is off",
            "Unset it, or make the first call after the fork.",
        )
    _started_in.add(os.getpid())
