"""The ConfigMap in which each replica publishes its report. RBAC decides who may read it."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass_istiod.ca.keys.keyring import Step
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError, Json
from meshpass_istiod.replicas.report import CaReport

log = get_logger("admin")

NAME = "meshpass-ca-status"
SILENT_SECONDS = 60  # a report that is older is of a replica that has gone

_POLL_SECONDS = 0.4
_REST_FACTOR, _LONGEST_REST_SECONDS = 50, 3
_REPEAT_SECONDS = 15
_RETRY_SECONDS = 3
_KEPT_SECONDS = 600
_REMOVAL_SECONDS = 2


class ReplicaStatusStore:
    """Publishes this replica's report in a shared ConfigMap, and reads those of all replicas."""

    def __init__(self, api: Api, namespace: str, clock: Clock) -> None:
        self._api = api
        self._path = kinds.CONFIG_MAPS.path(namespace, NAME)
        self._clock = clock

    async def read(self) -> dict[str, str]:
        found = await self._api.get_if_present(self._path) or {}
        return dict(found.get("data", {}))

    async def reports(self) -> list[CaReport]:
        """Returns the reports that this release can read."""
        found = []
        for text in (await self.read()).values():
            with suppress(MeshpassError):
                found.append(CaReport.parse(text, NAME))
        return found

    async def keep_published(self, report: Callable[[], CaReport]) -> NoReturn:
        outage = Outage(
            log, f"cannot write the ConfigMap {NAME}", f"{NAME} is written again", "write"
        )
        key = re.sub(r"[^\w.-]+", "_", report().server, flags=re.ASCII)
        published, due = None, 0.0
        try:
            while True:
                started = time.thread_time()
                latest = report()
                # A report counts every stream, so with thousands it is made less often.
                rest = min((time.thread_time() - started) * _REST_FACTOR, _LONGEST_REST_SECONDS)
                if latest != published or time.monotonic() >= due:
                    try:
                        await self._publish(key, latest)
                    except ApiError as error:
                        outage.report(error)
                        await asyncio.sleep(_RETRY_SECONDS)
                        continue
                    outage.clear()
                    published, due = latest, time.monotonic() + _repeat_seconds(latest)
                await asyncio.sleep(max(rest, _POLL_SECONDS))
        finally:
            with suppress(ApiError, TimeoutError):  # then it goes stale
                async with asyncio.timeout(_REMOVAL_SECONDS):
                    await self._publish(key, None)

    async def _publish(self, key: str, report: CaReport | None) -> None:
        def changed(config_map: Json) -> Json | None:
            old, now = config_map.get("data", {}), self._clock.now()
            new = {name: text for name, text in old.items() if name != key and _is_kept(text, now)}
            if report:
                new[key] = report.encode(now)
            return None if new == old else config_map | {"data": new}

        await self._api.update(self._path, changed)


def is_recent(report: CaReport, now: float) -> bool:
    """One from far in the future was written under a wrong clock, and would never grow old."""
    return -_KEPT_SECONDS < now - report.reported_at < SILENT_SECONDS


def _repeat_seconds(report: CaReport) -> float:
    """A rotation waits for every replica that is alive, so they show it more often."""
    is_rotating = report.progress and report.progress.rotation.step is not Step.DONE
    return _RETRY_SECONDS if is_rotating else _REPEAT_SECONDS


def _is_kept(text: str, now: float) -> bool:
    try:
        return abs(now - CaReport.parse(text, NAME).reported_at) < _KEPT_SECONDS
    except MeshpassError:
        return True  # a later release's, perhaps
