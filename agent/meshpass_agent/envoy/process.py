"""Starts Envoy, and sees to it that Envoy never outlives the agent."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import NamedTuple

from meshpass._internal.addresses import listen
from meshpass._internal.children import dying_with_parent
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content, replace_file
from meshpass._internal.sidecar import traffic_records
from meshpass_agent.envoy.admin_relay import relaying_admin
from meshpass_agent.envoy.bootstrap import ADMIN_SETTING, admin_address, bootstrap, own_addresses
from meshpass_agent.envoy.command import command_line
from meshpass_agent.envoy.stats import workload_variables
from meshpass_agent.net.operators import Operators
from meshpass_agent.plan.start_plan import StartPlan


class RecordPipe(NamedTuple):
    """The agent's end of the access log from which it counts traffic."""

    descriptor: int
    record_end: str


class Envoy:
    def __init__(
        self, process: asyncio.subprocess.Process, records: RecordPipe | None = None
    ) -> None:
        self.process = process
        self.records = records

    async def watch(self) -> None:
        """Returns if Envoy was asked to leave through its admin port, and raises if it failed."""
        status = await self.process.wait()
        if status != 0:
            how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            raise MeshpassError(f"Envoy ended {how}", "Its own lines above may say why.")

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()


@asynccontextmanager
async def running_envoy(plan: StartPlan) -> AsyncIterator[Envoy]:
    proxy_config = plan.config.proxy_config
    generated = proxy_config.config_path / "envoy-rev.json"
    command = command_line(plan, proxy_config.custom_config_file or generated)
    if custom := proxy_config.custom_config_file:
        if not has_content(custom):
            raise MeshpassError(f"{custom} is missing or empty", "Check customConfigFile.")
    else:
        _check_ports(plan)
        replace_file(generated, json.dumps(bootstrap(plan), indent=2).encode(), 0o644)
    envoy = await _start(command, plan)
    try:
        async with AsyncExitStack() as stack:
            if admin_socket := plan.config.envoys_admin_socket:
                port = stack.enter_context(listen(admin_address(plan), ADMIN_SETTING))
                relay = relaying_admin(port, admin_socket, Operators(envoy.process.pid))
                await stack.enter_async_context(relay)
            yield envoy
    finally:
        await envoy.kill()
        if envoy.records:
            os.close(envoy.records.descriptor)
        if not custom:  # which may have that very name
            generated.unlink(missing_ok=True)


def _check_ports(plan: StartPlan) -> None:
    """Envoy would fail as well, but later, and without naming the setting."""
    with ExitStack() as held:
        for setting, address in own_addresses(plan).items():
            held.enter_context(listen(address, setting))


async def _start(command: list[str], plan: StartPlan) -> Envoy:
    variables = workload_variables(plan)
    if not plan.node.counts_traffic:
        return Envoy(await _spawn(command, variables, asyncio.subprocess.DEVNULL))
    ours, envoys = os.pipe()
    record_end = variables[traffic_records.END_VARIABLE] = f"~{os.urandom(8).hex()}"
    try:
        return Envoy(await _spawn(command, variables, envoys), RecordPipe(ours, record_end))
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(envoys)


async def _spawn(
    command: list[str], variables: dict[str, str], stdin: int
) -> asyncio.subprocess.Process:
    try:
        # In a group of its own, Ctrl-C reaches the agent alone, which then drains it.
        return await asyncio.create_subprocess_exec(
            *command,
            stdin=stdin,
            env=os.environ | variables,
            process_group=0,
            preexec_fn=dying_with_parent(),
        )
    except OSError as error:
        raise MeshpassError(
            f"cannot run {command[0]}: {error.strerror}", "Check binaryPath in PROXY_CONFIG."
        ) from error
