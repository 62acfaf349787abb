"""The flags and variables that the agent runs with, or would."""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.program import CommandLine
from meshpass_agent.doctor import output
from meshpass_agent.doctor.processes import AgentProcess, agent_running_here
from meshpass_agent.doctor.unit import USUAL_UNIT, Unit
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.settings.flags import parse_flags

BAD_OPTION = 2


class Invocation(NamedTuple):
    options: argparse.Namespace  # the command's own
    flags: argparse.Namespace  # as `proxy` would parse them
    origins: dict[str, str]  # of the flags that are not at their default, and the unit's variables
    process: AgentProcess | None

    def configuration(self) -> Configuration:
        return Configuration(self.flags, dict(os.environ))


class DoctorOptions(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, epilog: str) -> None:
        super().__init__(
            prog=f"meshpass-agent {command}",
            description=description,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_argument("--json", action="store_true", help="print the result as JSON")
        self.add_argument(
            "--unit",
            nargs="?",
            type=Path,
            const=USUAL_UNIT,
            metavar="FILE",
            help="on a VM, take the user, directory, variables and flags from the agent's systemd "
            "unit; without FILE, read %(const)s",
        )
        flags = self.add_argument_group(
            "the agent's flags",
            "These are read from the running agent, or from --unit. With neither, give\n"
            "them as to 'proxy'.",
        )
        flags.add_argument(
            "type",
            nargs="?",
            choices=("sidecar", "router"),
            help="the type of proxy that the agent runs",
        )
        flags.add_argument(
            "--meshConfig", metavar="FILE", help="the mesh settings file that the agent reads"
        )
        flags.add_argument("--domain", help="the DNS domain that the agent is given")

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {output.as_text(message)}", file=sys.stderr)
        print(f"See '{self.prog} --help'.", file=sys.stderr)
        sys.exit(BAD_OPTION)

    def invocation(self, arguments: list[str]) -> Invocation:
        """Parses the arguments.

        With --unit, this process takes on the unit's user, directory and environment.
        """
        options = self.parse_args(arguments)
        try:
            return _invocation(options)
        except MeshpassError as error:
            self.error(str(error))


def _invocation(options: argparse.Namespace) -> Invocation:
    origins, words, source = {}, [], ""
    if options.unit:
        unit = Unit.read(options.unit)
        if unit.is_certs:
            raise MeshpassError(f"{options.unit} runs 'meshpass-agent certs', not a sidecar")
        unit.enter()
        origins, words, source = dict(unit.origins), unit.arguments, str(options.unit)
    if (process := agent_running_here()) and not options.unit:
        words, source = process.arguments, "the running agent's command line"
    given = [options.type] if options.type else []
    given += [
        f"--{name}={value}" for name in ("meshConfig", "domain") if (value := vars(options)[name])
    ]
    flags, defaults = _proxy_flags(words), _proxy_flags([])
    origins |= {
        name: source for name, value in vars(flags).items() if value != vars(defaults)[name]
    }
    for name, value in vars(_proxy_flags(given)).items():
        if name in ("type", "meshConfig", "domain") and vars(options)[name]:
            setattr(flags, name, value)
            origins[name] = "this command line"
    return Invocation(options, flags, origins, process)


def _proxy_flags(words: list[str]) -> argparse.Namespace:
    parser = CommandLine(prog="meshpass-agent proxy", allow_abbrev=False, add_help=False)
    return parse_flags(parser, words)[0]
