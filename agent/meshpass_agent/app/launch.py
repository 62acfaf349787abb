"""`meshpass-agent proxy`: checks the settings, starts Envoy, and only then loads the rest."""

import argparse
import asyncio
import fcntl
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from meshpass._internal.addresses import Address, listen
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import configure_logging, get_logger
from meshpass._internal.program import CommandLine
from meshpass._internal.tasks import stop_on_signals
from meshpass_agent.envoy.prebound_socket import prebind_xds_socket
from meshpass_agent.envoy.process import running_envoy
from meshpass_agent.net.reserved_ports import reserve
from meshpass_agent.net.sockets import SocketAccess, make_folder_for
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.grpc_environment import prepare_for_grpc
from meshpass_agent.runtime.heap_trimmer import tune_allocator
from meshpass_agent.settings.configuration import Configuration, describe_settings
from meshpass_agent.settings.flags import parse_flags
from meshpass_agent.settings.unsupported import check_unsupported


def run(arguments: list[str]) -> int:
    parser = CommandLine(
        prog="meshpass-agent proxy",
        description="Run the agent and Envoy as a sidecar or a gateway.",
        epilog=describe_settings(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    flags, unknown = parse_flags(parser, arguments)
    configure_logging(flags)
    if unknown:
        # As in Istio, where a newer injector may pass flags that an older proxy lacks.
        get_logger("agent").warning("ignoring the unknown arguments %s", " ".join(unknown))
    # The processor time so far is the start-up that has already gone by.
    _launch(flags, started=time.monotonic() - time.process_time())
    return 0


def _launch(flags: argparse.Namespace, started: float) -> None:
    tune_allocator()
    # Operating systems' bundles have such roots, and the warning would not be a line of the log.
    warnings.filterwarnings("ignore", "Parsed a serial number which wasn't positive")
    config = Configuration(flags, dict(os.environ))
    check_unsupported(config)
    asyncio.run(_run(config, started))


async def _run(config: Configuration, started: float) -> None:
    stop = stop_on_signals()
    async with AsyncExitStack() as stack:
        stack.enter_context(_sole_use_of(config.proxy_config.config_path, config.socket_access))
        plan = StartPlan.of(config)
        for warning in plan.warnings:
            get_logger("agent").warning("%s", warning)
        for reserved in config.proxy.reserved_ports:
            stack.enter_context(reserve(reserved))
        status_port = None
        if port := config.proxy_config.status_port:
            address = Address(plan.status_host, port)
            status_port = stack.enter_context(listen(address, "statusPort in PROXY_CONFIG"))
        prebound_socket = envoy = None
        if config.runs_generated_bootstrap:
            prebound_socket = stack.enter_context(prebind_xds_socket(config.envoys_xds_socket))
        if not config.proxy.disable_envoy:
            envoy = await stack.enter_async_context(running_envoy(plan))

        prepare_for_grpc()
        from meshpass_agent.app.sidecar import run_sidecar  # gRPC loads while Envoy starts

        await run_sidecar(plan, envoy, prebound_socket, status_port, stop, started)


@contextmanager
def _sole_use_of(folder: Path, access: SocketAccess) -> Iterator[None]:
    make_folder_for(access, folder, "configPath in PROXY_CONFIG")
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise MeshpassError(
            f"another agent is using {folder.resolve()}",
            "Stop it, or give this one another working directory.",
        ) from None
    except OSError as error:
        raise MeshpassError(
            f"cannot use {folder}: {error.strerror}", "Check configPath."
        ) from error
    try:
        yield
    finally:
        os.close(descriptor)
