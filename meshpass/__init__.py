"""Meshpass for Python programs."""

from meshpass._internal.errors import MeshpassError

__all__ = ["MeshpassError", "__version__"]
__version__ = "0.1.0"
