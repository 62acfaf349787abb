"""Runs the agent's two halves until it is told to stop."""

import asyncio
import gc
import importlib
import socket

from meshpass._internal.logs import get_logger
from meshpass._internal.scope import open_scope
from meshpass._internal.tasks import first_of
from meshpass_agent.assembly import Assembly
from meshpass_agent.certificate_half import start_certificate_half
from meshpass_agent.envoy.lobby import Lobby
from meshpass_agent.envoy.process import Envoy
from meshpass_agent.plan import Plan

log = get_logger("agent")


async def run_sidecar(
    plan: Plan,
    envoy: Envoy | None,
    lobby: Lobby | None,
    status_port: socket.socket | None,
    stop: asyncio.Event,
    started: float,
) -> None:
    async with open_scope() as scope:
        scope.on_exit(_let_calls_end)
        parts = Assembly(plan, scope)
        identity = await start_certificate_half(parts)
        # An Envoy that is waiting needs its clusters long before it needs a certificate.
        await first_of(
            identity.workload.head_start(), *([lobby.until_envoy_waits()] if lobby else [])
        )
        # In a thread, so that SDS answers meanwhile.
        await asyncio.to_thread(importlib.import_module, "meshpass_agent.proxy_half")
        from meshpass_agent.proxy_half import ProxyHalf

        proxy = ProxyHalf(parts, identity.discovery, envoy, stop, started)
        await proxy.start(status_port)
        if lobby:
            lobby.close()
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
