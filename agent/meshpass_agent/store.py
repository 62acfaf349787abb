"""What the agent keeps across restarts: owner-only, versioned records under configPath.

The store only ever helps. A record that cannot be read or written is reported and passed over.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, make_private_directory, read_file, replace_file
from meshpass._internal.logs import Outage, get_logger

log = get_logger("store")

T = TypeVar("T")
Fields = dict[str, Any]

_MAX_RECORD_BYTES = 32 * MIB


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._outage = Outage(log, "cannot write to the store", "the store can be written again")

    def load(self, name: str, version: int, decode: Callable[[Fields], T]) -> T | None:
        path = self.folder / name
        if not os.path.lexists(path):
            return None
        try:
            self.open()
            fields = json.loads(read_file(path, _MAX_RECORD_BYTES))
            if fields["version"] != version:
                raise MeshpassError(f"it has format version {fields['version']}, not {version}")
            return decode(fields)
        except MeshpassError as error:
            log.warning("ignoring %s: %s", path, error)
        except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError):
            log.warning("ignoring %s: it is damaged", path)
        return None

    def save(self, name: str, version: int, fields: Fields) -> None:
        try:
            self.open()
            content = json.dumps({"version": version, **fields}, indent=2)
            replace_file(self.folder / name, content.encode(), 0o600)
        except MeshpassError as error:
            self._outage.report(error)
        else:
            self._outage.clear()

    def erase(self, name: str) -> None:
        path = self.folder / name
        try:
            if os.path.lexists(path):
                path.unlink()
        except OSError as error:
            self._outage.report(f"cannot delete {path}: {error.strerror}")

    def open(self) -> None:
        make_private_directory(self.folder)
