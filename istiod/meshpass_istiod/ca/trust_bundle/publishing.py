"""Publishes the trust bundle: as a file in the state directory, and as ConfigMaps."""

import asyncio
from typing import NoReturn

from meshpass._internal import pem
from meshpass._internal.credential import CRL_FILE, ROOTS_FILE, Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.ca.keys.cluster_settings import ClusterKeySettings
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.trust_bundle.config_maps import NamespaceCopies
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.storage.state_directory import PUBLISHED_ROOTS, StateDirectory

log = get_logger("ca")

_RETRY_SECONDS = 1


class RootsFile:
    """Keeps the trust bundle current in a world-readable file of the state directory."""

    def __init__(self, state: StateDirectory, keys: Keys) -> None:
        self._state = state
        self._roots = keys.roots
        self._outage = Outage(log, "publishing", f"{PUBLISHED_ROOTS} is written again", "write")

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


class ConfigMaps:
    """Keeps the trust bundle and the CRLs current in every namespace."""

    def __init__(self, cluster: Cluster, keys: Keys, settings: ClusterKeySettings) -> None:
        self._keys = keys
        self._roots, self._crls = Watched(""), Watched("")
        self._copies = [
            NamespaceCopies(cluster, settings.roots_map, ROOTS_FILE, self._roots),
            NamespaceCopies(cluster, settings.crls_map, CRL_FILE, self._crls),
        ]

    @property
    def problem(self) -> str | None:
        return "; ".join(filter(None, (copies.problem for copies in self._copies))) or None

    def lagging(self) -> dict[str, str]:
        """The namespaces that lack the present roots, each with why it cannot be written, or ""."""
        return self._copies[0].lagging(pem.encode(self._roots_in_force()).decode())

    def _roots_in_force(self) -> Certificates:
        """The keyring's, as `Keys.roots` follows a rotation's step a moment later."""
        keyring = self._keys.keyring.value
        return keyring.issuer.roots if keyring else self._keys.roots.value

    async def run(self) -> None:
        roots, crls = self._copies

        async def publish_crls() -> None:
            """While this replica has no good CRLs, the copies are the last good ones."""
            await self._keys.issuer.wait_for(lambda issuer: not (issuer and issuer.lacks_crls))
            self._encode()
            await crls.run()

        await first_of(
            at_each_change(self._encode, self._keys.roots, self._keys.issuer),
            roots.run(),
            publish_crls(),
        )

    def _encode(self) -> None:
        issuer = self._keys.issuer.value
        self._roots.set(pem.encode(self._keys.roots.value).decode())
        self._crls.set(pem.encode(issuer.crls if issuer else ()).decode())
