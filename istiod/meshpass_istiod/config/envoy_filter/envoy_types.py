"""Finds one of Envoy's protos by its name.

Each package is imported when a patch first names it, so a mesh pays only for what it uses.
"""

import pkgutil
import re
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from google.protobuf import descriptor_pool, message_factory

_NAME = re.compile(r"((?:envoy|xds|udpa)(?:\.[a-z][a-z0-9_]*)*\.v\d\w*)(?:\.[A-Z]\w*)+", re.ASCII)
_LONGEST_NAME = 200  # an import recurses once for each dot
_WELL_KNOWN = ("duration", "empty", "struct", "wrappers")
_ISTIOS = re.compile(r"(io\.)?istio\.|stats\.|envoy\.tcp\.metadataexchange\.")


def message_class(name: str) -> Any:
    """Returns None if the installed protos lack the type."""
    return _imported(name) if name.isascii() and len(name) <= _LONGEST_NAME else None


@lru_cache(1024)
def _imported(name: str) -> Any:
    if name.startswith("google.protobuf."):
        for module in _WELL_KNOWN:
            import_module(f"google.protobuf.{module}_pb2")
    elif parts := _NAME.fullmatch(name):
        with suppress(ImportError):
            for found in pkgutil.iter_modules(getattr(import_module(parts[1]), "__path__", [])):
                if found.name.endswith("_pb2"):
                    import_module(f"{parts[1]}.{found.name}")
    else:
        return None
    try:
        return message_factory.GetMessageClass(
            descriptor_pool.Default().FindMessageTypeByName(name)
        )
    except KeyError:
        return None


def why_envoy_lacks(name: str) -> str:
    """Returns "" unless Envoy is known to refuse the type."""
    if _ISTIOS.match(name):
        return f"{name} is an extension that only Istio's build of Envoy has"
    if name.startswith("envoy.") and re.search(r"\.v2(alpha\d*)?\.[A-Z]", name):
        return f"{name} is of Envoy's v2 API, which it no longer has; use the v3 type"
    return ""
