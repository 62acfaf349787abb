"""Elects one replica to do work that must have a single writer.

No replica compares its clock with another's: a Lease has expired once it has been seen unchanged
for its duration, and its holder gives up sooner than that.
"""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError, Json

log = get_logger("kube")

_TRIES_PER_DURATION = 8
_HELD_FRACTION = 2 / 3  # of the duration; the rest lets writes that are under way end
_RELEASE_SECONDS = 2


class Lease:
    """Leader election by a Kubernetes Lease."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        identity: str,
        seconds: float,
        stands_aside: Callable[[], bool] = lambda: False,
    ) -> None:
        """`identity` must differ between replicas, and stay the same when one restarts.

        While `stands_aside`, this replica leaves the Lease to the others.
        """
        self._stands_aside = stands_aside
        self.outage = Outage(
            log, f"cannot use the Lease {name}", f"the Lease {name} is in reach", "lease"
        )
        self._api = api
        self._name = name
        self._path = kinds.LEASES.path(namespace, name)
        self._identity = identity
        self._seconds = seconds
        self._seen: Json | None = None
        self._seen_at = 0.0
        self._held_until = -math.inf

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> NoReturn:
        """Run `work` whenever this replica holds the Lease, until it is cancelled."""
        try:
            while True:
                while not self.is_held:
                    await self._claim()
                    await asyncio.sleep(0 if self.is_held else self._seconds / _TRIES_PER_DURATION)
                log.info("holding the Lease %s", self._name)
                await first_of(self._keep(), work())
                log.warning("lost the Lease %s", self._name)
        finally:
            await self._release()

    async def _keep(self) -> None:
        with suppress(TimeoutError):
            while self.is_held:
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(self._seconds / _TRIES_PER_DURATION)
                    await self._claim()
        self._held_until = -math.inf

    async def _claim(self) -> None:
        # If the Lease is what fails, only another try can show that it works again.
        if self._stands_aside() and not self.outage.reason:
            self._held_until = -math.inf
            return
        began = time.monotonic()
        try:
            holder = await self._api.update(self._path, self._claimed)
        except ApiError as error:
            self.outage.report(error)
            return
        self.outage.clear()
        self._held_until = began + self._seconds * _HELD_FRACTION if holder else -math.inf

    def _claimed(self, lease: Json) -> Json | None:
        """Returns the Lease as this replica would write it, or None while another holds it."""
        spec, now = lease.get("spec", {}), time.monotonic()
        # One that was deleted is still its last holder's, who may not have noticed.
        if "spec" in lease and spec != self._seen:
            self._seen, self._seen_at = spec, now
        last = self._seen or {}
        expiry = self._seen_at + last.get("leaseDurationSeconds", self._seconds)
        if last.get("holderIdentity", "") not in ("", self._identity) and now < expiry:
            return None
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        held = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._seconds),
            "renewTime": stamp,
        }
        return lease | {"spec": spec | held}

    async def _release(self) -> None:
        def released(lease: Json) -> Json | None:
            if lease.get("spec", {}).get("holderIdentity") != self._identity:
                return None
            return lease | {"spec": lease["spec"] | {"holderIdentity": ""}}

        self._held_until = -math.inf
        with suppress(ApiError, TimeoutError):  # then it expires
            async with asyncio.timeout(_RELEASE_SECONDS):
                await self._api.update(self._path, released)
