"""`meshpass demo`."""

from typing import Annotated

import typer

from meshpass._internal.extras import needs_extra


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave the mesh running, and print commands to try.")
    ] = False,
) -> None:
    """Run a small demonstration mesh of real Envoys on loopback."""
    with needs_extra("demo"):
        from meshpass_cli.demo.processes import packaged_envoy
        from meshpass_cli.demo.run import run_demo

        packaged_envoy()
    run_demo(keep=keep)
