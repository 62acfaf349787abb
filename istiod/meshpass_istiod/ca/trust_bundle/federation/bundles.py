"""Files the keys of each entry of `caCertificates` under its own trust domains, for agents."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NoReturn

import msgspec
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from meshpass._internal.clock import Clock
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass._internal.federation import Federation
from meshpass._internal.jwks import MOST_KEYS, PublicKey
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass._internal.watched import Watched
from meshpass_istiod.authn.urls import Network
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots
from meshpass_istiod.ca.trust_bundle.federation.endpoint_client import fetch_bundle
from meshpass_istiod.ca.trust_bundle.federation.follower import EndpointFollower
from meshpass_istiod.ca.trust_bundle.federation.store import FederationRecord, FederationStore
from meshpass_istiod.config.mesh.ca_certificates import CertificateData
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle

# All fetched bundles share these evenly, so that no trust domain can break the others' traffic.
# A TLS server lists its roots' subjects in 64 KiB, and the store is one ConfigMap.
_SUBJECT_BYTES, _TOTAL_BYTES = 32 * 1024, 900 * 1024
_RETRY_SECONDS = 2


class FederatedBundles(Collector):
    """Follows the entries' endpoints, and adds their roots to the trust bundle."""

    def __init__(
        self,
        mesh: Watched[MeshConfig],
        own: Watched[MeshRoots],
        jwt_keys: Watched[Mapping[str, Sequence[PublicKey]]],
        store: FederationStore,
        allowed: Sequence[Network],
        clock: Clock,
    ) -> None:
        """It sets `jwt_keys` to those of the other trust domains."""
        # It stays empty until the stored bundles are read, or agents would drop theirs.
        self.mesh_roots = Watched(MeshRoots())
        self._mesh, self._own, self._jwt_keys, self._store = mesh, own, jwt_keys, store
        self._allowed, self._clock = allowed, clock
        self._followers: dict[CertificateData, EndpointFollower] = {}
        self._changed, self._is_store_due = asyncio.Event(), asyncio.Event()
        self._is_loaded = False

    def why_unready(self) -> str | None:
        return None if self._is_loaded else "loading the federated bundles"

    def problems(self) -> list[str]:
        failing = (item for item in self._followers.values() if item.outage.reason)
        return [
            *(f"cannot refresh the bundle of {x.names}: {x.outage.reason}" for x in failing),
            *filter(None, (outage.reason for outage in self._store.outages)),
        ]

    def collect(self) -> Iterator[Metric]:
        family = GaugeMetricFamily(
            "meshpass_federation_refresh_timestamp_seconds",
            "When this replica last fetched a trust domain's bundle, or 0.",
            labels=["trust_domain"],
        )
        latest_first = sorted(self._followers.values(), key=lambda item: -item.last_success)
        oldest = {name: x.last_success for x in latest_first for name in x.entry.trust_domains}
        for name, moment in oldest.items():
            family.add_metric([name], moment)
        yield family

    async def run(self) -> None:
        await first_of(self._follow(), self._store.run(), self._keep_stored())

    async def _follow(self) -> None:
        running: dict[CertificateData, asyncio.Task[None]] = {}
        changed = self._changed
        with (
            self._mesh.waking(changed),
            self._own.waking(changed),
            self._store.latest.waking(changed),
            self._store.has_failed.waking(changed),
        ):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    changed.clear()
                    wanted = {x for x in self._mesh.value.ca_certificates if x.has_endpoint}
                    for entry in running.keys() - wanted:
                        running.pop(entry).cancel()
                        del self._followers[entry]
                        self._is_store_due.set()
                    for entry in wanted - running.keys():
                        self._store.open()
                        follower = EndpointFollower(entry, self._note_fetch, self._clock)
                        self._followers[entry] = follower
                        running[entry] = tasks.create_task(self._refresh(follower))
                    self._publish()
                    await changed.wait()

    def _note_fetch(self) -> None:
        self._changed.set()
        self._is_store_due.set()

    async def _refresh(self, follower: EndpointFollower) -> None:
        """The stored bundle comes first, as the entry's own roots may have been retired."""
        await first_of(self._store.latest.wait_for(bool), self._store.has_failed.wait_for(bool))
        self._adopt_stored()
        await follower.run(partial(self._fetch, follower))

    async def _fetch(self, follower: EndpointFollower) -> SpiffeBundle:
        entry, mesh = follower.entry, self._mesh.value
        if entry.is_self_serving:
            roots = follower.bundle.roots
        elif entry.endpoint_domain in mesh.trust_domains:
            roots = self._own.value.trusted
        else:
            roots = _roots_of(self._by_domain().get(entry.endpoint_domain, []))
        bundle = await fetch_bundle(entry, roots, self._allowed)
        shares = max(sum(len(item.trust_domains) for item in self._followers), 1)
        subjects = sum(len(root.subject.public_bytes()) + 2 for root in bundle.roots)
        for what, size, limit in (
            ("its roots' subjects", subjects, _SUBJECT_BYTES // shares),
            ("its keys", len(bundle.encode()), _TOTAL_BYTES // shares),
        ):
            if size > limit:
                url = entry.spiffe_bundle_url
                raise MeshpassError(f"{url}: {what} take {size:,} bytes, and may take {limit:,}")
        return bundle

    def _adopt_stored(self) -> None:
        stored = self._store.latest.value.bundles if self._store.latest.value else {}
        for follower in self._followers.values():
            if found := stored.get(follower.key):
                follower.adopt(found, "the store")

    def _by_domain(self) -> dict[str, list[SpiffeBundle]]:
        found: dict[str, list[SpiffeBundle]] = {}
        for entry in self._mesh.value.ca_certificates:
            follower = self._followers.get(entry)
            for domain in entry.trust_domains if follower or not entry.has_endpoint else ():
                bundle = follower.bundle if follower else entry.given_bundle()
                found.setdefault(domain, []).append(bundle)
        return found

    def _publish(self) -> None:
        self._adopt_stored()
        if self._store.latest.value is None and not all(
            item.has_tried for item in self._followers.values()
        ):
            if not self._is_loaded:
                return
            # An entry's own roots may have been retired, so they wait for the stored ones.
            bundles = self._by_domain()
            for entry in (entry for entry, item in self._followers.items() if not item.has_tried):
                bundles |= {domain: [] for domain in entry.trust_domains}
        else:
            bundles = self._by_domain()
        self._is_loaded, mesh = True, self._mesh.value
        foreign = {domain: bundles.get(domain, []) for domain in mesh.federated_domains}
        roots = tuple((domain, _roots_of(found)) for domain, found in foreign.items())
        keys = {
            domain: [key for bundle in found for key in bundle.jwt_keys][:MOST_KEYS]
            for domain, found in foreign.items()
        }
        self._jwt_keys.set({domain: found for domain, found in keys.items() if found})
        self.mesh_roots.set(
            self._own.value._replace(
                extra=_roots_of([x for name in mesh.trust_domains for x in bundles.get(name, [])]),
                federation=Federation(mesh.trust_domains, roots) if roots else None,
            )
        )

    async def _keep_stored(self) -> NoReturn:
        is_stored = True
        while True:
            await wait_at_most(None if is_stored else _RETRY_SECONDS, self._is_store_due.wait())
            self._is_store_due.clear()
            known = self._store.latest.value
            if not (is_stored and known and self._with_fetched(known) == known):
                is_stored = await self._store.update(self._with_fetched)

    def _with_fetched(self, record: FederationRecord) -> FederationRecord:
        """Keeps the later of each pair, and drops the bundles of entries that are gone."""
        bundles = {}
        for item in [*self._followers.values()]:
            stored, own = record.bundles.get(item.key), item.fetched
            is_same = stored and own and (stored.url, stored.bundle) == (own.url, own.bundle)
            if found := [*filter(None, [stored, None if is_same else own])]:
                bundles[item.key] = max(found, key=lambda bundle: bundle.fetched_at)
        return msgspec.structs.replace(record, bundles=bundles)


def _roots_of(bundles: Sequence[SpiffeBundle]) -> Certificates:
    return tuple(dict.fromkeys(root for bundle in bundles for root in bundle.roots))
