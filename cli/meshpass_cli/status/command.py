"""The options of `meshpass status`, and its loop."""

import asyncio
import sys
import time
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass_cli import reach

if TYPE_CHECKING:
    from meshpass_istiod.admin.remote import MeshClient
    from meshpass_istiod.admin.status.overview import Overview

EPILOG = "\n\n".join(
    [
        "Exits with 0 if all is well, with 3 for an error, a rejection, or a certificate that"
        " has expired or soon will, and with 1 if istiod cannot be asked or no proxy has that"
        " name.",
        "Examples:",
        "meshpass status --state-dir ./state",
        "meshpass status --watch",
        "meshpass status reviews-v1-7d9c6b-x2k4p.shop --json",
    ]
)

_WATCH_SECONDS = 1
_REST_FACTOR = 3  # times what an answer took, so that a large mesh is asked less often
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def status(
    proxy: Annotated[
        str,
        typer.Argument(
            metavar="PROXY", help="A proxy to show in detail, as NAME or NAME.NAMESPACE."
        ),
    ] = "",
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep running, and show each change.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show the state of every proxy, and any configuration errors.

    The output gives each proxy's identity, certificate and xDS sync state.
    """

    async def show(mesh: "MeshClient") -> bool:
        from meshpass_cli.status import output

        overview = await _ask(mesh, proxy)
        if watch:
            await _watch(mesh, proxy, overview, as_json=as_json)
        print(output.as_json(overview, indent=2) if as_json else output.as_text(overview, proxy))
        return overview.is_healthy(format_time(time.time()))

    if not reach.with_mesh(state_dir, kubeconfig, context, namespace, show):
        raise typer.Exit(reach.HAS_PROBLEM)


async def _ask(mesh: "MeshClient", proxy: str) -> "Overview":
    overview = await mesh.overview(proxy)
    if proxy and not overview.proxies:
        raise MeshpassError(
            "; ".join([f"no proxy named {proxy} is connected", *overview.errors[:1]]),
            "'meshpass status' lists them. In its pod, 'meshpass-agent doctor' says why it is not.",
        )
    return overview


async def _watch(mesh: "MeshClient", proxy: str, first: "Overview", *, as_json: bool) -> NoReturn:
    """A terminal is redrawn. A pipe gets each change, and an outage of istiod is one of those."""
    from meshpass_cli.status import output

    latest, shown, took = first, None, 0.0
    while True:
        if sys.stdout.isatty() and not as_json:
            print(_CLEAR_SCREEN + output.as_screen(latest, proxy), end="", flush=True)
        elif latest != shown:
            text = output.as_json(latest) if as_json else output.as_text(latest, proxy) + "\n"
            print(text, flush=True)
        await asyncio.sleep(max(_WATCH_SECONDS, took * _REST_FACTOR))
        shown, started = latest, time.monotonic()
        try:
            latest = await _ask(mesh, proxy)
        except MeshpassError as error:
            latest = type(first)([], [], [str(error)], [])
        took = time.monotonic() - started
