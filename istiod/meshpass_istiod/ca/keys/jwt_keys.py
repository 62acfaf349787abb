"""Follows the JWT keys that the replicas share, rotates them, and publishes their public halves."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from meshpass._internal.clock import GLANCE_SECONDS, format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwks import PublicKey, encode_jwks
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.ca.keys.jwt_keyring import Epochs, JwtKey, JwtKeyring, KeyPolicy, new_key
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.kube import kinds
from meshpass_istiod.storage.documents import Content, DocumentLocation, SharedDocument

log = get_logger("ca")

# Certificates and xDS must go on under a role that was written before this Secret existed.
PLACE = DocumentLocation(kinds.SECRETS, "meshpass-jwt-keys", "jwt-keys.json", drains=False)

PublishedJwtKeys = Watched[tuple[PublicKey, ...] | None]  # None until they are read


class JwtKeys:
    """Any replica may write the next key, as the document takes one writer at a time."""

    def __init__(
        self,
        document: SharedDocument,
        keys: Keys,
        policy: KeyPolicy,
        trust_domain: str,
        now: Callable[[], float],
        published: PublishedJwtKeys,
    ) -> None:
        self.published = published
        self.foreign: Watched[Mapping[str, Sequence[PublicKey]]] = Watched({})  # by trust domain
        self.mesh_roots = Watched(keys.mesh_roots.value)  # the CA's, with the JWT keys added
        self.outage = Outage(log, "cannot keep the JWT keys", "the JWT keys are up to date")
        self._document, self._keys, self._policy = document, keys, policy
        self._trust_domain, self._now = trust_domain, now
        self._stored: Watched[JwtKeyring | None] = Watched(None)  # the last good one
        self._fault: Watched[MeshpassError | None] = Watched(None)
        self._spare = ""  # is kept after a failed write, as an RSA key is slow to make

    def signer(self) -> JwtKey | None:
        if (stored := self._stored.value) is None or self._keys.why_unready():
            return None
        now = self._now()
        return stored.in_force(now, self._epochs).signer(now)

    def why_unready(self) -> str | None:
        """Only the first attempt is waited for, as certificates must not depend on these keys."""
        is_settled = self.published.value or self.outage.reason or self._keys.why_unready()
        return None if is_settled else "loading the JWT keys"

    async def run(self) -> None:
        await first_of(self._document.follow(self._take), self._maintain(), self.publish())

    async def publish(self) -> NoReturn:
        """An istiod that is not the CA runs only this."""
        await at_each_change(self._publish, self._keys.mesh_roots, self._stored, self.foreign)

    @property
    def _epochs(self) -> Epochs:
        keyring = self._keys.keyring.value
        return Epochs(keyring.rotation.id, keyring.compromised_at) if keyring else Epochs()

    def _take(self, content: Content | MeshpassError) -> None:
        try:
            if isinstance(content, MeshpassError):
                raise content
            self._stored.set(JwtKeyring.parse(content, self._document.origin))
            self._fault.set(None)
        except MeshpassError as error:
            self._fault.set(error)

    def _publish(self) -> None:
        roots, stored = self._keys.mesh_roots.value, self._stored.value
        if stored is not None and roots.trusted:
            keys = stored.in_force(self._now(), self._epochs).keys
            self.published.set(tuple(key.loaded.public for key in keys))
        if (own := self.published.value) is not None or self.foreign.value:
            every = {**self.foreign.value, self._trust_domain: own or ()}
            bundles = tuple((name, encode_jwks(every[name])) for name in sorted(every))
            roots = roots._replace(jwt_bundles=bundles)
        self.mesh_roots.set(roots)

    async def _maintain(self) -> NoReturn:
        await self._keys.roots.wait_for(bool)  # the keyring says which keys are void
        changed = asyncio.Event()
        with (
            self._stored.waking(changed),
            self._fault.waking(changed),
            self._keys.keyring.waking(changed),
        ):
            while True:
                changed.clear()
                try:
                    await self._update_if_due()
                    self.outage.clear()
                except MeshpassError as error:
                    self.outage.report(error)
                    self._publish()  # a key ends on time, though that cannot be stored
                await wait_at_most(GLANCE_SECONDS, changed.wait())

    async def _update_if_due(self) -> None:
        if fault := self._fault.value:
            raise fault.with_traceback(None)
        if (seen := self._stored.value) is None:
            return
        now, epochs, policy = self._now(), self._epochs, self._policy
        if not self._spare and seen.needs_key(now, epochs, policy):
            self._spare = await asyncio.to_thread(new_key, policy.algorithm)
        if (after := seen.maintained(now, epochs, policy, self._spare)) == seen:
            return

        def change(content: Content) -> Content:
            nonlocal after
            before = JwtKeyring.parse(content, self._document.origin)
            after = before.maintained(now, epochs, policy, self._spare)
            return None if after == before else after.encode()

        if epochs != self._epochs:
            return  # a rotation began meanwhile, and has woken the next attempt
        await self._document.update(change)
        for key in after.keys:
            if key.key == self._spare:
                start = format_time(key.signs_from)
                log.info(
                    "published the JWT key %s, which signs from %s", key.loaded.public.id, start
                )
        self._spare = ""
        if self._stored.value is seen:  # or the watch has brought one that may be newer
            self._stored.set(after)
