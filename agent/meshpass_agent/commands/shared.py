"""What the commands share: Istio's global flags, their values, and the sidecar's own ports."""

import argparse
import os
import re
from typing import TYPE_CHECKING

from meshpass._internal.logs import add_log_flags, configure_logging

if TYPE_CHECKING:
    from meshpass_agent.settings.proxy_config import ProxyConfig

_IGNORED_FLAGS = (
    *("--log_target", "--log_caller", "--log_stacktrace_level", "--vklog", "--log_rotate"),
    *("--log_rotate_max_age", "--log_rotate_max_backups", "--log_rotate_max_size"),
)


def parse_flags(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    add_log_flags(parser)
    parser.add_argument(*_IGNORED_FLAGS, dest="ignored", help=argparse.SUPPRESS)
    # As in Go, a bare switch does not take the next word for its value.
    words = [f"{word}=true" if word == "--log_as_json" else word for word in arguments]
    flags = parser.parse_intermixed_args(words)
    configure_logging(flags)
    return flags


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError("expected a whole number from 0 to 999999999")
    return int(text)


def proxy_config() -> "ProxyConfig":
    """Reads ProxyConfig as an agent here would. It is too slow for the usual path."""
    from meshpass._internal.settings import Layer
    from meshpass._internal.sidecar import paths
    from meshpass_agent.settings.pod import read_pod_file
    from meshpass_agent.settings.proxy_config import ProxyConfig

    environment = Layer("the environment", os.environ)
    return ProxyConfig.load(None, environment, read_pod_file(paths.POD_ANNOTATIONS))
