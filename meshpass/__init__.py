"""Gives a Python program its mesh identity, for mutual TLS without a proxy.

The names here are the public API, which docs/reference/python-api.md describes. `_client/`
implements it, and `_internal/` holds the code that the agent, istiod and the CLI share.
"""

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
