"""Tells the user which optional extra a command needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from meshpass._internal.errors import MeshpassError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that only `meshpass[extra]` satisfies."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MeshpassError(
            f"this command needs the '{extra}' extra, and {error.name} is not installed",
            f"Install Meshpass with it: in a checkout, pip install '.[{extra}]'.",
        ) from error
