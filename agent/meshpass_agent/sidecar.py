"""Puts the agent's parts together, and runs them until it is told to stop."""

import asyncio
import gc
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from meshpass._internal.clock import SystemClock
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_agent import paths
from meshpass_agent.cert_files.reload import Reloader
from meshpass_agent.cert_files.writer import CertFileWriter
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.envoy.bootstrap import admin_address
from meshpass_agent.envoy.drain import Drain
from meshpass_agent.envoy.process import Envoy
from meshpass_agent.envoy.readiness import EnvoyReadiness
from meshpass_agent.grpc_bootstrap import write_grpc_bootstrap
from meshpass_agent.identity.keeper import IdentityKeeper
from meshpass_agent.local_servers import serving_socket
from meshpass_agent.memory import Housekeeper
from meshpass_agent.offline.archive import Archive
from meshpass_agent.offline.fallback import Fallback
from meshpass_agent.plan import Plan
from meshpass_agent.sds.catalog import Catalog
from meshpass_agent.sds.file_secrets import FileSecrets
from meshpass_agent.sds.service import SecretService
from meshpass_agent.sockets import Access, is_live
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.server import Controls, StatusServer
from meshpass_agent.store import Store
from meshpass_agent.workload_api.service import WorkloadApi
from meshpass_agent.xds_proxy.relay import Relay
from meshpass_agent.xds_proxy.riders import Interests

if TYPE_CHECKING:
    from meshpass_agent.dns.proxy import DnsProxy

log = get_logger("agent")

_MAX_SDS_REQUEST_BYTES = 4 * 1024 * 1024


class Sidecar:
    def __init__(
        self, plan: Plan, envoy: Envoy | None, stop: asyncio.Event, started: float
    ) -> None:
        self._plan = plan
        self._config = plan.config
        self._access = Access(plan.config.consumers.socket_mode, plan.config.consumers.socket_group)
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
            dns = await self._serve_dns(stack)
            await self._serve_xds(
                stack, Interests(dns.learn if dns else None, self._check_health())
            )
            await self._serve_status(stack, status_port, dns)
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
        services = [SecretService(catalog).add_to]
        if self._plan.external_sds:
            path = paths.FILES_SOCKET
            absent = f"no external SDS server listens on {config.workload_socket}"
            self._readiness.checks.append(
                lambda: None if is_live(config.workload_socket) else absent
            )
        else:
            path = config.workload_socket
            services.append(WorkloadApi(workload.served).add_to)
            self._readiness.checks.insert(0, workload.why_unready)
        await stack.enter_async_context(
            serving_socket(
                path, "the working directory", self._access, _MAX_SDS_REQUEST_BYTES, *services
            )
        )

    async def _serve_dns(self, stack: AsyncExitStack) -> "DnsProxy | None":
        if not self._config.dns.is_on(self._config.flags.type):
            return None
        from meshpass_agent.dns.proxy import DnsProxy  # 4 MB, so only if it is on

        dns = DnsProxy(self._plan)
        await stack.enter_async_context(dns.serving())
        self._readiness.checks.append(dns.why_unready)
        return dns

    def _check_health(self) -> Watched[str | None]:
        if not self._config.proxy_config.readiness_probe:
            return Watched(None)
        from meshpass_agent.health.checker import HealthChecker

        async def why_unready() -> str | None:
            return "; ".join(await self._readiness.reasons()) or None

        checker = HealthChecker(self._plan, why_unready)
        self._tasks.append(checker.run)
        return checker.report

    async def _serve_xds(self, stack: AsyncExitStack, interests: Interests) -> None:
        config, limit = self._config, self._config.connection.max_message_bytes
        relay = Relay(self._identity.discovery, interests, self._housekeeper, limit)
        # gRPC's own refusal names no setting, so it only backs up the relay's.
        backstop = min(2 * limit, 2**31 - 1)
        await stack.enter_async_context(
            serving_socket(config.xds_socket, "configPath", self._access, backstop, relay.add_to)
        )
        write_grpc_bootstrap(self._plan)
        if self._envoy:
            self._watch_envoy(relay)
        if self._envoy and not config.proxy_config.custom_config_file:
            archive = Archive(self._plan, self._store, self._clock, self._housekeeper)
            await archive.open()
            fallback = Fallback(relay, archive, interests.learn_names, self._clock)
            self._tasks.append(archive.run)
            self._readiness.notes.append(fallback.note)
            add_service = partial(relay.add_to, envoys_handler=fallback.serve)
            await stack.enter_async_context(
                serving_socket(
                    config.envoys_xds_socket, "configPath", Access(0o600), backstop, add_service
                )
            )

    def _watch_envoy(self, relay: Relay) -> None:
        uses_discovery = not self._config.proxy_config.custom_config_file
        envoy = EnvoyReadiness(self._admin, uses_discovery=uses_discovery)

        async def why_unready() -> str | None:
            reason = await envoy.why_unready()
            return reason and ": ".join(filter(None, [reason, relay.outage.reason]))

        self._readiness.checks.append(why_unready)

    async def _serve_status(
        self, stack: AsyncExitStack, port: socket.socket | None, dns: "DnsProxy | None"
    ) -> None:
        self._readiness.checks.append(lambda: "shutting down" if self._stop.is_set() else None)
        controls = Controls(
            self._begin_drain, self._stop.set, lambda: dns.table_json() if dns else None
        )
        admin = self._admin if self._envoy else None
        server = StatusServer(self._plan, self._readiness, admin, controls)
        if port:
            await stack.enter_async_context(server.serving(port))

    async def _begin_drain(self) -> None:
        if self._envoy:
            await Drain(self._admin, self._config).begin()
