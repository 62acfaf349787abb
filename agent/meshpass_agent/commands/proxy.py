"""`meshpass-agent proxy`."""

import argparse
import time
from pathlib import Path

from meshpass._internal.logs import add_log_flags, configure_logging, get_logger
from meshpass._internal.program import CommandLine
from meshpass_agent.app.launch import run_proxy
from meshpass_agent.settings.configuration import describe_settings
from meshpass_agent.settings.unsupported import unsupported_flags

_TYPES = ("sidecar", "router")


def run(arguments: list[str]) -> int:
    parser = CommandLine(
        prog="meshpass-agent proxy",
        description="Run the sidecar.",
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
    run_proxy(flags, started=time.monotonic() - time.process_time())
    return 0


def parse_flags(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[argparse.Namespace, list[str]]:
    """The flags, and the words that are not known."""
    _add_flags(parser)
    # As in Go, a bare switch does not take the proxy's type for its value.
    words = [
        f"{word}=true" if word == "--log_as_json" and after in _TYPES else word
        for word, after in zip(arguments, [*arguments[1:], ""], strict=False)
    ]
    return parser.parse_known_args(words)


def _add_flags(proxy: argparse.ArgumentParser) -> None:
    proxy.add_argument("type", nargs="?", default="sidecar", choices=_TYPES)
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
    proxy.add_argument("--outlierLogPath", metavar="FILE", help="where Envoy logs ejected hosts")
    add_log_flags(proxy)
    for flag in unsupported_flags():
        proxy.add_argument(flag, nargs="?", const="true", help=argparse.SUPPRESS)
