"""The agent's store, as the agent would read it at its next start."""

import asyncio
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from meshpass._internal.clock import SystemClock, format_time
from meshpass._internal.credential import KeyPair
from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_file, stamp_of
from meshpass._internal.xds import type_urls
from meshpass_agent.doctor.findings import STORE, DoctorFinding
from meshpass_agent.doctor.sidecar import ExaminedSidecar
from meshpass_agent.identity import kept
from meshpass_agent.pki.trust import Learned, Trust
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.xds_proxy.offline.archive import FILE_NAME, Archive
from meshpass_agent.xds_proxy.offline.database import Database, OtherOwnerError

_MAX_BYTES = 512 * MIB
_READINGS, _PAUSE_SECONDS = 60, 0.05
_DELETE = "Delete it, and restart the agent while the control plane is up."


class ReadOnlyStore(Store):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.ignored: list[tuple[str, MeshpassError]] = []  # each finding's text, and its cause

    def report_ignored(self, path: Path, error: MeshpassError) -> None:
        self.ignored.append((f"ignoring {path}: {error}", error))

    def open(self) -> None:
        pass

    def erase(self, name: str) -> None:
        pass


class _DatabaseInMemory(Database):
    """A reader of the file itself would hold up the agent's writes, or roll one back."""

    @contextmanager
    def _transaction(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(":memory:")) as db:
                db.deserialize(self._between_writes())
                yield db
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise MeshpassError(str(error)) from error

    def _between_writes(self) -> bytes:
        journal = self.path.with_name(f"{self.path.name}-journal")
        for _ in range(_READINGS):
            before, was_quiet = stamp_of(self.path), is_absent(journal)
            if not (content := read_file(self.path, _MAX_BYTES)):
                raise MeshpassError("it is empty")
            if was_quiet and is_absent(journal) and stamp_of(self.path) == before:
                return content
            time.sleep(_PAUSE_SECONDS)
        raise _UnsettledError


class _UnsettledError(Exception):
    pass


class _ReadOnlyArchive(Archive):
    @cached_property
    def _database(self) -> Database:
        return _DatabaseInMemory(self._store, FILE_NAME, super()._database.key)


def learned_trust(plan: StartPlan, store: Store | None = None) -> Trust:
    """Reads the trust bundle that the agent has stored.

    After a rotation, the root that verifies istiod may be in the store alone.
    """
    configured = plan.configured_roots()
    if _is_foreign(plan):
        return Trust(Learned())
    return Trust(kept.KeptRoots(store or ReadOnlyStore(plan.config.store_path), configured).load())


def kept_pair(plan: StartPlan) -> KeyPair | None:
    if _is_foreign(plan) or not plan.config.identity.keep_credential:
        return None
    issued = kept.load_credential(ReadOnlyStore(plan.config.store_path))
    return issued.credential.pair if issued else None


def check_store(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    plan, folder = sidecar.plan, sidecar.config.store_path
    if _is_foreign(plan):
        yield STORE.fail(
            f"{folder} is not a folder of this program's user",
            "Run this as the agent's user. If you did, delete it.",
        )
        return
    store = ReadOnlyStore(folder)
    learned_trust(plan, store)
    issued = kept.load_credential(store) if plan.config.identity.keep_credential else None
    yield from (STORE.fail(warning, _DELETE) for warning, _ in store.ignored)
    if issued and not issued.credential.pair.is_valid_at(time.time()):
        end = format_time(issued.credential.pair.expiry)
        fault = f"the certificate kept in {folder} is not valid now; its end is {end}"
        yield STORE.warn(fault, "Start the agent while the CA is up.")
    yield _check_archive(sidecar, ReadOnlyStore(folder))


def _check_archive(sidecar: ExaminedSidecar, store: ReadOnlyStore) -> DoctorFinding:
    config, path = sidecar.config, store.folder / FILE_NAME
    if not config.runs_generated_bootstrap:
        return STORE.skip("only the agent's own Envoy, on its bootstrap, starts from the store")
    if not config.proxy.store_max_age:
        return STORE.skip("MESHPASS_STORE_MAX_AGE is 0")
    if is_absent(path):
        return STORE.skip(f"{path} is written once Envoy has had its configuration")
    archive = _ReadOnlyArchive(sidecar.plan, store, SystemClock(), HeapTrimmer())
    try:
        asyncio.run(archive.open())
    except _UnsettledError:
        return STORE.skip(f"a write to {path} is under way, or will be undone at the next start")
    for warning, error in store.ignored:
        if isinstance(error, OtherOwnerError):
            return STORE.warn(warning, "If the settings have not changed, give the agent's flags.")
        return STORE.fail(warning, _DELETE)
    confirmed = [archive.fresh().get(url, 0) for url in (type_urls.CLUSTER, type_urls.LISTENER)]
    if not all(confirmed):
        return STORE.warn(
            f"{path} has no clusters and listeners that are within MESHPASS_STORE_MAX_AGE",
            "Run the agent while discovery is up.",
        )
    age = format_duration(max(time.time() - min(confirmed), 0))
    return STORE.ok(f"{path} is whole, and was last confirmed {age} ago")


def _is_foreign(plan: StartPlan) -> bool:
    folder = plan.config.store_path
    if not os.path.lexists(folder):
        return False
    return not stat.S_ISDIR((status := folder.lstat()).st_mode) or status.st_uid != os.geteuid()
