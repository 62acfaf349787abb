"""A VM's health, from ProxyConfig's `readinessProbe`."""

import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from meshpass._internal.clock import Clock, SystemClock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger, printable
from meshpass._internal.watched import Watched
from meshpass_agent.health.prober import HealthProber
from meshpass_agent.http.wire import Headers
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.readiness_probe import Action, HttpGet

log = get_logger("health")


class HealthChecker:
    """Repeats the `readinessProbe` of a VM's ProxyConfig, and publishes the result."""

    def __init__(
        self,
        plan: StartPlan,
        why_unready: Callable[[], Awaitable[str | None]],
        clock: Clock | None = None,
    ) -> None:
        probe = plan.config.proxy_config.readiness_probe
        assert probe is not None
        self._probe = probe
        self._prober = HealthProber(plan, plan.node.addresses[0])
        self._why_unready = why_unready
        self._clock = clock or SystemClock()
        # None: nothing to report yet. Empty: healthy. Otherwise, why it turned unhealthy.
        self.report: Watched[str | None] = Watched(None)

    async def run(self) -> NoReturn:
        probe, passes, failures = self._probe, 0, 0
        await self._clock.sleep(probe.initial_delay)
        while True:
            began = time.monotonic()
            reason = await self._why_unready() or await self._why_failing()
            passes, failures = (0, failures + 1) if reason else (passes + 1, 0)
            if passes == probe.success_threshold and self.report.value != "":
                log.info("the workload is healthy")
                self.report.set("")
            elif failures == probe.failure_threshold and not self.report.value:
                log.warning("the workload is unhealthy: %s", reason)
                self.report.set(printable(reason))
            await self._clock.sleep(max(0, probe.period - (time.monotonic() - began)))

    async def _why_failing(self) -> str:
        action = self._probe.action
        try:
            status = await self._prober.probe(action, self._probe.timeout, _headers(action))
        except MeshpassError as error:
            return str(error)
        if isinstance(action, HttpGet) and status >= 400:
            return f"{self._prober.address_of(action)} answered {status}"
        return ""


def _headers(action: Action) -> Headers:
    given = action.headers if isinstance(action, HttpGet) else ()
    headers = [(name.encode(), value.encode()) for name, value in given]
    if "user-agent" not in dict(given):
        headers.append((b"user-agent", b"istio-probe/1.0"))
    return headers
