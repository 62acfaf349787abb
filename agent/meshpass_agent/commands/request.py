"""`meshpass-agent request`."""

import argparse
import os
import signal
import string
import sys
from urllib.parse import quote

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.program import CommandLine
from meshpass._internal.sidecar import ports
from meshpass_agent.commands.shared import parse_flags, proxy_config
from meshpass_agent.http.blocking import call

_USUAL_PORTS = (ports.ENVOY_ADMIN, ports.ISTIO_DEBUG, ports.STATUS, ports.HEALTH)
_DEADLINE_SECONDS = 60


def run(arguments: list[str]) -> int:
    parser = CommandLine(
        prog="meshpass-agent request",
        description="Send a request to Envoy's admin port, or to the agent, and print the reply.",
        allow_abbrev=False,
    )
    _add_flags(parser)
    flags = parse_flags(parser, arguments)
    _verify_port(flags.debug_port)
    address = Address("localhost", flags.debug_port)
    target = "/" + quote(os.fsencode(flags.path.removeprefix("/")), safe=string.punctuation)
    answer = call(address, flags.method, target, _DEADLINE_SECONDS, body=flags.body)
    if answer.status >= 400 and answer.status != 404:  # Envoy's 404 lists its paths
        raise MeshpassError(f"{address} answered {answer}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    sys.stdout.buffer.writelines([answer.body, b"\n"])
    return 0


def _verify_port(port: int) -> None:
    """Leave to run this command in a pod is not leave to call its application."""
    if port in _USUAL_PORTS:
        return
    config = proxy_config()
    allowed = sorted({*_USUAL_PORTS, config.admin_port, config.status_port} - {0})
    if port not in allowed:
        raise MeshpassError(
            f"--debug-port {port} is not one of the sidecar's ports",
            f"Use one of {', '.join(map(str, allowed))}.",
        )


def _add_flags(request: argparse.ArgumentParser) -> None:
    request.add_argument("method", type=_method, help="the HTTP method, such as GET or POST")
    request.add_argument(
        "path", help="the path to request, such as config_dump or 'stats?filter=server'"
    )
    request.add_argument(
        "body", nargs="?", type=os.fsencode, help="the body to send with the request"
    )
    request.add_argument(
        "--debug-port",
        type=int,
        default=ports.ENVOY_ADMIN,
        metavar="PORT",
        help=f"the port to call: {ports.ENVOY_ADMIN} is Envoy's admin port, and "
        f"{ports.STATUS} is the agent's status port (default: %(default)s)",
    )


def _method(text: str) -> str:
    if not (text.isascii() and text.isalpha()):
        raise argparse.ArgumentTypeError("expected an HTTP method, such as GET")
    return text.upper()
