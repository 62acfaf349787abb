"""`meshpass-agent certs`: parses its flags, and only then loads the rest."""

import argparse
import asyncio
import gc
import warnings

from meshpass._internal.logs import add_log_flags, configure_logging
from meshpass._internal.program import CommandLine, folder_or_file
from meshpass_agent.certs.certs_plan import CertsOptions
from meshpass_agent.commands.shared import whole_number
from meshpass_agent.runtime.grpc_environment import prepare_for_grpc
from meshpass_agent.runtime.heap_trimmer import tune_allocator

_DESCRIPTION = """\
Get a certificate for any program, write it to a directory, and keep it renewed.
This is the agent with no Envoy, traffic capture or open port."""

_EPILOG = """\
The agent's variables apply, such as SECRET_TTL, MESHPASS_RELOAD_PID_FILE and
MESHPASS_OUTPUT_CERTS_GROUP. 'meshpass-agent proxy --help' lists them all.

examples:
  meshpass-agent certs --token-file token --output /var/lib/db-certs
  meshpass-agent certs --output /var/lib/db-certs --once"""

_ONCE_SECONDS = 30


def run(arguments: list[str]) -> int:
    parser = _command_line()
    flags = parser.parse_args(arguments)
    if flags.timeoutSeconds is not None and not flags.once:
        parser.error("--timeoutSeconds needs --once")
    configure_logging(flags)
    tune_allocator()
    # Operating systems' bundles have such roots, and the warning would not be a line of the log.
    warnings.filterwarnings("ignore", "Parsed a serial number which wasn't positive")
    prepare_for_grpc()
    from meshpass_agent.app.certs_agent import CertsAgent

    gc.freeze()  # what the imports have allocated lasts for good
    gc.enable()
    agent = CertsAgent(CertsOptions(flags.output, flags.token_file, flags.socket))
    seconds = _ONCE_SECONDS if flags.timeoutSeconds is None else flags.timeoutSeconds
    asyncio.run(agent.run_once(seconds) if flags.once else agent.run())
    return 0


def _command_line() -> CommandLine:
    parser = CommandLine(
        prog="meshpass-agent certs",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--output",
        type=folder_or_file,
        required=True,
        metavar="DIR",
        help="the directory for the key, the certificate and the trust bundle",
    )
    parser.add_argument(
        "--token-file",
        type=folder_or_file,
        metavar="FILE",
        help="the file of the token to join with; not needed once the agent has joined",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--once", action="store_true", help="get one new certificate, write it, and exit"
    )
    mode.add_argument(
        "--socket",
        type=folder_or_file,
        metavar="PATH",
        help="also serve SDS and the SPIFFE Workload API on this Unix socket",
    )
    parser.add_argument(
        "--timeoutSeconds",
        type=whole_number,
        metavar="N",
        help=f"how many seconds --once waits for the CA (default: {_ONCE_SECONDS})",
    )
    add_log_flags(parser)
    return parser
