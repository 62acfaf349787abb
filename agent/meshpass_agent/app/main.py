"""The `meshpass-agent` command line."""

import argparse
import gc
import importlib
import sys
from typing import NoReturn

from meshpass._internal.program import CommandLine, run_program, version_line
from meshpass_agent.runtime.system_openssl import import_without_openssl

PROGRAM = "meshpass-agent"

# Each command's summary, and the function that runs it. Only the chosen one's module is imported.
_COMMANDS = {
    "proxy": ("run the agent and Envoy as a sidecar or a gateway", "app.launch:run"),
    "certs": (
        "keep any program's certificate files current",
        "app.certs_command:run",
    ),
    "doctor": ("diagnose the agent, and say how to fix each problem", "doctor.command:run"),
    "config": ("print each effective setting, and where it came from", "doctor.config_command:run"),
    "wait": ("wait until the sidecar, or 'certs', is ready", "commands.wait:run"),
    "request": ("send a request to Envoy's admin port, or to the agent", "commands.request:run"),
    "istio-iptables": (
        "redirect a Pod's or a VM's traffic to the sidecar",
        "capture.command:run_install",
    ),
    "istio-clean-iptables": (
        "remove the rules that istio-iptables wrote",
        "capture.command:run_clean",
    ),
}


def main() -> NoReturn:
    run_program(PROGRAM, _dispatch)


def _dispatch() -> int:
    gc.disable()  # imports make no garbage worth the search; the sidecar turns it on again
    parser = _command_line()
    command = parser.parse_args(sys.argv[1:2]).command
    if command == "version":
        parser.parse_known_args()  # answers -h, and lets Istio's flags for this command pass
        print(version_line(PROGRAM))
        return 0
    if command in ("proxy", "certs"):
        import_without_openssl()
    module, function = _COMMANDS[command][1].split(":")
    run = getattr(importlib.import_module(f"meshpass_agent.{module}"), function)
    return int(run(sys.argv[2:]))


def _command_line() -> argparse.ArgumentParser:
    parser = CommandLine(
        prog=PROGRAM,
        description="The Meshpass agent gives a workload its certificates and Envoy its "
        "configuration.",
    )
    parser.add_version_flag()
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, _) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    commands.add_parser(
        "version", help="print the program's version", description="Print the program's version."
    )
    return parser
