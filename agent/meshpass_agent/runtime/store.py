"""What the agent keeps across restarts: owner-only, versioned records under configPath.

The store only ever helps. A record that cannot be read or written is reported and ignored.
"""

import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, make_private_directory, read_file, replace_file
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage

log = get_logger("store")

T = TypeVar("T")
Fields = dict[str, Any]

_MAX_RECORD_BYTES = 32 * MIB
_TRIAL = "trial"


class Store:
    """Loads and saves the versioned JSON files of one private folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._outage = Outage(log, "cannot write to the store", "the store can be written again")
        self._unwritten: dict[str, bytes] = {}
        self._writing = threading.RLock()
        self._retry: threading.Timer | None = None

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
            self.report_ignored(path, error)
        except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError):
            self.report_ignored(path, MeshpassError("it is damaged"))
        return None

    def report_ignored(self, path: Path, error: MeshpassError) -> None:
        log.warning("ignoring %s: %s", path, error)

    def save(self, name: str, version: int, fields: Fields) -> None:
        """If it fails, it is tried again each second: the next save may be half a day away."""
        with self._writing:
            self._unwritten[name] = json.dumps({"version": version, **fields}, indent=2).encode()
            self._flush()

    def _flush(self) -> None:
        with self._writing:
            if self._retry:
                self._retry.cancel()
            try:
                self.open()
                for name, content in list(self._unwritten.items()):
                    replace_file(self.folder / name, content, 0o600)
                    del self._unwritten[name]
            except MeshpassError as error:
                self._outage.report(error)
                self._retry = threading.Timer(1, self._flush)
                self._retry.daemon = True
                self._retry.start()
            else:
                self._outage.clear()

    def erase(self, name: str) -> None:
        path = self.folder / name
        try:
            if os.path.lexists(path):
                path.unlink()
        except OSError as error:
            self._outage.report(f"cannot delete {path}: {error.strerror}")

    @property
    def is_written(self) -> bool:
        """Whether every record that was saved is on disk."""
        with self._writing:
            return not self._unwritten

    def is_writable(self) -> bool:
        try:
            self.open()
            replace_file(self.folder / _TRIAL, bytes(MIB // 16), 0o600)
        except MeshpassError:
            return False
        self.erase(_TRIAL)
        return True

    def open(self) -> None:
        make_private_directory(self.folder)
