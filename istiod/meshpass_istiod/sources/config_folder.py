"""Says which files in a folder are configuration, and which only look like it."""

import os
import re
from pathlib import Path
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_file
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Origin

MAX_FILE_BYTES = 32 * MIB

_SUFFIXES = (".yaml", ".yml", ".json")
# One of those, perhaps with more after it, or a mistyped one, .txt or none.
_CANDIDATE = re.compile(r"\.(ya?ml|json)|\.(y[aml]{1,4}|txt)$|^[^.]*$", re.IGNORECASE)
_DRAFTS = ("~", "#", ".tmp", ".swp")
_RESOURCE = re.compile(rb'apiVersion"?\s*:')
_SEARCHED_BYTES = 64 * 1024


def files_in(directory: Path | None) -> list[Path]:
    """Returns the files to read, and those that may have been meant to be read.

    Names that start with a dot are editors' drafts and a ConfigMap mount's workings.
    """
    if directory is None:
        return []
    paths, visited = [], set()
    for parent, folders, names in os.walk(directory, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # links can form a loop
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths += [
            Path(parent, name)
            for name in names
            if _CANDIDATE.search(name) and not (name.startswith(".") or name.endswith(_DRAFTS))
        ]
    return sorted(paths)


def is_config_file(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def warnings_about_skipped(path: Path) -> list[Diagnostic]:
    """Names a file that is skipped for its suffix, if it seems to hold a resource."""
    try:
        start = read_file(path, MAX_FILE_BYTES)[:_SEARCHED_BYTES]
    except MeshpassError:
        return []
    if not _RESOURCE.search(start.replace(b"\0", b"")):  # UTF-16 has a zero beside each letter
        return []
    message = "this holds a resource, but its name does not end in .yaml, .yml or .json"
    warning = Code.SKIPPED_OBJECT.at(None, (), message, "rename it", effect="skipped")
    return [warning._replace(origin=Origin(str(path), 1))]


def _raise(error: OSError) -> NoReturn:
    raise error
