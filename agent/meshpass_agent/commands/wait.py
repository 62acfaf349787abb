"""`meshpass-agent wait`."""

import argparse
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.program import CommandLine, folder_or_file
from meshpass._internal.service_links import without_service_links
from meshpass._internal.sidecar import ports
from meshpass_agent.commands.shared import parse_flags, proxy_config, whole_number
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
        description="Wait until the sidecar, or 'meshpass-agent certs', is ready.",
        allow_abbrev=False,
    )
    _add_flags(parser)
    flags = parse_flags(parser, arguments)
    url: _Url | None = None if flags.output else flags.url or _usual_url()
    deadline = time.monotonic() + flags.timeoutSeconds
    while True:
        left = max(deadline - time.monotonic(), _LAST_WORD_SECONDS)
        seconds = min(flags.requestTimeoutMillis / 1000 or left, left)
        try:
            reason = _why_unready(url, seconds) if url else _why_unwritten(flags.output, seconds)
        except MeshpassError as error:
            answered, reason = False, str(error)
        else:
            if not reason:
                log.info("%s is ready", url.address if url else flags.output)
                return 0
            answered = True
        log.debug("not ready: %s", reason)
        if (left := deadline - time.monotonic()) <= 0:
            break
        time.sleep(min(flags.periodMillis / 1000, left))
    if url and not answered and (explanation := _ask_agent_why(url)):
        reason += f"; {explanation}"
    subject = "the sidecar" if url else flags.output
    raise MeshpassError(f"{subject} is not ready after {flags.timeoutSeconds} s: {reason}")


def _usual_url() -> _Url:
    """Envoy's readiness port, or the agent's own status port if there is no Envoy."""
    address = Address("localhost", ports.HEALTH)
    if os.environ.get("DISABLE_ENVOY"):
        from meshpass._internal.settings import Layer
        from meshpass_agent.settings.proxy import ProxySettings

        settings = ProxySettings(Layer("the environment", without_service_links(os.environ)))
        if settings.disable_envoy:
            host = settings.status_host or "0.0.0.0"
            host = "localhost" if host in ("0.0.0.0", "::") else host
            if not (address := Address(host, proxy_config().status_port)).port:
                raise MeshpassError(
                    "DISABLE_ENVOY is set and statusPort is 0, so there is no port to ask",
                    "Give statusPort a port in PROXY_CONFIG.",
                )
    return _Url(address, ports.READY_ROUTE, https=False)


def _why_unready(url: _Url, seconds: float) -> str:
    answer = call(url.address, "GET", url.target, seconds, https=url.https)
    return "" if answer.status == 200 else f"{url.address} answered {answer}"


def _why_unwritten(output: Path, seconds: float) -> str:
    from meshpass_agent.certs.status_socket import ask_status

    return "; ".join(ask_status(output, seconds).unready)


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
    subject = wait.add_mutually_exclusive_group()
    subject.add_argument(
        "--url",
        type=_url,
        help=f"the URL that must answer 200 (default: http://localhost:{ports.HEALTH}"
        f"{ports.READY_ROUTE}, or the agent's statusPort with DISABLE_ENVOY)",
    )
    subject.add_argument(
        "--output",
        type=folder_or_file,
        metavar="DIR",
        help="wait until 'meshpass-agent certs' has a valid certificate in this directory",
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
            name,
            type=whole_number,
            default=default,
            metavar="N",
            help=f"{summary} (default: {default})",
        )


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
