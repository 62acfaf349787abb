"""Puts the agent's parts together, and runs them until it is told to stop."""

import asyncio
import gc
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Protocol

import grpc

from meshpass._internal import rpc
from meshpass._internal.clock import SystemClock
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of
from meshpass_agent import paths, sockets
from meshpass_agent.cert_files.reload import Reloader
from meshpass_agent.cert_files.writer import CertFileWriter
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.envoy.bootstrap import admin_address
from meshpass_agent.envoy.drain import Drain
from meshpass_agent.envoy.process import Envoy
from meshpass_agent.envoy.readiness import EnvoyReadiness
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.memory import Housekeeper
from meshpass_agent.plan import Plan
from meshpass_agent.sds.catalog import Catalog
from meshpass_agent.sds.file_secrets import FileSecrets
from meshpass_agent.sds.service import SecretService
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.server import Controls, StatusServer
from meshpass_agent.store import Store
from meshpass_agent.workload_api.service import WorkloadApi
from meshpass_agent.xds_proxy.relay import Relay

log = get_logger("agent")

_MAX_SDS_REQUEST_BYTES = 4 * 1024 * 1024


class _Service(Protocol):
    def add_to(self, server: grpc.aio.Server) -> None: ...


class Sidecar:
    def __init__(
        self, plan: Plan, envoy: Envoy | None, stop: asyncio.Event, started: float
    ) -> None:
        self._plan = plan
        self._config = plan.config
        self._envoy = envoy
        self._admin = Admin(admin_address(plan))
        self._stop = stop
        self._clock = SystemClock()
        self._store = Store(plan.config.store_path)
        self._identity = IdentityKeeper(plan, self._store, self._clock)
        self._readiness = Readiness(started)
        self._housekeeper = Housekeeper()
        self._tasks: list[Callable[[], Coroutine[Any, Any, None]]] = [
            self._identity.run,
            self._housekeeper.run,
        ]

    async def run(self, status_port: socket.socket | None) -> None:
        async with AsyncExitStack() as stack:
            self._add_files()
            await self._serve_secrets(stack)
            await self._serve_xds(stack)
            await self._serve_status(stack, status_port)
            log.info("running as %s", self._plan.node.id)
            # What starting up has allocated lasts for good, so no collection need look at it.
            gc.freeze()
            gc.enable()
            endings = [self._until_stopped(), *([self._envoy.watch()] if self._envoy else [])]
            await first_of(*endings, *(task() for task in self._tasks))

    async def _until_stopped(self) -> None:
        """SDS and xDS serve on while Envoy drains."""
        await self._stop.wait()
        log.info("stopping")
        if self._envoy:
            await Drain(self._admin, self._config).finish()

    def _add_files(self) -> None:
        consumers = self._config.consumers
        if consumers.output and not self._plan.external_sds:
            served = self._identity.workload.served
            writer = CertFileWriter(consumers.output, self._config, served, self._clock)
            self._tasks += [writer.run, Reloader(consumers, writer.written).run]
            self._readiness.checks.append(writer.why_unready)

    async def _serve_secrets(self, stack: AsyncExitStack) -> None:
        config, workload = self._config, self._identity.workload
        pkcs8, private = config.identity.pkcs8, [paths.TOKEN, config.store_path]
        files = FileSecrets(config.consumers.file_secret_folders, private, pkcs8=pkcs8)
        catalog = Catalog(workload.served, files, pkcs8=pkcs8)
        self._tasks.append(catalog.run)
        services: list[_Service] = [SecretService(catalog)]
        if self._plan.external_sds:
            path = paths.FILES_SOCKET
            absent = f"no external SDS server listens on {config.workload_socket}"
            self._readiness.checks.append(
                lambda: None if sockets.is_live(config.workload_socket) else absent
            )
        else:
            path = config.workload_socket
            services.append(WorkloadApi(workload.served))
            self._readiness.checks.insert(0, workload.why_unready)
        await self._serve(stack, path, "the working directory", services, _MAX_SDS_REQUEST_BYTES)

    async def _serve_xds(self, stack: AsyncExitStack) -> None:
        config = self._config
        relay = Relay(self._identity.dialer(self._plan.discovery))
        limit = config.connection.max_message_bytes
        await self._serve(stack, config.xds_socket, "configPath", [relay], limit)
        if self._envoy:
            envoy = EnvoyReadiness(
                self._admin, uses_discovery=not config.proxy_config.custom_config_file
            )

            async def why_unready() -> str | None:
                reason = await envoy.why_unready()
                return reason and ": ".join(filter(None, [reason, relay.outage.reason]))

            self._readiness.checks.append(why_unready)

    async def _serve_status(self, stack: AsyncExitStack, port: socket.socket | None) -> None:
        self._readiness.checks.append(lambda: "shutting down" if self._stop.is_set() else None)
        controls = Controls(self._begin_drain, self._stop.set, lambda: None)
        admin = self._admin if self._envoy else None
        server = StatusServer(self._plan, self._readiness, admin, controls)
        if port:
            await stack.enter_async_context(server.serving(port))

    async def _begin_drain(self) -> None:
        if self._envoy:
            await Drain(self._admin, self._config).begin()

    async def _serve(
        self, stack: AsyncExitStack, path: Path, setting: str, services: list[_Service], limit: int
    ) -> None:
        server = grpc.aio.server(options=rpc.server_options(limit))
        for service in services:
            service.add_to(server)
        draft = sockets.private_name(path, setting)
        rpc.add_socket(server, draft, setting)
        await server.start()
        stack.push_async_callback(server.stop, None)
        consumers = self._config.consumers
        stack.enter_context(
            sockets.published(draft, path, consumers.socket_mode, consumers.socket_group)
        )
