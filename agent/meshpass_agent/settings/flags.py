"""The flags of `meshpass-agent proxy`, which `doctor` and `config` parse too."""

import argparse
from pathlib import Path

from meshpass._internal.logs import add_log_flags
from meshpass_agent.settings.unsupported import unsupported_flags

_TYPES = ("sidecar", "router")


def parse_flags(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[argparse.Namespace, list[str]]:
    """Returns the flags, and the words that are not known."""
    _add_flags(parser)
    # As in Go, a bare switch does not take the proxy's type for its value.
    words = [
        f"{word}=true" if word == "--log_as_json" and after in _TYPES else word
        for word, after in zip(arguments, [*arguments[1:], ""], strict=False)
    ]
    return parser.parse_known_args(words)


def _add_flags(proxy: argparse.ArgumentParser) -> None:
    proxy.add_argument(
        "type",
        nargs="?",
        default="sidecar",
        choices=_TYPES,
        help="the type of proxy, where router means a gateway (default: %(default)s)",
    )
    proxy.add_argument(
        "--domain", help="the proxy's DNS domain (default: <namespace>.svc.cluster.local)"
    )
    proxy.add_argument(
        "--meshConfig",
        type=Path,
        metavar="FILE",
        help="the mesh settings file to read defaultConfig from (default: "
        "./etc/istio/config/mesh, if it exists)",
    )
    proxy.add_argument(
        "--serviceCluster",
        metavar="NAME",
        help="the cluster name in Envoy's node identity; overrides ProxyConfig",
    )
    proxy.add_argument(
        "--proxyLogLevel",
        default="warning",
        metavar="LEVELS",
        help="Envoy's log levels, such as info,misc:error (default: %(default)s)",
    )
    proxy.add_argument(
        "--proxyComponentLogLevel",
        default="",
        metavar="LEVELS",
        help="log levels for Envoy's components, such as misc:error, in addition to "
        "--proxyLogLevel",
    )
    proxy.add_argument(
        "--concurrency",
        type=int,
        default=0,
        help="the number of Envoy worker threads; overrides ProxyConfig",
    )
    proxy.add_argument(
        "--outlierLogPath",
        metavar="FILE",
        help="the file where Envoy logs outlier detection events",
    )
    add_log_flags(proxy)
    for flag in unsupported_flags():
        proxy.add_argument(flag, nargs="?", const="true", help=argparse.SUPPRESS)
