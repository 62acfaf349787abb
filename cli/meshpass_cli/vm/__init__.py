"""`meshpass vm`."""

import typer

from meshpass_cli.vm import command

app = typer.Typer(help="Machines that join a mesh.", no_args_is_help=True)
app.command(epilog=command.EXAMPLES)(command.bundle)
