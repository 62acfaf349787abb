"""`meshpass ca status`."""

import json
import textwrap
import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meshpass._internal.clock import format_time
from meshpass._internal.durations import format_duration
from meshpass._internal.logs import printable
from meshpass_cli import reach

if TYPE_CHECKING:
    from meshpass_istiod.admin.mesh_status import MeshStatus
    from meshpass_istiod.admin.remote import MeshClient

EPILOG = (
    "Exits with 0 if all is well, 3 if there is a problem, and 1 if istiod cannot be asked."
    "\n\nExample: meshpass ca status --state-dir ./state"
)

_DAY = 24 * 3600
_COLUMNS, _MARGIN = 80, 9


def status(
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
    revision: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show only the istiod replicas of this revision."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show the state of the CA on each istiod replica.

    The output covers the issuer, the trust bundle that each workload has, any rotation, the revoked
    identities and any problems.
    """
    found = reach.with_mesh(state_dir, kubeconfig, context, namespace, _ask)
    found = found.of_revision(revision) if revision else found
    print(json.dumps(found.facts(), indent=2) if as_json else _as_text(found))
    if not found.is_healthy:
        raise typer.Exit(reach.HAS_PROBLEM)


async def _ask(mesh: "MeshClient") -> "MeshStatus":
    from meshpass_istiod.admin.mesh_status import NoReportError

    try:
        return await mesh.mesh_status()
    except NoReportError as error:
        if not error.silent.servers:
            raise
        return error.silent


def _as_text(mesh_status: "MeshStatus") -> str:
    blocks = [list(_rows_of(server)) for server in mesh_status.facts()["servers"]]
    blocks.append(list(_rows_of_the_mesh(mesh_status)))
    return "\n\n".join("\n".join(_line(*row) for row in block) for block in blocks if block)


def _rows_of_the_mesh(mesh_status: "MeshStatus") -> Iterator[tuple[str, str]]:
    from meshpass_cli.ca.wording import STEPS, holding_up, token_needs

    newest = mesh_status.newest
    if newest.progress and (rotation := newest.progress.rotation).id:
        meaning = STEPS[rotation.step][rotation.is_aborted]
        yield "rotation", f"{rotation.step}, since {format_time(rotation.since)}: {meaning}"
        if rotation.step != "done":
            yield from (("waiting", line) for line in holding_up(mesh_status))
        yield from (("left", name) for name in rotation.left_behind)
        yield from (("token", line) for line in token_needs(mesh_status))
    for other in mesh_status.shared_with:
        yield "shared", f"with {other}"
    if mesh_status.shared_with:
        yield "", "so the root does not rotate by itself, and 'rotate' needs --force"
    for identity, when in sorted(newest.revoked.items()):
        yield "revoked", f"{identity} since {when}"
    yield from (("problem", problem) for problem in mesh_status.problems)


def _rows_of(server: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "server", server["server"]
    if server["revision"] != "default":
        yield "revision", server["revision"]
    yield "keys", server["source"]
    if server["key_uri"]:
        yield "hsm", server["key_uri"]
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
    for holding in server["holders"]:
        roots = " and ".join(holding["roots"]) or "roots that are not known"
        yield "holding", f"{roots}: {holding['count']} connected"
        yield from (("", name) for name in holding["names"])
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
