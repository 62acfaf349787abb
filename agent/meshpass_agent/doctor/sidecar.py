"""The sidecar under examination, and the check of its settings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content
from meshpass._internal.service_links import without_service_links
from meshpass._internal.sidecar import paths
from meshpass_agent.cert_files.reload import verify_reload_command
from meshpass_agent.doctor.effective import is_agents_variable
from meshpass_agent.doctor.findings import SETTINGS, DoctorFinding
from meshpass_agent.doctor.invocation import Invocation
from meshpass_agent.envoy.command import command_line
from meshpass_agent.net.sockets import is_live
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.settings.unsupported import unsupported_settings


@dataclass(frozen=True)
class ExaminedSidecar:
    invocation: Invocation
    plan: StartPlan
    is_up: bool
    patience: float  # for one answer, in seconds
    warnings: list[str]  # those that the agent logs as it starts

    @classmethod
    def of(cls, invocation: Invocation, patience: float) -> Self:
        """Raises what would stop the agent from making its plan."""
        config = invocation.configuration()
        is_up = invocation.process is not None or is_live(config.xds_socket)
        # An agent that has left the workload socket to another server has one for files instead.
        owns_socket = is_up and not is_live(paths.FILES_SOCKET)
        warnings = unsupported_settings(config)
        as_at_start = _BeforeStart(config.flags, config.environment) if owns_socket else config
        plan = StartPlan.of(as_at_start)._replace(config=config)
        return cls(invocation, plan, is_up, patience, warnings + plan.warnings)

    @property
    def config(self) -> Configuration:
        return self.plan.config

    @property
    def status_address(self) -> Address:
        return self.plan.status_address


class _BeforeStart(Configuration):
    """Keeps a running agent's own socket from being taken for an external server's."""

    @property
    def workload_socket(self) -> Path:
        path = super().workload_socket
        return Path(os.devnull, path.name) if path.name == "socket" else path


def check_settings(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    faults = [SETTINGS.fail(error, "Correct it.") for error in _start_up_errors(sidecar.plan)]
    yield from faults or [SETTINGS.ok(f"{sidecar.plan.node.id}, {_mode(sidecar.plan)}")]
    for warning in sidecar.warnings:
        yield SETTINGS.warn(warning, "Correct it, or take it out.")
    if process := sidecar.invocation.process:
        ours, its = sidecar.config.environment, without_service_links(process.environment)
        names = (
            name for name in {*ours, *its} if name == "PROXY_CONFIG" or is_agents_variable(name)
        )
        if differing := sorted(name for name in names if ours.get(name) != its.get(name)):
            yield SETTINGS.warn(
                f"the running agent has other values for {', '.join(differing)}",
                "Run this in the agent's environment, or restart the agent in this one.",
            )
    elif sidecar.is_up and not sidecar.invocation.options.unit:
        yield SETTINGS.warn(
            "an agent runs here, but not as a process of this user, so its flags are not known",
            "Run this as the agent's user, or on a VM with --unit.",
        )


def _start_up_errors(plan: StartPlan) -> Iterator[MeshpassError]:
    config = plan.config
    folders = {"configPath in PROXY_CONFIG": config.proxy_config.config_path}
    if config.consumers.output and not plan.external_sds:
        folders["OUTPUT_CERTS"] = config.consumers.output
    for setting, folder in folders.items():
        if fault := why_unwritable(folder):
            yield MeshpassError(fault, f"Check {setting}, and who owns the folder.")
    try:
        verify_reload_command(config.consumers)
        if not config.proxy.disable_envoy:
            command_line(plan, Path())
            if custom := config.proxy_config.custom_config_file:
                _verify_bootstrap(custom)
        if config.dns.is_on(config.flags.type):
            from meshpass_agent.dns.proxy import DnsProxy

            DnsProxy(plan)
    except MeshpassError as error:
        yield error


def _verify_bootstrap(path: Path) -> None:
    if not has_content(path):
        raise MeshpassError(f"{path} is missing or empty", "Check customConfigFile.")


def why_unwritable(folder: Path) -> str | None:
    """A folder that is missing is no fault if the agent can make it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return None
    return (
        f"cannot write to {folder}" if nearest == folder else f"cannot make {folder} in {nearest}"
    )


def _mode(plan: StartPlan) -> str:
    if plan.external_sds:
        return "with an external SDS server"
    if plan.ca:
        return f"with certificates from {plan.ca.addresses[0]}"
    return "with mounted certificates"
