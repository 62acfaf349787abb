"""The self-signed root of a mesh in a cluster, kept in Istio's Secret.

Each write is a create, or an update of the version that was read. So the API server picks one
winner among replicas, and a crash leaves all of a write or none. A root is used only once it has
been read back.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NoReturn

from meshpass._internal import pem
from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.credential import ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import wait_at_most
from meshpass_istiod.ca.keys.cluster_settings import DEFAULT_ROOTS_MAP, ClusterKeySettings
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.keys import KeyringSource
from meshpass_istiod.ca.keys.root_secret_format import (
    CACERTS,
    ROOT_SECRET,
    copy_of,
    is_generated,
    keyring_in,
    secret_of,
    with_keyring,
)
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import ApiError, Json
from meshpass_istiod.kube.cluster import Cluster

log = get_logger("ca")

_LONGEST_RETRY = 3
_DEFAULT_ISTIOD = {"app": "istiod", "istio.io/rev": "default"}


class SecretRoot(KeyringSource):
    """Keeps the keyring in the cluster's Secret, which it creates for a new mesh."""

    def __init__(
        self,
        cluster: Cluster,
        settings: ClusterKeySettings,
        create: Callable[[], Issuer],
        clock: Clock,
    ) -> None:
        self._api, self._namespace = cluster.api, cluster.own_namespace
        self._pods = cluster.pods
        self._create = create
        self._clock = clock
        self._roots_map = settings.roots_map
        self._name = CACERTS if settings.creates_cacerts else ROOT_SECRET
        self._last_good: Json | None = None
        self._unstored: Issuer | None = None
        self._outage = Outage(log, "the root's Secret", "the root's Secret is in order")
        self._changed = asyncio.Event()
        self._watches = [
            cluster.watch(kinds.SECRETS, _version_of, namespace=self._namespace, name=name)
            for name in (ROOT_SECRET, CACERTS)
        ]
        for watch in self._watches:
            watch.on_change(lambda _: self._changed.set())
        super().__init__(self._origin_of(self._name))

    @property
    def problem(self) -> str | None:
        outages = (self._outage, *(watch.outage for watch in self._watches))
        return next((outage.reason for outage in outages if outage.reason), None)

    async def run(self) -> NoReturn:
        backoff = Backoff(0.1, _LONGEST_RETRY)
        while True:
            self._changed.clear()
            delay = None
            try:
                await self._load()
                self._outage.clear()
                backoff.reset()
            except MeshpassError as error:
                self._outage.report(error)
                delay = backoff.next_delay()
            await wait_at_most(delay, self._changed.wait())

    async def change(self, change: Callable[[Keyring], Keyring]) -> None:
        def changed(secret: Json) -> Json | None:
            after = change(before := keyring_in(secret, self.origin, self._clock.now()))
            return None if after == before else with_keyring(secret, after)

        await self._api.update(kinds.SECRETS.path(self._namespace, self._name), changed)

    async def _load(self) -> None:
        # First, as a root is published only after its Secret exists: a replica that is making
        # both just now must not look like a mesh that has lost its Secret.
        published = await self._roots_in(self._roots_map)
        secret, cacerts = await self._read(ROOT_SECRET), await self._read(CACERTS)
        if not secret and cacerts and is_generated(cacerts):
            secret, cacerts = cacerts, None
        if not secret and not cacerts:
            secret = await self._make(published)
        if secret:
            origin = self._origin_of(secret["metadata"]["name"])
            keyring = keyring_in(secret, origin, self._clock.now())
            # Beside cacerts, this one may be a leftover that no workload trusts.
            if not cacerts or _is_among(keyring.signer, published):
                self._take(keyring, secret)
        if cacerts:
            raise MeshpassError(
                f"{self._origin_of(CACERTS)} exists, and istiod is not signing with it",
                "Mount it at ROOT_CA_DIR and restart istiod, or delete it.",
            )

    async def _make(self, published: bytes) -> Json:
        """Creates the Secret, and returns the one that is there afterwards, whoever made it."""
        held = self.latest.value
        if held and self._last_good and (not published or _is_among(held, published)):
            secret, outcome = copy_of(self._last_good), "%s was deleted, and has been put back"
        elif observer := self._roots_map if published else await self._neighbours_map():
            raise MeshpassError(
                f"{self.origin} is missing, though the ConfigMap "
                f"{self._namespace}/{observer} shows that a mesh exists",
                "Restore it from a backup, or delete that ConfigMap to start a new mesh.",
            )
        else:
            # It is kept for the next try, or each would leave another key in the HSM.
            self._unstored = self._unstored or await asyncio.to_thread(self._create)
            secret, outcome = secret_of(self._unstored, self._name), "made a new root in %s"
        try:
            made = await self._api.call("POST", kinds.SECRETS.path(self._namespace), secret)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            found = await self._api.call("GET", kinds.SECRETS.path(self._namespace, self._name))
            await self._discard_key_unless_in(found)
            return found
        (log.warning if held else log.info)(outcome, self.origin)
        return made

    async def _discard_key_unless_in(self, secret: Json) -> None:
        """Another replica has made the root first, so this one's would litter the HSM."""
        root, self._unstored = self._unstored, None
        if root and root.hsm_key:
            stored = keyring_in(secret, self.origin, self._clock.now())
            if root.certificate not in (*stored.issuer.roots, *stored.retired):
                with suppress(MeshpassError):
                    await asyncio.to_thread(root.hsm_key.destroy)

    def _take(self, keyring: Keyring, secret: Json) -> None:
        last, self._unstored = self.latest.value, None
        self._last_good, self._name = secret, secret["metadata"]["name"]
        self.origin = self._origin_of(self._name)
        is_by_hand = not keyring.rotation.id
        if last and is_by_hand and last.key.public_key() != keyring.signer.key.public_key():
            log.warning("%s has another key: workloads under the old root are cut off", self.origin)
        self.adopt(keyring)

    async def _read(self, name: str) -> Json | None:
        return await self._api.get_if_present(kinds.SECRETS.path(self._namespace, name))

    async def _neighbours_map(self) -> str | None:
        """The default revision would take a new Secret in its namespace for its own."""
        if self._roots_map == DEFAULT_ROOTS_MAP:
            return None
        await self._pods.synced.wait()
        is_here = any(
            namespace == self._namespace and pod.labels.items() >= _DEFAULT_ISTIOD.items()
            for (namespace, _), pod in self._pods.items.items()
        )
        return DEFAULT_ROOTS_MAP if is_here and await self._roots_in(DEFAULT_ROOTS_MAP) else None

    async def _roots_in(self, name: str) -> bytes:
        path = kinds.CONFIG_MAPS.path(self._namespace, name)
        found = await self._api.get_if_present(path) or {}
        return str(found.get("data", {}).get(ROOTS_FILE, "")).strip().encode()

    def _origin_of(self, name: str) -> str:
        return f"the Secret {self._namespace}/{name}"


def _version_of(secret: Json) -> str:
    return str(secret["metadata"]["resourceVersion"])


def _is_among(root: Issuer, published: bytes) -> bool:
    """Compares by key, as a renewed root is the same root."""
    try:
        keys = map(pem.public_key_of, pem.parse_certificates(published, ""))
        return pem.public_key_of(root.anchor) in keys
    except MeshpassError:
        return False
