"""`meshpass ca`."""

import typer

from meshpass_cli.ca import revoke, rotate, status

app = typer.Typer(help="The mesh's certificate authority.", no_args_is_help=True)
app.command(epilog=status.EPILOG)(status.status)
app.command(epilog=rotate.EPILOG)(rotate.rotate)
app.command(epilog=revoke.EPILOG)(revoke.revoke)
