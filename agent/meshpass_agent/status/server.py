"""Puts the status port's routes together."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from meshpass_agent.envoy.admin import Admin
from meshpass_agent.http.server import serving
from meshpass_agent.plan import Plan
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.routes import Routes
from meshpass_agent.status.scrape import MergedMetrics


class Controls(NamedTuple):
    """What the status port may do to the sidecar, and ask of it."""

    drain: Callable[[], Awaitable[None]]  # raises MeshpassError if Envoy does not answer
    quit: Callable[[], None]
    name_table_json: Callable[[], str | None]


class StatusServer:
    def __init__(
        self, plan: Plan, readiness: Readiness, envoy: Admin | None, controls: Controls
    ) -> None:
        self._routes = Routes()
        self._routes.add("/healthz/ready", readiness.handle)
        merged = MergedMetrics(envoy.address if envoy else None)
        for path in ("/stats/prometheus", "/metrics"):
            self._routes.add(path, merged.handle)

    def serving(self, listener: socket.socket) -> AbstractAsyncContextManager[None]:
        return serving(listener, self._routes.handle)
