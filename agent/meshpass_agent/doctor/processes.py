"""Finds the agent's process, as its flags are nowhere else."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROGRAMS = ("meshpass-agent", "pilot-agent", "meshpass_agent")


class AgentProcess(NamedTuple):
    arguments: list[str]  # those after `proxy`
    environment: dict[str, str]


def agent_running_here() -> AgentProcess | None:
    """Finds this user's agent. Another user's flags could send the token to any server."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if not _is_run_by_this_user(folder):
                continue
            arguments = proxy_arguments(_words_in(folder / "cmdline"))
            if arguments is not None and (folder / "cwd").samefile("."):
                pairs = (word.partition("=") for word in _words_in(folder / "environ"))
                environment = {name: value for name, _, value in pairs}
                return AgentProcess(arguments, environment)
    return None


def proxy_arguments(command: list[str]) -> list[str] | None:
    """Returns the arguments after `proxy`, or None unless `command` runs the sidecar."""
    return agent_arguments(command, "proxy")


def agent_arguments(command: list[str], subcommand: str) -> list[str] | None:
    is_python = bool(command) and Path(command[0]).name.startswith("python")
    for index, word in enumerate(command if is_python else command[:1]):
        if Path(word).name in _PROGRAMS and command[index + 1 : index + 2] == [subcommand]:
            return command[index + 2 :]
    return None


def _is_run_by_this_user(folder: Path) -> bool:
    """Ignores who owns the /proc folder, as any process can make that show as root."""
    lines = (folder / "status").read_text(errors="replace").split("\n")
    users = next((line.split()[1:] for line in lines if line.startswith("Uid:")), [])
    return set(users) == {str(os.geteuid())}


def _words_in(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split("\0")[:-1]
