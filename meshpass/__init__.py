"""Meshpass for Python programs: see docs/reference/python-api.md."""

from typing import TYPE_CHECKING

from meshpass._internal.errors import MeshpassError

if TYPE_CHECKING:
    from meshpass._client.identity import Identity

__all__ = ["Identity", "MeshpassError", "__version__"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    # The daemons import this package too, and `meshpass-agent wait` must not pay for gRPC.
    if name == "Identity":
        from meshpass._client.identity import Identity

        return Identity
    raise AttributeError(f"module 'meshpass' has no attribute {name!r}")
