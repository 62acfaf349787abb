"""The `meshpass-agent` command line. Each subcommand imports only what it needs."""

import argparse
import gc
import time
from pathlib import Path
from typing import NoReturn

from meshpass._internal.logs import add_log_flags, configure_logging, get_logger
from meshpass._internal.program import CommandLine, run_program, version_line

PROGRAM = "meshpass-agent"


def main() -> NoReturn:
    run_program(PROGRAM, _dispatch)


def _dispatch() -> int:
    started = time.monotonic()
    gc.disable()  # imports make no garbage worth the search; the sidecar turns it on again
    parser = _command_line()
    flags, unknown = parser.parse_known_args()
    if flags.command == "version":
        print(version_line(PROGRAM))
        return 0
    configure_logging(flags)
    if unknown:
        # As in Istio, where a newer injector may pass flags that an older proxy lacks.
        get_logger("agent").warning("ignoring the unknown arguments %s", " ".join(unknown))
    from meshpass_agent.launch import run_proxy

    run_proxy(flags, started)
    return 0


class _ProxyCommand(CommandLine):
    def format_help(self) -> str:
        from meshpass_agent.settings.configuration import describe_settings

        is_proxy = self.prog.endswith("proxy")
        return super().format_help() + (f"\n{describe_settings()}\n" if is_proxy else "")


def _command_line() -> CommandLine:
    parser = CommandLine(
        prog=PROGRAM, description="Gives a workload its certificates, and Envoy its configuration."
    )
    commands = parser.add_subparsers(dest="command", required=True, parser_class=_ProxyCommand)
    commands.add_parser("version", help="print the version")
    _add_proxy_flags(commands.add_parser("proxy", help="run the sidecar", allow_abbrev=False))
    return parser


def _add_proxy_flags(proxy: argparse.ArgumentParser) -> None:
    proxy.add_argument("type", nargs="?", default="sidecar", choices=("sidecar", "router"))
    proxy.add_argument("--domain", help="DNS suffix (default: <namespace>.svc.cluster.local)")
    proxy.add_argument(
        "--meshConfig",
        type=Path,
        metavar="FILE",
        help="its defaultConfig is read (default: ./etc/istio/config/mesh, if it exists)",
    )
    proxy.add_argument("--serviceCluster", metavar="NAME", help="the node's cluster name")
    proxy.add_argument(
        "--proxyLogLevel",
        default="warning",
        metavar="LEVELS",
        help="Envoy's log levels, such as info,misc:error (default: %(default)s)",
    )
    proxy.add_argument(
        "--proxyComponentLogLevel", default="", metavar="LEVELS", help="more of the same"
    )
    proxy.add_argument("--concurrency", type=int, default=0, help="Envoy's worker count")
    add_log_flags(proxy)
