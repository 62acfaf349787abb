"""The `meshpass` command line."""

import io
import sys
from typing import Annotated, NoReturn

import typer

from meshpass._internal.program import run_program, version_line
from meshpass_cli import ca, fetch, token, vm
from meshpass_cli.check import command as check
from meshpass_cli.demo import command as demo
from meshpass_cli.graph import command as graph
from meshpass_cli.help import CommandWithArguments
from meshpass_cli.status import command as status

PROGRAM = "meshpass"

app = typer.Typer(
    help="Inspect and operate a Meshpass service mesh.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,  # its panels show a plain flag as taking a <bool>
    pretty_exceptions_enable=False,  # they would print local variables, and so keys
)
app.command(cls=CommandWithArguments, epilog=check.EPILOG)(check.check)
app.command()(demo.demo)
app.command()(fetch.fetch)
app.command(epilog=graph.EPILOG)(graph.graph)
app.command(cls=CommandWithArguments, epilog=status.EPILOG)(status.status)
app.add_typer(ca.app, name="ca")
app.add_typer(token.app, name="token")
app.add_typer(vm.app, name="vm")


@app.command()
def version() -> None:
    """Print the program's version."""
    print(version_line(PROGRAM))


def _exit_with_version(is_requested: bool) -> None:
    if is_requested:
        version()
        raise typer.Exit


@app.callback()
def _global_options(
    _: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_exit_with_version,
            is_eager=True,
            help="Print the version and exit.",
        ),
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of a user's text
        sys.stdout.reconfigure(errors="backslashreplace")
    run_program(PROGRAM, lambda: app(prog_name=PROGRAM), failure=1)
