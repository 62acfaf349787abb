"""Runs one probe, of any kind."""

import asyncio
import socket
from contextlib import suppress

from meshpass._internal.addresses import Address, is_loopback
from meshpass._internal.errors import MeshpassError
from meshpass_agent.health.grpc_health import verify_serving
from meshpass_agent.http import client, redirects
from meshpass_agent.http.wire import Headers, header_value
from meshpass_agent.net.interfaces import PASSTHROUGH
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.hooks import run_command
from meshpass_agent.settings.readiness_probe import Action, ExecProbe, Grpc, HttpGet, TcpSocket

_MAX_BODY_BYTES = 10 * 1024


class HealthProber:
    """Runs an HTTP, TCP, gRPC or exec probe against the application."""

    def __init__(self, plan: StartPlan, default_host: str | None) -> None:
        use_localhost = plan.config.status.probe_localhost or not default_host
        self._default_host = "localhost" if use_localhost else str(default_host)
        self._own_addresses = plan.node.addresses

    async def probe(self, action: Action, seconds: float, headers: Headers) -> int:
        """Returns an HTTP reply's status, or 200 for another kind of probe that passes.

        Any other failure is a MeshpassError, which quotes nothing that the application sent.
        """
        try:
            async with asyncio.timeout(seconds):
                return await self._probe(action, headers)
        except TimeoutError:
            subject = (
                action.command[0] if isinstance(action, ExecProbe) else self.address_of(action)
            )
            raise MeshpassError(f"{subject} did not answer in {seconds:g} s") from None

    def address_of(self, action: HttpGet | TcpSocket | Grpc) -> Address:
        named = "" if isinstance(action, Grpc) else action.host
        return Address(named or self._default_host, action.port)

    async def _probe(self, action: Action, headers: Headers) -> int:
        if isinstance(action, ExecProbe):
            await run_command(action.command, quiet=True)  # its output may hold secrets
            return 200
        address = self.address_of(action)
        source = await self._source_for(address)
        if isinstance(action, HttpGet):
            url = redirects.Url(address, action.path, action.https)
            async with redirects.get(url, headers, source) as reply:
                await reply.read(_MAX_BODY_BYTES)  # A body that stalls or breaks fails the probe.
                return reply.status
        reader, writer = await client.connect(address, source=source)
        try:
            if isinstance(action, Grpc):
                user_agent = header_value(headers, b"user-agent")
                await verify_serving(reader, writer, address, action.service, user_agent)
        finally:
            writer.transport.abort()
        return 200

    async def _source_for(self, address: Address) -> str | None:
        """Returns the source address that traffic capture exempts. It reaches this host only."""
        own = [
            host
            for host in await client.resolve(address)
            if is_loopback(host) or host in self._own_addresses
        ]
        if not own:
            return None
        prefers_v6 = ":" in self._own_addresses[0]
        if ":" not in min(own, key=lambda host: (":" in host) != prefers_v6):
            return PASSTHROUGH[4]
        # This one exists only where capture has been set up, and is needed only there.
        with suppress(OSError), socket.socket(socket.AF_INET6) as trial:
            trial.bind((PASSTHROUGH[6], 0))
            return PASSTHROUGH[6]
        return None
