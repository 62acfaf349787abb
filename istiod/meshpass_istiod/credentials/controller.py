"""Follows each credential that a connected gateway needs."""

import asyncio
from collections.abc import Callable, Iterator, Set
from typing import NoReturn

from meshpass._internal.expiry import Expiry
from meshpass._internal.followed_files import LOOK_SECONDS
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.xds.table import Table
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.check import NOBODY, CredentialCheck
from meshpass_istiod.credentials.client_ca_sources import PLACE, ClientCaSources
from meshpass_istiod.credentials.credential import GatewayCredential
from meshpass_istiod.credentials.secrets import Secrets
from meshpass_istiod.credentials.sources import CredentialSource, Folder
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.storage.documents import ClusterDocument, FileDocument, SharedDocument
from meshpass_istiod.storage.state_directory import StateDirectory

Notify = Callable[[], None]
Reading = tuple[SpiffeId, str]  # an account, or NOBODY, and the SDS name that it asks for


class Credentials:
    """Loads the credentials that connected gateways need, and tells their streams of changes."""

    def __init__(
        self,
        cluster: Cluster | None,
        state: StateDirectory | None,
        reserved: Callable[[], IstiodKeys] = IstiodKeys,
    ) -> None:
        self._cluster, self._state, self._reserved = cluster, state, reserved
        self._wishes: dict[Notify, tuple[SpiffeId, Set[str]]] = {}
        self._held: dict[tuple[SpiffeId, str], GatewayCredential] = {}
        self._followed: dict[Notify, Set[Reading]] = {}
        self._checks: dict[Reading, CredentialCheck] = {}
        self._wake = asyncio.Event()

    def follow(self, notify: Notify, names: Set[Reading]) -> None:
        """Sets the credentials that `notify` asks `fault_of` about. It hears of changes."""
        if self._followed.pop(notify, frozenset()) != names:
            self._wake.set()
        if names:
            self._followed[notify] = names

    def fault_of(self, name: str, reader: SpiffeId = NOBODY) -> str | None:
        """Says why a followed credential is unusable: "" if it is fine, None if not yet known."""
        return check.fault if (check := self._checks.get((reader, name))) else None

    def want(self, notify: Notify, reader: SpiffeId, names: Set[str]) -> None:
        """Sets the names that `notify` needs. It is called whenever `table` may have changed."""
        if self._wishes.pop(notify, (reader, frozenset()))[1] != names:
            self._wake.set()
        if names:
            self._wishes[notify] = reader, names

    def table(self, reader: SpiffeId, names: Set[str]) -> Table | None:
        """Returns the SDS resources with those names, or None until each has been looked up."""
        found = [self._held.get((reader, name)) for name in names]
        if not all(item and item.is_settled for item in found):
            return None
        return Table(
            {item.resource.name: item.resource for item in found if item and item.resource}
        )

    def lacks_any(self, reader: SpiffeId, names: Set[str]) -> bool:
        found = (self._held.get((reader, name)) for name in names)
        return not all(item and item.is_usable for item in found)

    def expiries(self) -> Iterator[Expiry]:
        for item in self._held.values():
            yield from item.expiries

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            source, record = self._source(tasks)
            ca_sources = ClientCaSources(record)
            tasks.create_task(ca_sources.run())
            while True:
                self._wake.clear()
                self._refresh(source, ca_sources)
                pause = LOOK_SECONDS if self._held or self._checks else None
                await wait_at_most(pause, self._wake.wait())

    def _source(self, tasks: asyncio.TaskGroup) -> tuple[CredentialSource, SharedDocument]:
        if cluster := self._cluster:
            record = ClusterDocument(cluster.api, cluster.own_namespace, PLACE)
            return Secrets(cluster, tasks.create_task, self._wake.set), record
        assert self._state
        return Folder(self._state.path / "credentials"), FileDocument(self._state, PLACE.key)

    def _refresh(self, source: CredentialSource, ca_sources: ClientCaSources) -> None:
        keys = {(reader, name) for reader, names in self._wishes.values() for name in names}
        for key in self._held.keys() - keys:
            self._held[key].outage.forget()
        self._held = {
            key: self._held.get(key) or GatewayCredential(*key, ca_sources) for key in keys
        }
        followed = {name for names in self._followed.values() for name in names}
        self._checks = {key: self._checks.get(key) or CredentialCheck(*key) for key in followed}
        source.keep_only(
            {(key[0], name) for key, item in self._held.items() for name in item.wanted.secrets}
            | {(key[0], item.wanted.secrets[0]) for key, item in self._checks.items()}
        )
        reserved, now = self._reserved(), asyncio.get_running_loop().time()
        changed = {key[0] for key, x in self._held.items() if x.refresh(source, reserved, now)}
        for notify, (reader, _) in self._wishes.items():
            if reader in changed:
                notify()
        judged = {name for name, item in self._checks.items() if item.refresh(source, reserved)}
        for notify, names in self._followed.items():
            if not judged.isdisjoint(names):
                notify()
