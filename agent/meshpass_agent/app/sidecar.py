"""Starts the certificates and then the proxy's services, and runs them until told to stop."""

import asyncio
import gc
import importlib
import socket

from meshpass._internal.clock import SystemClock
from meshpass._internal.expiry import ExpiryMonitor
from meshpass._internal.logs import get_logger
from meshpass._internal.scope import open_scope
from meshpass._internal.tasks import first_of
from meshpass_agent.app.certificates import start_certificates
from meshpass_agent.envoy.prebound_socket import PreboundXdsSocket
from meshpass_agent.envoy.process import Envoy
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.store import Store

log = get_logger("agent")


async def run_sidecar(
    plan: StartPlan,
    envoy: Envoy | None,
    prebound_socket: PreboundXdsSocket | None,
    status_port: socket.socket | None,
    stop: asyncio.Event,
    started: float,
) -> None:
    async with open_scope() as scope:
        scope.on_exit(_let_calls_end)
        clock, store = SystemClock(), Store(plan.config.store_path)
        expiry = ExpiryMonitor(clock)
        identity, checks = await start_certificates(scope, plan, store, expiry, clock)
        # An Envoy that is waiting needs its clusters long before it needs a certificate.
        await first_of(
            identity.workload.head_start(),
            *([prebound_socket.until_envoy_waits()] if prebound_socket else []),
        )
        # In a thread, so that SDS answers meanwhile.
        await asyncio.to_thread(importlib.import_module, "meshpass_agent.app.proxy_services")
        from meshpass_agent.app.proxy_services import ProxyServices

        def awaits_certificate() -> bool:
            return not plan.external_sds and identity.workload.served.value.pair is None

        proxy = ProxyServices(scope, plan, store, clock, identity.discovery, envoy, stop, started)
        await proxy.start(
            status_port, checks, expiry.of_gateway, awaits_certificate, identity.propagation
        )
        if prebound_socket:
            prebound_socket.close()
        log.info("running as %s", plan.node.id)
        # What starting up has allocated lasts for good, so no collection need look at it.
        gc.freeze()
        gc.enable()
        await first_of(proxy.until_stopped(), *([envoy.watch()] if envoy else []))
        if envoy:
            await envoy.kill()  # before SDS and xDS close, or it would warn of losing them


async def _let_calls_end() -> None:
    """A stopped server's calls are still ending. If the loop cancels one, gRPC logs a traceback."""
    if calls := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(calls, timeout=1)
