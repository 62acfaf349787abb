"""`meshpass fetch`."""

import json
import queue
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from meshpass._internal import revoked
from meshpass._internal.certificates import expires_at, issuer_of, name_of, uris_of
from meshpass._internal.clock import format_time
from meshpass._internal.credential import Credential
from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import make_directory, replace_file
from meshpass._internal.logs import printable
from meshpass._internal.settings import duration
from meshpass._internal.sidecar.paths import WORKLOAD_SOCKET
from meshpass_cli.options import checked


def fetch(
    socket: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="The path of the agent's socket. The default is the one in "
            f"SPIFFE_ENDPOINT_SOCKET, or else {WORKLOAD_SOCKET}.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Also write the key, chain and trust bundle to this directory, readable only by "
            "you.",
        ),
    ] = None,
    jwt: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AUDIENCE",
            help="Print a JWT-SVID for this audience instead. Repeat it for more audiences.",
        ),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for the agent.")
    ] = "5s",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show the certificate that an agent serves, or get a JWT-SVID from it.

    The command never prints the private key.
    """
    from meshpass_agent.cert_files.contents import file_contents
    from meshpass_agent.cert_files.folder import AtomicFolder

    lists: list[revoked.Revoked] = []
    seconds = checked(duration(), "--timeout")(timeout)
    if jwt:
        from meshpass_cli.fetch_jwt import print_jwt

        if output:
            raise MeshpassError("--output is for the certificate, and does not go with --jwt")
        print_jwt(socket, jwt, seconds, as_json)
        return
    credential = _first_credential(socket, seconds, lists.append if output else None)
    is_expired = credential.pair.expiry <= time.time()
    if output and not is_expired:
        make_directory(output, 0o700, "--output")
        if lists:
            replace_file(output / revoked.FILE, revoked.RevocationState(lists[-1]).encode(), 0o600)
        AtomicFolder(output, 0o600, None).write(file_contents(credential, pkcs8=True))
    facts = _facts(credential)
    print(json.dumps(facts, indent=2) if as_json else _as_text(facts))
    if is_expired:
        raise MeshpassError(
            "the certificate has expired" + (", so no file was written" if output else ""),
            "See the agent's /healthz/ready.",
        )


def _first_credential(
    socket: Path | None, timeout: float, take_revoked: Callable[[revoked.Revoked], None] | None
) -> Credential:
    from meshpass._client.socket_source import SocketSource

    received: queue.SimpleQueue[Credential] = queue.SimpleQueue()
    with closing(SocketSource(socket, received.put, take_revoked)) as source:
        try:
            return received.get(timeout=timeout)
        except queue.Empty:
            raise MeshpassError(f"no certificate after {timeout:g} s: {source.problem}") from None


def _facts(credential: Credential) -> dict[str, Any]:
    pair = credential.pair
    return {
        "id": " ".join(uris_of(pair.leaf)),
        "issuer": issuer_of(pair.leaf),
        "serial": f"{pair.leaf.serial_number:x}",
        "expiry": format_time(pair.expiry),
        "seconds_left": round(pair.expiry - time.time()),
        "roots": [
            {"subject": name_of(root), "expiry": format_time(expires_at(root))}
            for root in credential.roots
        ],
    }


def _as_text(facts: dict[str, Any]) -> str:
    left = facts["seconds_left"]
    when = f"in {format_duration(left)}" if left > 0 else "EXPIRED"
    rows = [
        ("id", facts["id"] or "none"),
        ("issuer", facts["issuer"]),
        ("serial", facts["serial"]),
        ("expiry", f"{facts['expiry']} ({when})"),
        *(("root", f"{root['subject']}, until {root['expiry']}") for root in facts["roots"]),
    ]
    return "\n".join(f"{name:8}{printable(value)}" for name, value in rows)
