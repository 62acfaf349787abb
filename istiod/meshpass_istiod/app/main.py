"""The `meshpass-istiod` command line."""

import argparse
import asyncio
import ctypes
import gc
import os
import resource
from contextlib import suppress
from typing import NoReturn

from meshpass._internal.extras import needs_extra
from meshpass._internal.logs import configure_logging
from meshpass._internal.program import CommandLine, run_program, version_line
from meshpass_istiod.settings.flags import add_flags, check_unsupported
from meshpass_istiod.variables import VARIABLES

PROGRAM = "meshpass-istiod"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main() -> NoReturn:
    run_program(PROGRAM, _dispatch)


def _dispatch() -> int:
    flags = _command_line().parse_args()
    if flags.command == "version":
        print(version_line(PROGRAM))
        return 0
    configure_logging(flags)
    check_unsupported(flags, os.environ)
    _allow_all_open_files()
    _tune_allocator()
    gc.disable()  # importing makes no garbage, and looking for it delays a restart
    with needs_extra("istiod"):
        from meshpass_istiod.app.server import serve
        from meshpass_istiod.serving.event_loop import EventLoop
    gc.freeze()
    gc.enable()
    with asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(serve(flags))
    return 0


def _allow_all_open_files() -> None:
    """A connection takes three descriptors, so the usual limit of 1,024 serves few proxies."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _tune_allocator() -> None:
    """uvloop gives each TLS connection a buffer of 256 KiB, of which it uses little.

    Left alone, glibc would fill those from the pages of freed responses, and keep them resident.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "gnu_get_libc_version"):
        libc.mallopt(_M_MMAP_THRESHOLD, 256 * 1024)
        libc.mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)


def _command_line() -> CommandLine:
    parser = CommandLine(
        prog=PROGRAM,
        description="meshpass-istiod is the mesh's certificate authority and xDS server.",
    )
    parser.add_version_flag()
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser(
        "version", help="print the program's version", description="Print the program's version."
    )
    discovery = commands.add_parser(
        "discovery",
        help="sign workload certificates and serve xDS",
        description="Sign workload certificates, and serve configuration to proxies over xDS.",
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(["environment:", *(group.describe() for group in VARIABLES)]),
    )
    add_flags(discovery)
    return parser
