"""Puts the status port's routes together."""

import json
import socket
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.sidecar import ports
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.http.server import Handler, HttpRequest, HttpResponse, serving
from meshpass_agent.net.operators import Operators
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.routes import StatusRoutes, local_only, operators_only, post_only
from meshpass_agent.status.scrape import MergedMetrics, Page
from meshpass_agent.xds_proxy.conversation import REJECTIONS

log = get_logger("status")

# A code in /debug/faults: the agent owns the identity, and has had no certificate yet.
NO_CERTIFICATE = "no_certificate"


class Controls(NamedTuple):
    """What the status port may do to the sidecar, and ask of it."""

    drain: Callable[[], Awaitable[None]]  # raises MeshpassError if Envoy does not answer
    quit: Callable[[], None]
    name_table_json: Callable[[], str | None]
    envoy_pid: int | None = None
    awaits_certificate: Callable[[], bool] = lambda: False
    reload_fault: Callable[[], str] = str
    traffic_metrics: Page | None = None


class StatusServer:
    """Serves readiness, merged metrics, the application's probes and the control routes."""

    def __init__(
        self, plan: StartPlan, readiness: Readiness, envoy: Admin | None, controls: Controls
    ) -> None:
        self._controls = controls
        self._routes = StatusRoutes()
        self._routes.add(ports.READY_ROUTE, readiness.handle)

        def control(handler: Handler) -> Handler:
            """A pod's own containers may ask, as a Job must. A VM's other users may not."""
            if not plan.config.is_in_pod:
                handler = operators_only(handler, Operators(controls.envoy_pid))
            return local_only(handler)

        self._routes.add("/drain", control(post_only(self._drain)))
        self._routes.add("/quitquitquit", control(post_only(self._quit)))
        self._routes.add("/debug/ndsz", control(self._name_table))
        self._routes.add("/debug/faults", control(self._faults))
        self._add_metrics(plan.config, envoy)
        if plan.config.status.app_probes:
            self._add_probes(plan)

    def serving(self, listener: socket.socket) -> AbstractAsyncContextManager[None]:
        return serving(listener, self._routes.handle)

    def _add_metrics(self, config: Configuration, envoy: Admin | None) -> None:
        settings, traffic = config.status, self._controls.traffic_metrics
        merged = MergedMetrics(
            envoy.address if envoy and settings.merge_envoy_stats else None,
            settings.scrape_targets if config.flags.type == "sidecar" else (),
            traffic if settings.merge_envoy_stats else None,
        )
        pages = dict.fromkeys((ports.METRICS_ROUTE, "/metrics"), merged)
        if envoy and traffic:
            proxys = MergedMetrics(envoy.address, (), traffic, has_agents=False)
            pages[ports.PROXY_METRICS_ROUTE] = proxys
        for path, page in pages.items():
            is_local = settings.local_metrics_only
            self._routes.add(path, local_only(page.handle) if is_local else page.handle)

    def _add_probes(self, plan: StartPlan) -> None:
        from meshpass_agent.status.app_probes import AppProbeRoute  # only for pods that have any

        for route in plan.config.status.app_probes:
            self._routes.add(route, AppProbeRoute(plan, route).handle)

    async def _drain(self, _: HttpRequest) -> HttpResponse:
        log.info("draining, as /drain asks")
        try:
            await self._controls.drain()
        except MeshpassError as error:
            return HttpResponse(503, f"cannot drain Envoy: {error}\n".encode())
        return HttpResponse(200, b"OK")

    async def _quit(self, _: HttpRequest) -> HttpResponse:
        log.info("leaving, as /quitquitquit asks")
        self._controls.quit()
        return HttpResponse(200, b"OK")

    async def _name_table(self, _: HttpRequest) -> HttpResponse:
        table = self._controls.name_table_json()
        return HttpResponse(
            404 if table is None else 200, (table or "{}").encode(), "application/json"
        )

    async def _faults(self, _: HttpRequest) -> HttpResponse:
        faults = {
            "version": 1,
            "codes": [NO_CERTIFICATE] if self._controls.awaits_certificate() else [],
            "reload": self._controls.reload_fault(),
            "outages": Outage.standing(),
            "rejections": {type_url: last._asdict() for type_url, last in REJECTIONS.items()},
        }
        return HttpResponse(200, json.dumps(faults).encode(), "application/json")
