"""`meshpass ca`."""

import asyncio
import json
import os
import textwrap
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from meshpass._internal.durations import format_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.extras import needs_extra
from meshpass._internal.files import is_absent
from meshpass._internal.logs import printable
from meshpass._internal.spiffe_id import parse_segment
from meshpass_cli.options import checked

app = typer.Typer(help="The mesh's certificate authority.", no_args_is_help=True)

HAS_PROBLEM = 3  # 1 is for a command that could not ask, and 2 for a bad option

_DAY = 24 * 3600
_COLUMNS, _MARGIN = 80, 9


@app.command(
    epilog="Exits with 0 if all is well, 3 if there is a problem, and 1 if istiod cannot be asked."
    "\n\nExample: meshpass ca status --state-dir ./state"
)
def status(
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="istiod's --state-dir.")
    ] = None,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A cluster. Unset: KUBECONFIG, then ~/.kube/config."),
    ] = None,
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace", "-n", parser=checked(parse_segment), metavar="NAME", help="istiod's."
        ),
    ] = "istio-system",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show where each istiod's keys come from, its issuer and roots, and any problem."""
    if state_dir and kubeconfig:
        raise typer.BadParameter("give it or --kubeconfig, not both", param_hint="--state-dir")
    with needs_extra("istiod"):
        from meshpass_istiod.admin import survey
    if state_dir:
        found = survey.of_state_directory(state_dir)
    else:
        found = asyncio.run(survey.of_cluster(kubeconfig or _usual_kubeconfig(), namespace))
    print(json.dumps(found.facts(), indent=2) if as_json else _as_text(found.facts()))
    if not found.is_healthy:
        raise typer.Exit(HAS_PROBLEM)


def _usual_kubeconfig() -> Path:
    match list(dict.fromkeys(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)))):
        case [only]:
            return Path(only)
        case [_, *_]:
            raise MeshpassError("KUBECONFIG lists several files", "Choose one with --kubeconfig.")
    with suppress(RuntimeError):  # a user with no home
        if not is_absent(default := Path.home() / ".kube/config"):
            return default
    raise MeshpassError("there is no mesh to ask", "Give --state-dir DIR or --kubeconfig FILE.")


def _as_text(facts: dict[str, Any]) -> str:
    blocks = [list(_rows_of(server)) for server in facts["servers"]]
    blocks.append([("problem", problem) for problem in facts["problems"]])
    return "\n\n".join("\n".join(_line(*row) for row in block) for block in blocks if block)


def _rows_of(server: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "server", server["server"]
    yield "keys", server["source"]
    if server["issuer"]:
        yield from _certificate_rows("issuer", server["issuer"])
    else:
        yield "issuer", "none"
    for certificate in server["path"][1:]:
        yield from _certificate_rows("under", certificate)
    for root in server["roots"]:
        yield from _certificate_rows("root", root)
    if server["crls"]:
        yield "crls", str(server["crls"])
    for problem in server["problems"]:
        yield "problem", problem


def _certificate_rows(role: str, certificate: dict[str, str]) -> Iterator[tuple[str, str]]:
    left = round(datetime.fromisoformat(certificate["expiry"]).timestamp() - time.time())
    span = f"{left // _DAY} days" if left >= 2 * _DAY else format_duration(max(left, 0))
    when = f"in {span}" if left > 0 else "EXPIRED"
    yield role, certificate["subject"]
    yield "", f"until {certificate['expiry']} ({when}), SHA-256 {certificate['sha256'][:16]}"


def _line(name: str, value: str) -> str:
    lines = textwrap.wrap(
        printable(value), _COLUMNS - _MARGIN, break_long_words=False, break_on_hyphens=False
    )
    return name.ljust(_MARGIN) + f"\n{' ' * _MARGIN}".join(lines)
