"""Keeps the last good version of each credential that a connected gateway needs."""

import asyncio
from collections.abc import Callable, Set
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import LOOK_SECONDS
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass_istiod.credentials.contents import Fields, key_pair_in, roots_in
from meshpass_istiod.credentials.names import Wanted
from meshpass_istiod.credentials.secrets import Secrets
from meshpass_istiod.credentials.sources import Folder, NotYetError, Source
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.state_directory import StateDirectory

log = get_logger("credentials")

Notify = Callable[[], None]


class _Credential:
    def __init__(self, reader: SpiffeId, sds_name: str) -> None:
        self.resource: Resource | None = None
        self.is_settled = False
        self._reader, self._sds_name, self.wanted = reader, sds_name, Wanted.named(sds_name)
        self._parsed: Fields | None = None
        what = f"the credential {self.wanted.secrets[0]} of {reader}"
        self.outage = Outage(log, f"cannot load {what}", f"loaded {what}")

    def refresh(self, source: Source) -> bool:
        """Returns whether anything is new."""
        before = self.is_settled, self.resource
        try:
            self._load(source)
        except NotYetError:
            return False
        except (MeshpassError, PermissionError) as error:
            if isinstance(error, PermissionError):
                self.resource = None
            kept = f"{error}; its last good version stays in force"
            self.outage.report(kept if self.resource else error)
        self.is_settled = True
        return before != (True, self.resource)

    def _load(self, source: Source) -> None:
        last, self._parsed = self._parsed, None  # so a failure to read ends with a new parse
        for name in self.wanted.secrets:
            if (fields := source.read(self._reader, name)) is not None:
                break
        else:
            raise MeshpassError(f"{source.origin(self._reader, name)} does not exist")
        self._parsed = fields
        if fields != last:
            parse = roots_in if self.wanted.is_roots else key_pair_in
            self.resource = parse(fields, source.origin(self._reader, name), self._sds_name)
            self.outage.clear()


class Credentials:
    def __init__(self, cluster: Cluster | None, state: StateDirectory | None) -> None:
        self._cluster, self._state = cluster, state
        self._wishes: dict[Notify, tuple[SpiffeId, Set[str]]] = {}
        self._held: dict[tuple[SpiffeId, str], _Credential] = {}
        self._wake = asyncio.Event()

    def want(self, notify: Notify, reader: SpiffeId, names: Set[str]) -> None:
        """In place of `notify`'s earlier wish. It is called whenever `table` may have changed."""
        if self._wishes.pop(notify, (reader, frozenset()))[1] != names:
            self._wake.set()
        if names:
            self._wishes[notify] = reader, names

    def table(self, reader: SpiffeId, names: Set[str]) -> Table | None:
        """None until each has been looked for."""
        found = [self._held.get((reader, name)) for name in names]
        if not all(item and item.is_settled for item in found):
            return None
        return Table(
            {item.resource.name: item.resource for item in found if item and item.resource}
        )

    def lacks_any(self, reader: SpiffeId, names: Set[str]) -> bool:
        found = (self._held.get((reader, name)) for name in names)
        return not all(item and item.resource for item in found)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            source = self._source(tasks)
            while True:
                self._wake.clear()
                self._refresh(source)
                await wait_at_most(LOOK_SECONDS if self._held else None, self._wake.wait())

    def _source(self, tasks: asyncio.TaskGroup) -> Source:
        if self._cluster:
            return Secrets(self._cluster, tasks.create_task, self._wake.set)
        assert self._state
        return Folder(self._state.path / "credentials")

    def _refresh(self, source: Source) -> None:
        keys = {(reader, name) for reader, names in self._wishes.values() for name in names}
        self._held = {key: self._held.get(key) or _Credential(*key) for key in keys}
        source.keep_only(
            {(key[0], name) for key, item in self._held.items() for name in item.wanted.secrets}
        )
        changed = {reader for (reader, _), item in self._held.items() if item.refresh(source)}
        for notify, (reader, _) in self._wishes.items():
            if reader in changed:
                notify()
