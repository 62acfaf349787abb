"""`meshpass ca`: the operator's commands for the CA.

`status.py`, `rotate.py` and `revoke.py` are one command each. `rotating.py` follows a rotation to
its end, and `wording.py` has the sentences that the commands share.
"""

import typer

from meshpass_cli.ca import revoke, rotate, status

app = typer.Typer(help="Manage the mesh's certificate authority.", no_args_is_help=True)
app.command(epilog=status.EPILOG)(status.status)
app.command(epilog=rotate.EPILOG)(rotate.rotate)
app.command(epilog=revoke.EPILOG)(revoke.revoke)
