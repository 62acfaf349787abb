"""`meshpass vm`, which writes the bundle of files with which a VM joins a mesh.

`command` reads the mesh through `sources`, builds the `contents`, and writes the `folder`.
"""

import typer

from meshpass_cli.help import CommandWithArguments
from meshpass_cli.vm import command

app = typer.Typer(help="Add VMs to the mesh.", no_args_is_help=True)
app.command(cls=CommandWithArguments, epilog=command.EXAMPLES)(command.bundle)
