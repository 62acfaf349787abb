"""Tells the world which roots are the mesh's, and tells the operator how the CA stands."""

import asyncio
import socket
from typing import NoReturn

from meshpass._internal import pem
from meshpass._internal.credential import CRL_FILE, ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import Outage, get_logger
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.admin.report import Report
from meshpass_istiod.admin.setup import start_admin
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.ca.cluster_settings import ClusterKeySettings
from meshpass_istiod.ca.config_maps import NamespaceCopies
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.lease import Lease
from meshpass_istiod.state_directory import PUBLISHED_ROOTS, StateDirectory

log = get_logger("ca")

_RETRY_SECONDS = 1


async def start_publishing(parts: Assembly, keys: Keys) -> None:
    settings = ClusterKeySettings(parts.variables)
    # The address tells apart two servers on one host.
    server = f"{settings.pod_name or socket.gethostname()}/{parts.flags.secureGRPCAddr}"
    outlets: list[_RootsFile | _ConfigMaps] = []
    if parts.state:
        outlets.append(roots_file := _RootsFile(parts.state, keys))
        roots_file.write()  # at start, a failure is fatal
    if parts.cluster and parts.settings.has_ca:
        outlets.append(_ConfigMaps(parts.cluster, keys, settings, server))
    parts.run(*(outlet.run() for outlet in outlets))

    def report() -> Report:
        return Report.of(server, keys, (outlet.problem for outlet in outlets), parts.clock.now())

    await start_admin(parts, report)


class _RootsFile:
    def __init__(self, state: StateDirectory, keys: Keys) -> None:
        self._state = state
        self._roots = keys.roots
        self._outage = Outage(log, "publishing", f"{PUBLISHED_ROOTS} is written again")

    @property
    def problem(self) -> str | None:
        return self._outage.reason

    def write(self) -> None:
        if self._roots.value:
            with self._state.writing():
                self._state.publish(PUBLISHED_ROOTS, pem.encode(self._roots.value))

    async def run(self) -> NoReturn:
        while True:
            written = self._roots.value
            try:
                self.write()
            except MeshpassError as error:
                self._outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._outage.clear()
                await self._roots.changed_from(written)


class _ConfigMaps:
    def __init__(
        self, cluster: Cluster, keys: Keys, settings: ClusterKeySettings, server: str
    ) -> None:
        self._keys = keys
        self._roots, self._crls = Watched(""), Watched("")
        self._copies = [
            NamespaceCopies(cluster, settings.roots_map, ROOTS_FILE, self._roots),
            NamespaceCopies(cluster, settings.crls_map, CRL_FILE, self._crls),
        ]
        # Named for what it guards, so that only those who write the same ConfigMap take turns.
        name = f"meshpass-{settings.roots_map}"
        self._lease = Lease(
            cluster.api, cluster.own_namespace, name, server, settings.lease_seconds
        )

    @property
    def problem(self) -> str | None:
        problems = (self._lease.outage.reason, *(copies.problem for copies in self._copies))
        return "; ".join(filter(None, problems)) or None

    async def run(self) -> None:
        await self._keys.roots.wait_for(bool)  # a replica with nothing to publish must not lead
        await first_of(
            at_each_change(self._encode, self._keys.roots, self._keys.issuer),
            self._lease.lead(lambda: first_of(*(copies.run() for copies in self._copies))),
        )

    def _encode(self) -> None:
        issuer = self._keys.issuer.value
        self._roots.set(pem.encode(self._keys.roots.value).decode())
        self._crls.set(pem.encode(issuer.crls if issuer else ()).decode())
