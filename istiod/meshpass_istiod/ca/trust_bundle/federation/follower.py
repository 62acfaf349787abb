"""Keeps the last good bundle of one endpoint."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import NoReturn

from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.ca.trust_bundle.federation.store import FetchedBundle
from meshpass_istiod.config.mesh.ca_certificates import CertificateData
from meshpass_istiod.config.mesh.spiffe_bundle import SpiffeBundle

log = get_logger("federation")

_USUAL_HINT, _LONGEST_HINT = 300, 3600
_LONGEST_RETRY = 30


def storage_key(entry: CertificateData) -> str:
    """A stored bundle serves only while the operator's grounds for trusting it are the same.

    A self-serving endpoint is known by its roots, so it can move to another URL.
    """
    url = "" if entry.is_self_serving else entry.spiffe_bundle_url
    grounds = [url, entry.endpoint_domain, entry.pem, entry.spiffe_bundle]
    return hashlib.sha256(json.dumps(grounds).encode()).hexdigest()[:32]


class EndpointFollower:
    """Fetches twice in each refresh hint. A bundle that is bad or older changes nothing."""

    def __init__(self, entry: CertificateData, on_change: Callable[[], None], clock: Clock) -> None:
        self.entry, self.key = entry, storage_key(entry)
        self.bundle = entry.given_bundle()
        self.fetched: FetchedBundle | None = None  # that `bundle` is from
        self.has_tried = False
        self.last_success = 0.0
        self.names = ", ".join(entry.trust_domains)
        self.outage = Outage(
            log, f"cannot refresh the bundle of {self.names}", f"refreshed that of {self.names}"
        )
        self._on_change, self._clock = on_change, clock

    def adopt(self, stored: FetchedBundle, source: str) -> None:
        """Takes what an earlier run or another replica fetched, if it is newer."""
        if self.fetched and stored.bundle == self.fetched.bundle:
            return
        try:
            bundle = SpiffeBundle.parse(stored.bundle.encode(), source)
        except MeshpassError as error:
            log.warning("ignored a stored bundle of %s: %s", self.names, error)
            return
        is_later = not self.fetched or stored.fetched_at > self.fetched.fetched_at
        if is_later and not self._is_behind(bundle, stored.url):
            self.bundle, self.fetched = bundle, stored

    async def run(self, fetch: Callable[[], Awaitable[SpiffeBundle]]) -> NoReturn:
        backoff = Backoff(1, _LONGEST_RETRY)
        while True:
            try:
                self._take(await fetch())
            except MeshpassError as error:
                self.outage.report(error)
                delay = backoff.next_delay(self._interval)
            else:
                self.outage.clear()
                backoff.reset()
                self.last_success, delay = self._clock.now(), self._interval
            self.has_tried = True
            self._on_change()
            await self._clock.sleep(delay)

    @property
    def _interval(self) -> float:
        return min(self.bundle.refresh_hint or _USUAL_HINT, _LONGEST_HINT) / 2

    def _is_behind(self, bundle: SpiffeBundle, url: str) -> bool:
        """Another URL may count in another way."""
        held = self.bundle.sequence if self.fetched and self.fetched.url == url else None
        return held is not None and bundle.sequence is not None and bundle.sequence < held

    def _take(self, bundle: SpiffeBundle) -> None:
        url, text = self.entry.spiffe_bundle_url, bundle.encode().decode()
        if self._is_behind(bundle, url):
            raise MeshpassError(
                f"{url} went back from sequence {self.bundle.sequence} to {bundle.sequence}",
                "If that is intended, change the entry's URL or pem.",
            )
        if not (self.fetched and (self.fetched.url, self.fetched.bundle) == (url, text)):
            # A clock that is behind must not make this look older than what it replaces.
            at = max(self._clock.now(), self.fetched.fetched_at + 1e-3 if self.fetched else 0)
            self.bundle, self.fetched = bundle, FetchedBundle(url, at, text)
            counts = len(bundle.roots), len(bundle.jwt_keys)
            log.info("fetched a bundle of %s: roots %d, JWT keys %d", self.names, *counts)
