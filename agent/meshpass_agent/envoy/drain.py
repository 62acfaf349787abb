"""Lets the requests in flight finish before Envoy is stopped."""

import asyncio
import re
from contextlib import suppress

from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.xds.on_demand.names import RESUME_STATS
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.settings.configuration import Configuration

log = get_logger("envoy")

_LOOK_SECONDS = 0.1
# A connection that was held for its listener passes through two listeners, and this cluster.
_HELD = f"cluster.{RESUME_STATS}.upstream_rq_active"
_ACTIVITY = rf"^((listener|http)\..*\.downstream_(cx|rq)_active|{re.escape(_HELD)})$"
_NOT_TRAFFIC = re.compile(r"^(listener|http)\.(admin|agent)\.|\.(worker_[0-9]+|main_thread)\.")
_DEFAULT_MINIMUM = 5


class EnvoyDrain:
    """Drains Envoy's listeners through its admin port, and waits for the drain to end."""

    def __init__(self, admin: Admin, config: Configuration) -> None:
        self._admin = admin
        self._inbound_only = config.flags.type == "sidecar"
        self._counts_idle_connections = patient = config.proxy.exit_on_zero_connections
        minimum = config.proxy.minimum_drain
        self._minimum = (_DEFAULT_MINIMUM if patient else 0) if minimum is None else minimum
        proxy_config = config.proxy_config
        waits_long = patient and "terminationDrainDuration" not in proxy_config.origins
        # An idle proxy may still be needed: its application may make a last call as it stops.
        self._stays = minimum is None and not patient
        self._is_released = False
        self._deadline = proxy_config.drain if waits_long else proxy_config.termination_drain

    def release(self) -> None:
        """Lets an idle proxy stop early, because the application will have ended by then."""
        self._is_released = True

    async def begin_early(self) -> None:
        """A native sidecar drains in its preStop hook, and gets SIGTERM after the application."""
        self.release()
        await self._begin()

    async def _begin(self) -> None:
        """Ask callers to go elsewhere. A sidecar's application can still call out."""
        scope = "&inboundonly" if self._inbound_only else ""
        await self._admin.post(f"/drain_listeners?graceful&skip_exit{scope}")

    async def finish(self) -> None:
        """Returns at the deadline, or when Envoy is idle and need not stay."""
        is_busy = True
        try:
            async with asyncio.timeout(self._deadline):
                with suppress(MeshpassError):
                    await self._begin()
                await asyncio.sleep(self._minimum)
                while is_busy or (self._stays and not self._is_released):
                    # Twice, as a request that has just ended may still be in Envoy's buffers.
                    is_busy = await self._is_busy() or await self._is_busy()
        except TimeoutError:
            report = log.warning if is_busy else log.info
            report("stopping Envoy after a drain of %s", format_duration(self._deadline))

    async def _is_busy(self) -> bool:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            stats = await self._admin.stats(_ACTIVITY)
        except MeshpassError:
            return True  # nobody knows, so the deadline decides

        def total(prefix: str, suffix: str) -> int:
            return sum(
                value
                for name, value in stats.items()
                if name.startswith(prefix)
                and name.endswith(suffix)
                and not _NOT_TRAFFIC.search(name)
            )

        connections = total("listener.", "cx_active")
        if self._counts_idle_connections:
            return connections > 0
        connections -= stats.get(_HELD, 0)
        # An HTTP connection with no request is idle. Nothing tells that of any other.
        return total("http.", "rq_active") > 0 or connections > total("http.", "cx_active")
