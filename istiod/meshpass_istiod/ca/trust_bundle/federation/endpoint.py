"""This mesh's SPIFFE bundle endpoint, from which other trust domains fetch its keys."""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import NoReturn

import msgspec
from aiohttp import web

from meshpass._internal.clock import Clock
from meshpass._internal.credential import Certificates
from meshpass._internal.jwks import PublicKey
from meshpass._internal.tasks import wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.ca.trust_bundle.federation.store import FederationRecord, FederationStore
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle

_RETRY_SECONDS = 2


def endpoint_id(trust_domain: str) -> str:
    """No workload can get this id, as it has no namespace or service account."""
    return f"spiffe://{trust_domain}/meshpass/bundle-endpoint"


class BundleEndpoint:
    """Serves the mesh's own roots and JWT keys. Extra and federated roots are left out."""

    def __init__(
        self,
        roots: Watched[Certificates],
        jwt_keys: Watched[tuple[PublicKey, ...] | None],
        refresh_hint: int,
        store: FederationStore,
        clock: Clock,
    ) -> None:
        self._roots, self._jwt_keys, self._hint = roots, jwt_keys, refresh_hint
        self._store, self._clock = store, clock
        self._encoded: tuple[Sequence[object], bytes] = ((), b"")

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._answer)]

    async def run(self) -> NoReturn:
        """Numbers each new content in the store, so that all replicas give it one sequence."""
        self._store.open()
        changed = asyncio.Event()
        with self._roots.waking(changed), self._jwt_keys.waking(changed):
            while True:
                changed.clear()
                is_stored = not self._bundle() or await self._store.update(self._numbered)
                await wait_at_most(None if is_stored else _RETRY_SECONDS, changed.wait())

    def _bundle(self) -> SpiffeBundle | None:
        """A bundle that lacked some keys would make its readers drop them."""
        roots, jwt_keys = self._roots.value, self._jwt_keys.value
        if not roots or jwt_keys is None:
            return None
        return SpiffeBundle(roots, jwt_keys, None, self._hint)

    def _numbered(self, record: FederationRecord) -> FederationRecord:
        if not (bundle := self._bundle()) or record.own_digest == (digest := _digest_of(bundle)):
            return record
        # By the clock, so that the sequence still grows after a backup has been restored.
        sequence = max(record.own_sequence + 1, int(self._clock.now()))
        return msgspec.structs.replace(record, own_digest=digest, own_sequence=sequence)

    async def _answer(self, _: web.Request) -> web.Response:
        if not (bundle := self._bundle()):
            raise web.HTTPServiceUnavailable(text="the mesh's keys are not loaded yet\n")
        record = self._store.latest.value
        if self._encoded[0] != (bundle, record):
            # New keys never wait for their number, which the standard lets a bundle omit.
            is_numbered = record and record.own_digest == _digest_of(bundle)
            sequence = record.own_sequence if record and is_numbered else None
            self._encoded = (bundle, record), bundle._replace(sequence=sequence).encode()
        return web.Response(body=self._encoded[1], content_type="application/json")


def _digest_of(bundle: SpiffeBundle) -> str:
    return hashlib.sha256(bundle.encode()).hexdigest()
