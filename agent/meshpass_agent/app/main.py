"""The `meshpass-agent` command line."""

import argparse
import gc
import importlib
import sys
from typing import NoReturn

from meshpass._internal.program import CommandLine, run_program, version_line

PROGRAM = "meshpass-agent"

_COMMANDS = {
    "proxy": "run the sidecar",
    "doctor": "find what is wrong with the sidecar, and say how to mend it",
    "config": "print each effective setting, and where it came from",
    "wait": "wait until the sidecar is ready",
    "request": "send a request to Envoy's admin port, or to the agent",
    "istio-iptables": "send a pod's or a VM's traffic through the sidecar",
    "istio-clean-iptables": "undo istio-iptables",
    "version": "print the version",
}


def main() -> NoReturn:
    run_program(PROGRAM, _dispatch)


def _dispatch() -> int:
    gc.disable()  # imports make no garbage worth the search; the sidecar turns it on again
    command = _command_line().parse_args(sys.argv[1:2]).command
    if command == "version":
        print(version_line(PROGRAM))
        return 0
    module = importlib.import_module(f"meshpass_agent.commands.{command.replace('-', '_')}")
    return int(module.run(sys.argv[2:]))


def _command_line() -> argparse.ArgumentParser:
    parser = CommandLine(
        prog=PROGRAM, description="Gives a workload its certificates, and Envoy its configuration."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
