"""`meshpass-agent wait`."""

import argparse
import re
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.program import CommandLine
from meshpass._internal.sidecar import ports
from meshpass_agent.commands.shared import parse_flags, proxy_config
from meshpass_agent.http.blocking import call

log = get_logger("wait")

_LAST_WORD_SECONDS = 1


class _Url(NamedTuple):
    address: Address
    target: str
    https: bool


def run(arguments: list[str]) -> int:
    parser = CommandLine(
        prog="meshpass-agent wait",
        description="Wait until the sidecar is ready.",
        allow_abbrev=False,
    )
    _add_flags(parser)
    flags = parse_flags(parser, arguments)
    url: _Url = flags.url
    deadline = time.monotonic() + flags.timeoutSeconds
    while True:
        left = max(deadline - time.monotonic(), _LAST_WORD_SECONDS)
        seconds = min(flags.requestTimeoutMillis / 1000 or left, left)
        try:
            answer = call(url.address, "GET", url.target, seconds, https=url.https)
        except MeshpassError as error:
            answered, reason = False, str(error)
        else:
            if answer.status == 200:
                log.info("%s is ready", url.address)
                return 0
            answered, reason = True, f"{url.address} answered {answer}"
        log.debug("not ready: %s", reason)
        if (left := deadline - time.monotonic()) <= 0:
            break
        time.sleep(min(flags.periodMillis / 1000, left))
    if not answered and (explanation := _ask_agent_why(url)):
        reason += f"; {explanation}"
    raise MeshpassError(f"the sidecar is not ready after {flags.timeoutSeconds} s: {reason}")


def _ask_agent_why(url: _Url) -> str | None:
    """Envoy's port stays closed until Envoy has its configuration. The agent knows why."""
    if url.target != ports.READY_ROUTE:
        return None
    try:
        agent = Address(url.address.host, proxy_config().status_port)
        if agent.port in (0, url.address.port):
            return None
        answer = call(agent, "GET", ports.READY_ROUTE, _LAST_WORD_SECONDS)
        return f"the agent at {agent} answered {answer}"
    except MeshpassError as error:
        return f"the agent cannot be asked why: {error}"


def _add_flags(wait: argparse.ArgumentParser) -> None:
    wait.add_argument(
        "--url",
        type=_url,
        default=f"http://localhost:{ports.HEALTH}{ports.READY_ROUTE}",
        help="the URL that must answer 200 (default: %(default)s)",
    )
    for name, default, summary in (
        ("--timeoutSeconds", 60, "how many seconds to wait before giving up"),
        ("--periodMillis", 500, "how many milliseconds to pause between attempts"),
        (
            "--requestTimeoutMillis",
            500,
            "how many milliseconds one attempt may take; 0 means no limit",
        ),
    ):
        wait.add_argument(
            name, type=_amount, default=default, metavar="N", help=f"{summary} (default: {default})"
        )


def _amount(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError("expected a whole number from 0 to 999999999")
    return int(text)


def _url(text: str) -> _Url:
    with suppress(ValueError):
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and re.fullmatch("[!-~]+", text):
            https = parts.scheme == "https"
            address = Address(parts.hostname, parts.port or (443 if https else 80))
            return _Url(address, (parts.path or "/") + (parts.query and f"?{parts.query}"), https)
    raise argparse.ArgumentTypeError(
        f"expected a URL such as http://localhost:{ports.HEALTH}{ports.READY_ROUTE}"
    )
