"""Starts what the proxy needs besides certificates: xDS, DNS, health checks and the status port."""

import asyncio
import socket
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from meshpass._internal.clock import Clock
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import Scope
from meshpass._internal.watched import Watched
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.envoy.admin import Admin
from meshpass_agent.envoy.bootstrap import admin_address
from meshpass_agent.envoy.callers import connected_callers
from meshpass_agent.envoy.drain import EnvoyDrain
from meshpass_agent.envoy.process import Envoy
from meshpass_agent.envoy.readiness import EnvoyReadiness
from meshpass_agent.identity.bundle_propagation import BundlePropagation
from meshpass_agent.net.local_servers import serving_socket
from meshpass_agent.net.sockets import OWNER_ONLY
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.heap_trimmer import HeapTrimmer
from meshpass_agent.runtime.store import Store
from meshpass_agent.status.readiness import Readiness
from meshpass_agent.status.server import Controls, StatusServer
from meshpass_agent.traffic.counter import TrafficCounter
from meshpass_agent.traffic.labels import Labeller
from meshpass_agent.traffic.reader import RecordReader
from meshpass_agent.xds_proxy.grpc_bootstrap import write_grpc_bootstrap
from meshpass_agent.xds_proxy.internal_subscriptions import SubscriptionHandlers
from meshpass_agent.xds_proxy.offline.archive import Archive
from meshpass_agent.xds_proxy.offline.fallback import Fallback
from meshpass_agent.xds_proxy.on_demand.client import OnDemandClient
from meshpass_agent.xds_proxy.relay import Relay

if TYPE_CHECKING:
    from meshpass_agent.dns.proxy import DnsProxy

log = get_logger("agent")


class ProxyServices:
    """Builds the xDS proxy, DNS proxy, health checker and status server, and drains Envoy."""

    def __init__(
        self,
        scope: Scope,
        plan: StartPlan,
        store: Store,
        clock: Clock,
        discovery: Dialer,
        envoy: Envoy | None,
        stop: asyncio.Event,
        started: float,
    ) -> None:
        self._scope, self._store, self._clock = scope, store, clock
        self._plan, self._config = plan, plan.config
        self._discovery = discovery
        self._admin = Admin(admin_address(plan)) if envoy else None
        self._drain = EnvoyDrain(self._admin, self._config) if self._admin else None
        self._envoy_pid = envoy.process.pid if envoy else None
        self._records = envoy.records if envoy else None
        self._stop = stop
        self._heap_trimmer = HeapTrimmer()
        self._readiness = Readiness(started)
        self._health: Watched[str | None] | None = None  # only with a readiness probe

    async def start(
        self,
        status_port: socket.socket | None,
        checks: Iterable[Callable[[], str | None]],
        expiring: Watched[str],
        awaits_certificate: Callable[[], bool],
        propagation: BundlePropagation,
    ) -> None:
        self._readiness.checks += checks
        self._scope.run(self._heap_trimmer.run())
        dns = await self._serve_dns()
        health = self._check_health()
        callers = partial(connected_callers, self._admin) if self._admin else None
        traffic = self._count_traffic()
        await self._serve_xds(
            SubscriptionHandlers(dns.learn if dns else None, health, expiring, callers, traffic),
            propagation.note_grpc_client,
        )
        self._readiness.checks.append(lambda: "shutting down" if self._stop.is_set() else None)
        name_table = dns.table_json if dns else lambda: None
        controls = Controls(
            self._begin_drain,
            self._quit,
            name_table,
            self._envoy_pid,
            awaits_certificate,
            lambda: propagation.report.value.fault,
            traffic.page if traffic else None,
        )
        server = StatusServer(self._plan, self._readiness, self._admin, controls)
        if status_port:
            await self._scope.hold(server.serving(status_port))

    async def until_stopped(self) -> None:
        """SDS and xDS serve on while Envoy drains."""
        await self._stop.wait()
        log.info("stopping")
        if self._health is not None:
            # The probe would take longer than the drain to fail, and callers would keep coming.
            self._health.set("shutting down")
        if self._drain:
            await self._drain.finish()

    async def _begin_drain(self) -> None:
        if self._drain:
            await self._drain.begin_early()

    def _quit(self) -> None:
        if self._drain:
            self._drain.release()
        self._stop.set()

    async def _serve_dns(self) -> "DnsProxy | None":
        if not self._config.dns.is_on(self._config.flags.type):
            return None
        from meshpass_agent.dns.proxy import DnsProxy  # 4 MB, so only if it is on

        dns = DnsProxy(self._plan)
        await self._scope.hold(dns.serving())
        self._readiness.checks.append(dns.why_unready)
        return dns

    def _count_traffic(self) -> TrafficCounter | None:
        if not self._records:
            return None
        node = self._plan.node
        labeller = Labeller(
            node.workload_labels, str(node.metadata.get("CLUSTER_ID", "Kubernetes"))
        )
        counter = TrafficCounter(labeller)
        reader = RecordReader(self._records.record_end.encode(), counter.count)
        self._scope.run(reader.read_from(self._records.descriptor))
        return counter

    def _check_health(self) -> Watched[str | None]:
        if not self._config.proxy_config.readiness_probe:
            return Watched(None)
        from meshpass_agent.health.checker import HealthChecker

        async def why_unready() -> str | None:
            return "; ".join(await self._readiness.reasons()) or None

        checker = HealthChecker(self._plan, why_unready)
        self._scope.run(checker.run())
        self._health = checker.report
        return checker.report

    async def _serve_xds(
        self, handlers: SubscriptionHandlers, note_grpc_client: Callable[[], None]
    ) -> None:
        config, limit = self._config, self._config.connection.max_message_bytes
        relay = Relay(self._discovery, handlers, self._heap_trimmer, limit, note_grpc_client)
        is_our_bootstrap = config.runs_generated_bootstrap
        if self._admin:
            self._watch_envoy(EnvoyReadiness(self._admin, uses_discovery=is_our_bootstrap), relay)
        # gRPC's own refusal names no setting, so it only backs up the relay's.
        backstop = min(2 * limit, 2**31 - 1)
        await self._scope.hold(
            serving_socket(
                config.xds_socket, "configPath", config.socket_access, backstop, relay.add_to
            )
        )
        write_grpc_bootstrap(self._plan)
        if is_our_bootstrap:
            service = partial(
                relay.add_to, envoys_handler=(await self._fall_back(relay, handlers)).serve
            )
            await self._scope.hold(
                serving_socket(
                    config.envoys_xds_socket, "configPath", OWNER_ONLY, backstop, service
                )
            )

    async def _fall_back(self, relay: Relay, handlers: SubscriptionHandlers) -> Fallback:
        archive = Archive(self._plan, self._store, self._clock, self._heap_trimmer)
        await archive.open()
        self._scope.run(archive.run())
        on_demand = OnDemandClient(
            self._config, archive, self._admin.stats if self._admin else None
        )
        await on_demand.open()
        fallback = Fallback(relay, archive, on_demand, handlers.learn_names, self._clock)
        self._readiness.checks.append(on_demand.why_unready)
        self._readiness.notes.append(fallback.note)
        return fallback

    def _watch_envoy(self, envoy: EnvoyReadiness, relay: Relay) -> None:
        async def why_unready() -> str | None:
            reason = await envoy.why_unready()
            return reason and ": ".join(filter(None, [reason, relay.outage.reason]))

        self._readiness.checks.append(why_unready)
