"""The file that holds Envoy's last configuration. Each call blocks, and caches nothing."""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext

from google.protobuf.message import DecodeError

from meshpass._internal.errors import MeshpassError
from meshpass_agent.runtime.store import Store
from meshpass_agent.xds_proxy.offline.recording import Change

VERSION = 1
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE owner (key TEXT NOT NULL);
    CREATE TABLE types (type_url TEXT PRIMARY KEY, confirmed REAL NOT NULL);
    CREATE TABLE resources (
        type_url TEXT, name TEXT, checksum INTEGER NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (type_url, name)
    );
    PRAGMA user_version = {VERSION};
"""


class OtherOwnerError(MeshpassError):
    """The file is whole, but was written for a proxy with other settings."""


class Database:
    """The SQLite file of xDS resources. `key` names the one proxy that may use it."""

    def __init__(self, store: Store, name: str, key: str) -> None:
        self.path = store.folder / name
        self._store = store
        self.key = key
        self._memory: sqlite3.Connection | None = None  # in the file's place

    @property
    def is_in_memory(self) -> bool:
        return self._memory is not None

    def verify(self) -> dict[str, float]:
        """When each type was last confirmed. Raises unless all is whole, and this proxy's."""
        with self._transaction() as db:
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
                raise MeshpassError(f"it has format version {version}, not {VERSION}")
            if db.execute("SELECT key FROM owner").fetchall() != [(self.key,)]:
                raise OtherOwnerError("it is for another identity, node or xDS variant")
            rows = db.execute("SELECT checksum, type_url, name, body FROM resources")
            is_whole = all(checksum == _checksum(*row) for checksum, *row in rows)
            if not is_whole or db.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise MeshpassError("it is damaged")
            return {url: float(when) for url, when in db.execute("SELECT * FROM types")}

    def load(self, type_url: str) -> dict[str, bytes]:
        with self._transaction() as db:
            return dict(
                db.execute("SELECT name, body FROM resources WHERE type_url = ?", [type_url])
            )

    def get(self, type_url: str, name: str) -> bytes | None:
        with self._transaction() as db:
            query = "SELECT body FROM resources WHERE type_url = ? AND name = ?"
            return next((body for (body,) in db.execute(query, [type_url, name])), None)

    def sizes(self, type_url: str) -> dict[str, int]:
        with self._transaction() as db:
            query = "SELECT name, length(body) FROM resources WHERE type_url = ?"
            return dict(db.execute(query, [type_url]))

    def search(self, type_url: str, prefix: str, part: bytes) -> list[str]:
        """Returns the names with that prefix whose bodies contain `part`, less the prefix."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT name FROM resources WHERE type_url = ? AND name GLOB ? AND instr(body, ?)",
                [type_url, f"{prefix}*", part],
            )
            return [name.removeprefix(prefix) for (name,) in rows]

    def save(
        self, changes: Iterable[Change], confirmed: Mapping[str, float], create: bool = True
    ) -> None:
        with self._transaction(create=create) as db:
            for change in changes:
                _apply(db, change)
            db.executemany("INSERT OR REPLACE INTO types VALUES (?, ?)", confirmed.items())

    def drop(self, type_url: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM resources WHERE type_url = ?", [type_url])
            db.execute("DELETE FROM types WHERE type_url = ?", [type_url])

    def move_to_memory(self, create: bool) -> None:
        """Takes the file's place until `move_to_disk`, and erases it, as it will be out of date."""
        with _reporting_errors():
            memory = sqlite3.connect(":memory:", check_same_thread=False)
            if not create or self.path.exists():
                with closing(self._connect()) as db:
                    # A read fails on another process's lock, where the backup would wait for ever.
                    db.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
                    db.backup(memory)
            if create and not memory.execute("PRAGMA user_version").fetchone()[0]:
                with memory:
                    self._make_tables(memory)
        self.erase()
        self._memory = memory

    def move_to_disk(self) -> None:
        if not self._memory:
            return
        try:
            with _reporting_errors():
                self._erase_file()
                self._create_file()
                with closing(self._connect()) as db:
                    self._memory.backup(db)
        except MeshpassError:
            self._erase_file()
            raise
        self._leave_memory()

    def erase(self) -> None:
        self._leave_memory()
        self._erase_file()

    def _leave_memory(self) -> None:
        if self._memory:
            self._memory.close()
            self._memory = None

    def _erase_file(self) -> None:
        for name in (self.path.name, f"{self.path.name}-journal"):
            self._store.erase(name)

    @contextmanager
    def _transaction(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        with _reporting_errors():
            if is_new := create and not (self._memory or self.path.exists()):
                self._create_file()
            opened = nullcontext(self._memory) if self._memory else closing(self._connect())
            with opened as db, db:
                db.execute("PRAGMA secure_delete = ON")  # it may hold keys
                if is_new:
                    self._make_tables(db)
                yield db

    def _create_file(self) -> None:
        self._store.open()
        os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))

    def _connect(self) -> sqlite3.Connection:
        self._store.open()
        return sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", uri=True)

    def _make_tables(self, db: sqlite3.Connection) -> None:
        db.executescript(_SCHEMA)
        db.execute("INSERT INTO owner VALUES (?)", [self.key])


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MeshpassError(str(error.strerror)) from error
    except (sqlite3.Error, DecodeError, TypeError, ValueError) as error:
        raise MeshpassError(str(error)) from error


def _apply(db: sqlite3.Connection, change: Change) -> None:
    type_url, bodies, removed, only = change
    gone = set(removed)
    if only is not None:
        rows = db.execute("SELECT name FROM resources WHERE type_url = ?", [type_url])
        gone |= {name for (name,) in rows} - only - bodies.keys()
    db.executemany(
        "DELETE FROM resources WHERE type_url = ? AND name = ?", ((type_url, name) for name in gone)
    )
    # A restart brings everything again, and most of it need not be written.
    db.executemany(
        "INSERT INTO resources VALUES (?, ?, ?, ?) ON CONFLICT (type_url, name) DO UPDATE "
        "SET checksum = excluded.checksum, body = excluded.body WHERE body != excluded.body",
        ((type_url, name, _checksum(type_url, name, body), body) for name, body in bodies.items()),
    )


def _checksum(type_url: str, name: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(f"{type_url} {name}".encode()))
