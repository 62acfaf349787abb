"""The `meshpass-istiod` command line."""

import argparse
from pathlib import Path
from typing import NoReturn

from meshpass._internal.addresses import Address
from meshpass._internal.extras import needs_extra
from meshpass._internal.logs import add_log_flags, configure_logging
from meshpass._internal.program import CommandLine, run_program, version_line
from meshpass_istiod.settings import Environment

PROGRAM = "meshpass-istiod"


def main() -> NoReturn:
    run_program(PROGRAM, _dispatch)


def _dispatch() -> int:
    flags = _command_line().parse_args()
    if flags.command == "version":
        print(version_line(PROGRAM))
        return 0
    configure_logging(flags)
    with needs_extra("istiod"):
        import uvloop

        from meshpass_istiod.server import serve
    uvloop.run(serve(flags))
    return 0


def _command_line() -> CommandLine:
    parser = CommandLine(
        prog=PROGRAM, description="Meshpass's certificate authority and discovery."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("version", help="print the version")
    discovery = commands.add_parser(
        "discovery",
        help="sign certificates and serve configuration",
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"environment:\n{Environment.describe()}",
    )
    discovery.add_argument(
        "--state-dir",
        type=_path,
        required=True,
        metavar="DIR",
        help="keeps the keys, and publishes root-cert.pem; made on first use",
    )
    discovery.add_argument(
        "--configDir", type=_path, metavar="DIR", help="YAML files of Istio's kinds; edits apply"
    )
    discovery.add_argument(
        "--meshConfig",
        type=_path,
        metavar="FILE",
        help="mesh settings (default: ./etc/istio/config/mesh, if it exists)",
    )
    for flag, default, purpose in (
        ("--secureGRPCAddr", ":15012", "the CA and ADS, over TLS"),
        ("--httpAddr", ":8080", "/ready"),
    ):
        discovery.add_argument(
            flag,
            type=_address,
            default=default,
            metavar="HOST:PORT",
            help=f"{purpose} (default: %(default)s)",
        )
    add_log_flags(discovery)
    return parser


def _path(text: str) -> Path:
    if not text:  # as from an unset shell variable; Path would take it for the working directory
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None
